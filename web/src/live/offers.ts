// What runs in a thread's environment that its user can watch or use.

import { threadUrl } from "../api/client";
import { cache, useGet } from "../api/queries";
import type { Schema, Status } from "../api/types";

export type Offer = Schema["Offer"];

export interface Offered {
  /** Undefined until they have been read. */
  offers?: Offer[];
  /** The server cannot reach the worker that holds the environment. */
  error: Error | null;
}

/** Its name in the page's address, as in `?panel=live&live=port-5173`. */
export function nameOf(offer: Offer): string {
  return offer.type === "browser" ? "browser" : `${offer.type}-${offer.type === "port" ? offer.port : offer.id}`;
}

/** For when the user has started something themselves. */
export function rereadOffers(thread: string): void {
  void cache.invalidateQueries({ queryKey: [`${threadUrl(thread)}/live`] });
}

/** Otherwise only a run starts anything, so a thread that rests and offers nothing is not asked again. */
export function useOffers(thread: string, status?: Status): Offered {
  const { data, error } = useGet<Offer[]>(`${threadUrl(thread)}/live`, {
    enabled: Boolean(status),
    version: status,
    refetchInterval: ({ state }) => (status === "running" || state.data?.length || state.error ? 2000 : false),
    gcTime: 0,
  });
  return { offers: data, error };
}
