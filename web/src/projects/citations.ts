// Links to a project's files and to passages in them, and the part of the page's address that says which one is open.

import { createContext, useMemo } from "react";
import { useSearchParams } from "wouter";

import { query } from "../api/client";
import { projectPage } from "../shell/projects";

export interface Citation {
  /** Within the project. */
  path: string;
  /** Without it, the current version is meant. */
  revision?: number;
  lines?: [first: number, last: number];
  page?: number;
}

export interface Citations {
  /** It is missing in a thread that is in no project. */
  project?: string;
  open: (citation: Citation) => void;
}

export const CitationContext = createContext<Citations | null>(null);

/** `a.pdf` for `project/a.pdf`, which is a path below `/mnt/user-data`. */
export const pathInProject = (path: string): string | undefined => /^project\/(.+)/.exec(path)?.[1];

/** Reads `r12-L10-14`, `L10-L14`, `L10` or `page=3`. What it cannot read, it leaves out. */
export function parseFragment(fragment: string): Omit<Citation, "path"> {
  const number = (digits?: string): number | undefined => Number(digits) || undefined;
  const revision = number(/^r(\d{1,15})\b/i.exec(fragment)?.[1]);
  const page = number(/\b(?:page|slide|p)[=-]?(\d{1,9})\b/i.exec(fragment)?.[1]);
  const [first, last] = /\bL(\d{1,9})(?:[-–]L?(\d{1,9}))?\b/i.exec(fragment)?.slice(1).map(number) ?? [];
  return {
    revision,
    page,
    lines: first ? [Math.min(first, last ?? first), Math.max(first, last ?? first)] : undefined,
  };
}

/** `path` is where `address` leads below `/mnt/user-data`. Undefined if that is not in the project. */
export function citationOf(path: string, address: string): Citation | undefined {
  const inProject = pathInProject(path);
  const fragment = address.split("#")[1]?.replace(/%E2%80%93/gi, "–") ?? "";
  return inProject ? { path: inProject, ...parseFragment(fragment) } : undefined;
}

function parametersOf({ path, revision, lines, page }: Citation): Record<string, string> {
  const passage = [revision && `r${revision}`, lines && `L${lines.join("-")}`, page && `p${page}`]
    .filter(Boolean)
    .join("-");
  return passage ? { doc: path, passage } : { doc: path };
}

export function citationPage(project: string | undefined, citation: Citation): string {
  return (project ? projectPage(project) : "") + query(parametersOf(citation));
}

/** What is open is in the address, so it survives a reload, and the browser's Back closes it. */
export function useCitations(project?: string): { citations: Citations; cited?: Citation; close: () => void } {
  const [parameters, setParameters] = useSearchParams();
  const [path, passage] = [parameters.get("doc"), parameters.get("passage")];
  const cited = useMemo(() => (path ? { path, ...parseFragment(passage ?? "") } : undefined), [path, passage]);
  const actions = useMemo(() => {
    const show = (citation?: Citation): void =>
      setParameters((before) => ({
        ...Object.fromEntries([...before].filter(([name]) => name !== "doc" && name !== "passage")),
        ...(citation && parametersOf(citation)),
      }));
    return { citations: { project, open: show }, close: () => show() };
  }, [project, setParameters]);
  return { ...actions, cited };
}
