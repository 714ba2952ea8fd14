// Keeping up with a thread: its journal in pages, then its stream, and both again whenever the connection breaks.

import { useEffect, useState } from "react";

import { ApiError, api, threadUrl } from "../api/client";
import type { Entry } from "../api/types";
import { Journal } from "./journal";

const PAGE = 1000;
const PAGES_AT_ONCE = 6;
const FRAME_MS = 40;

export interface Followed {
  /** It changes in place. This object is new each time it has. */
  journal: Journal;
  isLoaded: boolean;
  isConnected: boolean;
  /** The thread is gone, or the user is signed out. */
  error?: ApiError;
  /** What has arrived of the lead's next reply. */
  draft: { text: string; reasoning: string };
  live: { outputs: Record<string, string>; status?: string | null; warnings: string[] };
}

const NO_DRAFT = { text: "", reasoning: "" };

function unread(): Followed {
  return {
    journal: new Journal(),
    isLoaded: false,
    isConnected: true,
    draft: NO_DRAFT,
    live: { outputs: {}, warnings: [] },
  };
}

/** Returns what stops it. */
function follow(thread: string, onChange: (state: Followed) => void): () => void {
  let [state, failures, attempt] = [unread(), 0, new AbortController()];
  let frame: ReturnType<typeof setTimeout> | undefined;

  const change = (more: Partial<Followed>): void => {
    state = { ...state, ...more };
    frame ??= setTimeout(
      () => {
        frame = undefined;
        onChange(state);
      },
      state.isLoaded && !more.isLoaded ? FRAME_MS : 0,
    );
  };
  const take = (entry: Entry): void => {
    const endsDraft = !entry.agent && (entry.type === "model_replied" || entry.type === "run_stopped");
    // The journal changes in place, so a render before the next frame would show the reply beside its draft.
    if (state.journal.add(entry) && endsDraft && state.draft !== NO_DRAFT)
      onChange((state = { ...state, draft: NO_DRAFT }));
  };

  const listen = (signal: AbortSignal): Promise<never> =>
    new Promise((_, reject) => {
      const source = new EventSource(`${threadUrl(thread)}/events/stream?after=${state.journal.seq}`);
      const on = <T>(name: string, act: (data: T) => Partial<Followed> | void): void =>
        source.addEventListener(name, (event) => change(act(JSON.parse(event.data) as T) ?? {}));
      on("event", take);
      on("live", (live: Followed["live"]) => ({ live }));
      on("draft", ({ part, offset, text }: { part: "text" | "reasoning"; offset: number; text: string }) => ({
        draft: { ...state.draft, [part]: offset ? state.draft[part] + text : text },
      }));
      source.onopen = () => void (failures = 0);
      source.onerror = signal.onabort = () => {
        source.close();
        reject(new ApiError(0));
      };
    });

  /** Events are numbered without gaps, so after a full page the next ones can be asked for together. */
  const catchUp = async (signal: AbortSignal): Promise<void> => {
    for (let count = 1; ; count = PAGES_AT_ONCE) {
      const pages = Array.from({ length: count }, (_, index) =>
        api<Entry[]>(`GET ${threadUrl(thread)}/events?after=${state.journal.seq + index * PAGE}`, undefined, signal),
      );
      for (const page of await Promise.all(pages)) {
        page.forEach(take);
        if (page.length < PAGE) return;
      }
    }
  };

  const connect = async ({ signal }: AbortController): Promise<void> => {
    while (!signal.aborted) {
      try {
        await catchUp(signal);
        change({ isLoaded: true, isConnected: true });
        // A browser has six connections to a server, which tabs in the background must not use up.
        if (document.hidden || signal.aborted) return;
        await listen(signal);
      } catch (error) {
        if (signal.aborted) return;
        if (error instanceof ApiError && [401, 403, 404].includes(error.status)) return change({ error });
        if (failures > 0) change({ isConnected: false });
        await new Promise((resolve) => setTimeout(resolve, Math.min(3000, 250 * 2 ** failures++)));
      }
    }
  };
  const restart = (): void => {
    attempt.abort();
    void connect((attempt = new AbortController()));
  };

  restart();
  document.addEventListener("visibilitychange", restart);
  return () => {
    document.removeEventListener("visibilitychange", restart);
    attempt.abort();
    clearTimeout(frame);
  };
}

export function useFollowed(thread: string): Followed {
  const [state, setState] = useState(unread);
  useEffect(() => follow(thread, setState), [thread]);
  return state;
}
