// Whether the server answers. During an outage it is asked again and again, so that the page learns of its return.

import { useSyncExternalStore } from "react";

const RETRY_MS = 1500;
const listeners = new Set<(isReachable: boolean) => void>();
let isReachable = true;
let retry: ReturnType<typeof setInterval> | undefined;

export function reportConnection(hasAnswered: boolean): void {
  if (hasAnswered === isReachable) return;
  isReachable = hasAnswered;
  clearInterval(retry);
  if (!hasAnswered) retry = setInterval(tryAgain, RETRY_MS);
  listeners.forEach((listener) => listener(hasAnswered));
}

function tryAgain(): void {
  fetch("/api/v1/auth/setup-status").then(
    ({ ok }) => ok && reportConnection(true),
    () => {},
  );
}

/** Returns what removes the listener. */
export function onConnectionChange(listener: (isReachable: boolean) => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function useIsReachable(): boolean {
  return useSyncExternalStore(onConnectionChange, () => isReachable);
}
