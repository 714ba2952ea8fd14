// Asking the server for a document's pages, cells and changes.

import type { UseQueryResult } from "@tanstack/react-query";

import { query, threadUrl } from "../api/client";
import { useGet } from "../api/queries";
import { useThread } from "../thread/state";

/** One of a thread's documents. */
export interface Source {
  path: string;
  /** After this step, and not now. */
  at?: string;
  /** It changes when the file does. */
  version?: string;
}

type Route = "layout" | "page" | "cells" | "changes";
type More = Parameters<typeof query>[0];

export function documentUrl(thread: string, route: Route, { path, at }: Source, more: More = {}): string {
  return `${threadUrl(thread)}/document/${route}${query({ path, at, ...more })}`;
}

/** A conversion is costly, so it is asked for again only when the file has changed. */
export function useConversion<T>(route: Route, source: Source, more?: More): UseQueryResult<T> {
  const address = documentUrl(useThread().id, route, source, more);
  return useGet<T>(address, { version: source.version, staleTime: "static", gcTime: 0 });
}
