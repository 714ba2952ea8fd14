// Asking the server for a document's pages, cells and changes.

import type { UseQueryResult } from "@tanstack/react-query";

import { query } from "../api/client";
import { holderUrl, type Source } from "../api/files";
import { useGet } from "../api/queries";

type Route = "layout" | "page" | "cells" | "changes";
type More = Parameters<typeof query>[0];

export function documentUrl(route: Route, { holder, path, at, revision }: Source, more: More = {}): string {
  return `${holderUrl(holder)}/document/${route}${query({ path, at, revision, ...more })}`;
}

/** A conversion is costly, so it is asked for again only when the file has changed. */
export function useConversion<T>(route: Route, source: Source, more?: More): UseQueryResult<T> {
  return useGet<T>(documentUrl(route, source, more), { version: source.version, staleTime: "static", gcTime: 0 });
}
