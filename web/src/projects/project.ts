// What the parts of a project's page share.

import { capitalised } from "../api/client";
import type { Schema } from "../api/types";
import { documentKind } from "../documents/kinds";
import { pagesName } from "../documents/places";
import { t } from "../preferences";

export type Project = Schema["ProjectDetails"];
export type FileVersion = Schema["FileVersion"];

export const mayWrite = ({ role }: Pick<Project, "role">): boolean => role !== "read";

export const ROLES: Record<Schema["ProjectRole"], string> = {
  owner: t("Owner", "所有者"),
  write: t("Can edit", "可编辑"),
  read: t("Can read", "只读"),
};

export const joined = (folder: string, path: string): string => (folder ? `${folder}/${path}` : path);

/** A path as a user has typed it, without the spaces and slashes around it. */
export const typedPath = (text: string): string => text.trim().replace(/^\/+|\/+$/g, "");

/** The innermost folder that holds all the paths. */
export function commonFolder(paths: string[]): string {
  const [first = [], ...others] = paths.map((path) => path.split("/").slice(0, -1));
  const differing = first.findIndex((name, depth) => others.some((other) => other[depth] !== name));
  return (differing < 0 ? first : first.slice(0, differing)).join("/");
}

/** Such as `Page 3 · lines 10–14`. */
export function placeName(path: string, { page, lines }: { page?: number | null; lines?: number[] }): string {
  const [first, last] = lines ?? [];
  const range =
    first === last ? t(`line ${first}`, `第 ${first} 行`) : t(`lines ${first}–${last}`, `第 ${first}–${last} 行`);
  const parts = [page && pagesName(documentKind(path) === "slides" ? "slide" : "page", page), lines && range];
  return capitalised(parts.filter(Boolean).join(" · "));
}
