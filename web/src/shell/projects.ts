// The user's projects, as the sidebar, the composer and a thread's header name them.

import type { UseQueryResult } from "@tanstack/react-query";

import { url } from "../api/client";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";

export type Project = Schema["ProjectSummary"];

export function useProjects(): UseQueryResult<Project[]> {
  return useGet("/api/v1/projects", { staleTime: 30_000 });
}

export const projectPage = (id: string): string => url`/app/projects/${id}`;

export const projectName = ({ name }: { name: string }): string =>
  name === "default" ? t("Default project", "默认项目") : name;
