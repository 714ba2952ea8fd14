// The addresses of a file, whether a thread or a project holds it.

import { query, threadUrl, url } from "./client";

export interface Holder {
  kind: "thread" | "project";
  id: string;
}

/** One version of a file. */
export interface Source {
  holder: Holder;
  path: string;
  /** Of a thread's file: after this step, and not now. */
  at?: string;
  /** Of a thread's file: it changes when the file does. */
  version?: string;
  /** Of a project's file. */
  revision?: number;
}

export const projectUrl = (project: string): string => url`/api/v1/projects/${project}`;

export const holderUrl = ({ kind, id }: Holder): string => (kind === "thread" ? threadUrl(id) : projectUrl(id));

export const escapedPath = (path: string): string => path.split("/").map(encodeURIComponent).join("/");

export function sourceUrl({ holder, path, at, revision }: Source, more: Parameters<typeof query>[0] = {}): string {
  return `${holderUrl(holder)}/files/${escapedPath(path)}${query({ at, revision, ...more })}`;
}

export function threadFile(id: string, path: string, at?: string): Source {
  return { holder: { kind: "thread", id }, path, at };
}

export function projectFile(id: string, path: string, revision?: number): Source {
  return { holder: { kind: "project", id }, path, revision };
}
