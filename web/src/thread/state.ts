// All that the parts of a thread's page share.

import { useQuery } from "@tanstack/react-query";
import { createContext, use, useCallback, type ReactNode } from "react";
import { useSearchParams } from "wouter";

import { api, threadUrl } from "../api/client";
import type { Approval, Question, Schema, Status } from "../api/types";
import type { Standing } from "../ui/status";
import type { Followed } from "./follow";
import { LEAD, within, type Journal, type Task, type View } from "./journal";
import type { Body } from "./Terms";

/** What the panel beside the conversation shows. It is in the address, so it survives a reload and can be shared. */
export interface Place {
  panel?: string;
  file?: string;
  step?: string;
  agent?: string;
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
  /** As the composer has them now. */
  terms: () => Body;
} | null>(null);

export function useThread(): NonNullable<React.ContextType<typeof ThreadContext>> {
  return use(ThreadContext)!;
}

/** `seq` is where the journal was when it was asked for. */
type Queue = Schema["ThreadStanding"] & { seq: number };

export interface Situation extends Followed {
  view: View;
  queue?: Queue;
  status: Status;
  approvals: Approval[];
  questions: Question[];
  /** Messages that the lead has not seen yet. One without a run is steering. */
  unseen: { text: string; run?: string }[];
}

const STATUSES: Record<Schema["Outcome"]["outcome"], Status> = {
  done: "done",
  asked: "waiting",
  needs_approval: "waiting",
  over_budget: "paused",
  suspended: "paused",
  failed: "failed",
  blocked: "blocked",
  interrupted: "interrupted",
  crashed: "crashed",
  cancelled: "cancelled",
};

export function asks(view: View, mail: Schema["Mail"][]): Pick<Situation, "approvals" | "questions"> {
  const [approvals, questions] = [new Map<string, Approval>(), new Map<string, Question>()];
  const isOver = ["done", "cancelled"].includes(view.lead.stop?.outcome ?? "");
  for (const [id, { stop, task }] of isOver ? [] : view.agents) {
    if (task?.result) continue;
    if (stop?.outcome === "asked" && (id !== LEAD || !stop.from)) questions.set(id, { ...stop, from: id });
    for (const approval of stop?.outcome === "needs_approval" ? stop.approvals : []) {
      const call = within(approval.agent, approval.call);
      if (!view.answered.has(call) && !view.call(approval.agent ?? LEAD, approval.call)?.finished)
        approvals.set(call, approval);
    }
  }
  for (const letter of mail) {
    if (letter.type === "answer") approvals.delete(within(letter.agent, letter.call));
    if (letter.type === "reply") questions.delete(letter.agent);
  }
  return { approvals: [...approvals.values()], questions: [...questions.values()] };
}

function unseen({ entries }: Journal, queue: Queue): Situation["unseen"] {
  const runs = queue.runs.flatMap(({ text, has_begun, run_id }) => (text && !has_begun ? [{ text, run: run_id }] : []));
  const mail = queue.mail.flatMap((it) =>
    it.type === "queue" || (it.type === "steer" && !it.agent) ? [{ text: it.text }] : [],
  );
  // The journal may be ahead of the queue.
  const arrived = entries.slice(queue.seq).flatMap((entry) => (entry.type === "user_message" ? [entry.text] : []));
  return [...mail, ...runs].filter(({ text }) => !arrived.includes(text));
}

export function useSituation(id: string, followed: Followed): Situation {
  const { journal, isLoaded } = followed;
  const turn = journal.entries.findLast(({ type }) => /^(run_|user_message|rewound)/.test(type));
  const { data: queue } = useQuery({
    queryKey: ["standing", id, turn?.seq],
    queryFn: async (): Promise<Queue> => ({
      seq: journal.seq,
      ...(await api<Schema["ThreadStanding"]>(`GET ${threadUrl(id)}`)),
    }),
    enabled: isLoaded,
    placeholderData: (before) => before,
    refetchInterval: ({ state }) => (state.data?.runs.length ? 1500 : 5000),
    gcTime: 0,
  });
  const { view } = journal;
  const { stop } = view.lead;
  let status: Status = stop ? STATUSES[stop.outcome] : "running";
  if (!turn) status = queue?.refused ? "failed" : "idle";
  else if (turn.type === "rewound" || journal.entries.at(-1)?.type === "forked") status = "idle";
  // Only the server can tell that nobody works on it.
  else if (!stop && queue && queue.seq >= turn.seq && queue.status !== "running" && !queue.runs.length)
    status = queue.status;
  if (status !== "waiting" && queue?.runs.some((run) => !run.has_begun && (!turn || queue.seq >= turn.seq)))
    status = "running";
  return {
    ...followed,
    view,
    queue,
    status,
    ...asks(view, queue?.mail ?? []),
    unseen: queue ? unseen(journal, queue) : [],
  };
}

export function taskStanding({ result, agents }: Task, { view, status }: Situation): Standing {
  const stops = agents.map((id) => view.agent(id).stop);
  if (result || !agents.length) return result?.status ?? "pending";
  if (stops.some((stop) => stop && STATUSES[stop.outcome] === "waiting")) return "waiting";
  return status === "running" ? "running" : "paused";
}
