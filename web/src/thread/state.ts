// All that the parts of a thread's page share.

import { createContext, use, useCallback, type ReactNode } from "react";
import { useSearchParams } from "wouter";

import { hasCode, threadUrl } from "../api/client";
import { useGet } from "../api/queries";
import type { Schema, Status, Task } from "../api/types";
import { useOffers, type Offered } from "../live/offers";
import type { Standing } from "../ui/status";
import { useFollowed, type Followed } from "./follow";
import { LEAD } from "./items";
import type { Body } from "./Terms";

/** What the conversation and the panel beside it show. It is in the address, so it survives a reload and can be shared. */
export interface Place {
  panel?: string;
  file?: string;
  step?: string;
  agent?: string;
  /** What the tab of that name shows: `browser`, `terminal-ID` or `port-NUMBER`. */
  live?: string;
  /** The `seq` of a message that a search has found, and the words to mark in it. */
  at?: string;
  words?: string;
}

export function usePlace(): [Place, (place: Place) => void] {
  const [parameters, setParameters] = useSearchParams();
  return [Object.fromEntries(parameters), useCallback((place) => setParameters({ ...place }), [setParameters])];
}

/** What does not change while the page is open. */
export const ThreadContext = createContext<{
  id: string;
  show: (place: Place) => void;
  opened: Map<string, boolean>;
  /** For a row's dialog, which has to outlast the row when that scrolls out of view. */
  openDialog: (make: (onClose: () => void) => ReactNode) => void;
  /** Adds to what the composer holds, and takes the user there. */
  addToDraft: (text: string) => void;
  /** As the composer has them now. */
  terms: () => Body;
} | null>(null);

export function useThread(): NonNullable<React.ContextType<typeof ThreadContext>> {
  return use(ThreadContext)!;
}

export interface Situation {
  /** The lead's transcript. */
  followed: Followed;
  details: Schema["ThreadDetails"];
  /** As the server gives it, except that a run that is about to begin counts as running. */
  status: Status;
  tasks: Task[];
  live: Offered;
}

/** The situation is undefined until it has been read. `isGone` if the thread does not exist, or not for this user. */
export function useSituation(id: string): { situation?: Situation; isGone: boolean } {
  const followed = useFollowed(id, LEAD);
  const { data: details, error } = useGet<Schema["ThreadDetails"]>(threadUrl(id), {
    // The stream tells of events, but not of the queue or of a host that waits.
    refetchInterval: ({ state: { data, error } }) => {
      if (data && !error && data.seq < followed.seq) return 150;
      return data?.status === "running" || data?.runs.length || !followed.isConnected ? 1000 : 5000;
    },
    gcTime: 0,
  });
  const plan = useGet<Schema["Plan"]>(`${threadUrl(id)}/plan`, {
    version: followed.planSeq,
    enabled: followed.isLoaded,
    gcTime: 0,
  });
  const live = useOffers(id, details?.status);
  const isGone = hasCode(error, "not_found", "forbidden", "unauthenticated");
  if (!details || !followed.isLoaded) return { isGone };
  // Messages that were queued behind a run stay there while it sleeps.
  const isNext = (run: Schema["OpenRun"]): boolean =>
    !run.has_begun && !run.is_held && (details.status !== "sleeping" || !run.text);
  const isStarting = details.status !== "waiting" && details.runs.some(isNext);
  const status = isStarting ? "running" : details.status;
  return { situation: { followed, details, status, tasks: plan.data?.tasks ?? [], live }, isGone };
}

export function taskStanding({ result, agents }: Task, { details, status }: Situation): Standing {
  if (result || !agents.length) return result?.status ?? "pending";
  const waiting = [...details.approvals.map(({ agent }) => agent), ...details.questions.map(({ from }) => from)];
  if (agents.some((agent) => waiting.includes(agent))) return "waiting";
  return status === "running" ? "running" : "paused";
}
