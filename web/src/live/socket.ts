// A WebSocket to a thread's browser or terminal, which is opened again when it breaks.

import { useCallback, useEffect, useRef, useState, useSyncExternalStore } from "react";

import { threadUrl } from "../api/client";
import { useThread } from "../thread/state";

const FIRST_RETRY_MS = 250;
const MAX_RETRY_MS = 5000;
/** The code with which the server closes a WebSocket whose browser or terminal has ended. */
const ENDED = 1000;

export type Connection = "connecting" | "open" | "reconnecting" | "ended";

export interface LiveSocket<Input> {
  connection: Connection;
  /** Returns whether it was sent. Nothing is kept for later, since the page or the screen may have changed by then. */
  send: (input: Input) => boolean;
}

function onVisibilityChange(listener: () => void): () => void {
  document.addEventListener("visibilitychange", listener);
  return () => document.removeEventListener("visibilitychange", listener);
}

/**
 * `path` is below the thread's `/live/`. Each connection starts afresh, and there is none while the page is hidden.
 * With `outlastsEnd`, it also reconnects after a regular end, as when a browser is restarted.
 */
export function useLiveSocket<Update, Input>(
  path: string,
  onUpdate: (update: Update) => void,
  { outlastsEnd = false } = {},
): LiveSocket<Input> {
  const address = `${location.origin.replace(/^http/, "ws")}${threadUrl(useThread().id)}/live/${path}`;
  const isHidden = useSyncExternalStore(onVisibilityChange, () => document.hidden);
  const [connection, setConnection] = useState<Connection>("connecting");
  const socket = useRef<WebSocket>(undefined);
  const newest = useRef(onUpdate);
  useEffect(() => void (newest.current = onUpdate));
  useEffect(() => {
    if (isHidden) return;
    let failures = 0;
    let retry: ReturnType<typeof setTimeout> | undefined;
    const connect = (): void => {
      const opened = (socket.current = new WebSocket(address));
      opened.onopen = () => setConnection("open");
      opened.onmessage = ({ data }: MessageEvent<string>) => {
        failures = 0;
        newest.current(JSON.parse(data) as Update);
      };
      opened.onclose = ({ code }) => {
        if (code === ENDED && !outlastsEnd) return setConnection("ended");
        setConnection("reconnecting");
        retry = setTimeout(connect, Math.min(FIRST_RETRY_MS * 2 ** failures++, MAX_RETRY_MS));
      };
    };
    connect();
    return () => {
      clearTimeout(retry);
      Object.assign(socket.current!, { onopen: null, onmessage: null, onclose: null }).close();
      setConnection("connecting");
    };
  }, [address, isHidden, outlastsEnd]);
  const send = useCallback((input: Input): boolean => {
    const isOpen = socket.current?.readyState === WebSocket.OPEN;
    if (isOpen) socket.current!.send(JSON.stringify(input));
    return isOpen;
  }, []);
  return { connection, send };
}
