// Following an agent's transcript: its newest page, then the thread's stream, and earlier pages when they are wanted.

import { useEffect, useState } from "react";

import { api, query, threadUrl } from "../api/client";
import type { Item, Schema, ThreadEvent } from "../api/types";
import { LEAD, withItem } from "./items";

const FRAME_MS = 40;
const MAX_RETRY_MS = 3000;
const NO_DRAFT = { text: "", reasoning: "" };

export interface Followed {
  items: Item[];
  /** Adds the page before the first item. It is undefined if there is none. */
  loadEarlier?: (steps?: number) => void;
  isLoaded: boolean;
  isConnected: boolean;
  /** The thread's newest event. */
  seq: number;
  /** The event at which the transcript was read. It is read again after a rewind. */
  readAt: number;
  /** The newest event that may have changed the plan. */
  planSeq: number;
  /** Since `readAt`, the event that last changed each file, and under "" any file. */
  fileSeqs: ReadonlyMap<string, number>;
  /** What has arrived of the lead's next reply. */
  draft: typeof NO_DRAFT;
  live: {
    outputs: Record<string, string>;
    status?: string | null;
    warnings: string[];
    warning_codes: Record<string, Schema["ErrorCode"]>;
  };
}

const UNREAD: Followed = {
  items: [],
  isLoaded: false,
  isConnected: true,
  seq: 0,
  readAt: 0,
  planSeq: 0,
  fileSeqs: new Map(),
  draft: NO_DRAFT,
  live: { outputs: {}, warnings: [], warning_codes: {} },
};

type Page = Omit<Schema["TranscriptPage"], "items"> & { items: Item[] };

/** A batch's items are not in the plan, so their thousands of events must not each have it read again. */
function changesPlan(event?: ThreadEvent): boolean {
  return !!event && "task" in event && !event.task.startsWith("item:");
}

/** The stream has the items of all agents. Those of others than `agent` only tell of the plan and the files. */
function afterItem(state: Followed, agent: string, item: Item): Followed {
  const next = { ...state };
  const event = item.kind === "event" ? item.event : undefined;
  if (item.agent === agent) next.items = withItem(state.items, item);
  if (item.agent === LEAD && (item.kind === "reply" || item.kind === "call" || event?.type === "run_stopped"))
    next.draft = NO_DRAFT;
  if (changesPlan(event) || (item.kind === "call" && item.tasks.length)) next.planSeq = state.seq;
  const changes = item.kind === "call" ? item.changes : event?.type === "files_changed" ? event.changes : [];
  if (changes.length) {
    const paths = ["", ...changes.map(({ path }) => path)];
    next.fileSeqs = new Map([...state.fileSeqs, ...paths.map((path) => [path, state.seq] as const)]);
  }
  return next;
}

/** Returns a function that stops following. */
function follow(thread: string, agent: string, onChange: (state: Followed) => void): () => void {
  let state = UNREAD;
  let mustRead = true;
  let failures = 0;
  let connection = new AbortController();
  let frame: ReturnType<typeof setTimeout> | undefined;

  const change = (more: Partial<Followed>, delay = FRAME_MS): void => {
    state = { ...state, ...more };
    frame ??= setTimeout(() => {
      frame = undefined;
      onChange(state);
    }, delay);
  };
  const readPage = (range: { before?: number; steps?: number }, signal?: AbortSignal): Promise<Page> =>
    api(`GET ${threadUrl(thread)}/transcript${query({ agent, ...range })}`, undefined, signal);

  const loaderOf = ({ earlier }: Page): Followed["loadEarlier"] => {
    if (!earlier) return undefined;
    let request: Promise<void> | undefined;
    const load = (steps?: number): void => {
      request ??= readPage({ before: earlier, steps }).then(
        (page) => {
          // A rewind may have replaced the transcript meanwhile.
          if (state.loadEarlier === load)
            change({ items: [...page.items, ...state.items], loadEarlier: loaderOf(page) });
        },
        () => (request = undefined),
      );
    };
    return load;
  };

  /** Resolves when the thread is rewound, and rejects when the stream breaks. */
  const listen = (signal: AbortSignal): Promise<void> => {
    const source = new EventSource(`${threadUrl(thread)}/events/stream?items=1&after=${state.seq}`);
    const on = <T>(name: string, handle: (data: T) => Partial<Followed>): void =>
      source.addEventListener(name, ({ data, lastEventId }) => {
        state = { ...state, seq: Number(lastEventId) || state.seq };
        change(handle(JSON.parse(data) as T));
      });
    return new Promise<void>((resolve, reject) => {
      on("item", (item: Item) => {
        if (item.kind !== "event" || item.event.type !== "rewound") return afterItem(state, agent, item);
        mustRead = true;
        resolve();
        return {};
      });
      on("seq", () => ({}));
      on("live", (live: Followed["live"]) => ({ live }));
      on("draft", ({ part, offset, text }: { part: "text" | "reasoning"; offset: number; text: string }) => ({
        draft: { ...state.draft, [part]: offset ? state.draft[part] + text : text },
      }));
      source.onopen = () => {
        failures = 0;
        change({ isConnected: true });
      };
      source.onerror = signal.onabort = reject;
    }).finally(() => source.close());
  };

  const connect = async ({ signal }: AbortController): Promise<void> => {
    while (!signal.aborted) {
      try {
        if (mustRead) {
          const page = await readPage({}, signal);
          const { items, seq } = page;
          mustRead = false;
          change({ ...UNREAD, items, seq, readAt: seq, planSeq: seq, loadEarlier: loaderOf(page), isLoaded: true }, 0);
        }
        // A browser has six connections to a server, which tabs in the background must not use up.
        if (document.hidden || signal.aborted) return;
        await listen(signal);
      } catch {
        if (signal.aborted) return;
        if (failures > 0) change({ isConnected: false });
        await new Promise((resolve) => setTimeout(resolve, Math.min(MAX_RETRY_MS, 250 * 2 ** failures++)));
      }
    }
  };
  const reconnect = (): void => {
    connection.abort();
    connection = new AbortController();
    void connect(connection);
  };

  reconnect();
  document.addEventListener("visibilitychange", reconnect);
  return () => {
    document.removeEventListener("visibilitychange", reconnect);
    connection.abort();
    clearTimeout(frame);
  };
}

export function useFollowed(thread: string, agent: string): Followed {
  const [state, setState] = useState(UNREAD);
  useEffect(() => follow(thread, agent, setState), [thread, agent]);
  return state;
}
