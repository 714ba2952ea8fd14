// Loading the pictures of pages, a few at a time.

import { useEffect, useState } from "react";

/** Each picture takes a process on the server, and one of the browser's six connections to it. */
const AT_ONCE = 2;
const waiting: (() => void)[] = [];
let running = 0;

/** A request that is aborted before its turn is never sent. */
async function fetchInTurn(address: string, signal: AbortSignal): Promise<Blob> {
  if (running < AT_ONCE) running++;
  else await new Promise<void>((resolve) => waiting.push(resolve));
  try {
    const response = await fetch(address, { signal });
    if (!response.ok) throw new Error(response.statusText);
    return await response.blob();
  } finally {
    const next = waiting.shift();
    if (next) next();
    else running--;
  }
}

interface Picture {
  src?: string;
  /** It is given if the picture could not be loaded. */
  retry?: () => void;
}

/** Loads the picture while it `isWanted`. When `address` changes, the old one stays in view until the new one is there. */
export function usePicture(address: string, isWanted: boolean): Picture {
  const [loaded, setLoaded] = useState<{ address: string; src?: string }>();
  const [src, isSettled] = [loaded?.src, loaded?.address === address];
  useEffect(() => {
    if (!isWanted || isSettled) return;
    const controller = new AbortController();
    fetchInTurn(address, controller.signal).then(
      (blob) => controller.signal.aborted || setLoaded({ address, src: URL.createObjectURL(blob) }),
      () => controller.signal.aborted || setLoaded({ address }),
    );
    return () => controller.abort();
  }, [address, isWanted, isSettled]);
  useEffect(() => () => void (src && URL.revokeObjectURL(src)), [src]);
  return { src, retry: isSettled && !src ? () => setLoaded(undefined) : undefined };
}
