// What the sidebar's search finds: threads by their titles, and messages by their words.

import { keepPreviousData } from "@tanstack/react-query";
import { useState, type ReactNode } from "react";
import { Link } from "wouter";

import { query } from "../api/client";
import { useGet, useThreads } from "../api/queries";
import type { Schema } from "../api/types";
import { ago } from "../format";
import { t } from "../preferences";
import { Spinner } from "../ui/controls";
import { Loaded } from "../ui/states";
import { projectName, useProjects } from "./projects";
import { Heading } from "./rows";
import { ShowMore, ThreadRows } from "./Threads";

const [TITLES_AT_ONCE, HITS_AT_ONCE, MAX_HITS] = [8, 20, 200];

export interface Search {
  words: string;
  /** The id of the one project to search in. */
  project?: string;
}

interface Props {
  search: Search;
  onProject: (project?: string) => void;
  onLeave?: () => void;
}

export function SearchResults({ search: { words, project }, onProject, onLeave }: Props): ReactNode {
  const projects = useProjects().data ?? [];
  const [titleLimit, setTitleLimit] = useState(TITLES_AT_ONCE);
  const [limit, setLimit] = useState(HITS_AT_ONCE);
  const titles = useThreads({ query: words, project, limit: titleLimit }).data ?? [];
  const found = useGet<Schema["FoundMessages"]>(`/api/v1/messages${query({ query: words, project, limit })}`, {
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => state.data?.is_complete === false && 500,
    gcTime: 0,
  });
  return (
    <>
      {(projects.length > 1 || project) && (
        <select
          aria-label={t("Search in", "搜索范围")}
          value={project ?? ""}
          onChange={(event) => onProject(event.target.value || undefined)}
          className="field mt-0.5 py-1!"
        >
          <option value="">{t("In all projects", "全部项目")}</option>
          {projects.map((one) => (
            <option key={one.id} value={one.id}>
              {projectName(one)}
            </option>
          ))}
        </select>
      )}
      {titles.length > 0 && (
        <>
          <Heading>{t("Titles", "标题")}</Heading>
          <ThreadRows label={t("Threads", "会话")} threads={titles} onLeave={onLeave} />
          {titles.length === titleLimit && <ShowMore onClick={() => setTitleLimit(titleLimit + HITS_AT_ONCE)} />}
        </>
      )}
      <Heading>{t("Messages", "消息内容")}</Heading>
      <Loaded from={found}>
        {({ hits, is_complete }) => (
          <>
            <ul aria-label={t("Found messages", "找到的消息")} className="space-y-0.5">
              {hits.map((hit) => (
                <Hit key={`${hit.thread} ${hit.seq}`} hit={hit} onLeave={onLeave} />
              ))}
            </ul>
            {hits.length === limit && limit < MAX_HITS && <ShowMore onClick={() => setLimit(limit + HITS_AT_ONCE)} />}
            <p role="status" className="flex items-center gap-2 px-2.5 py-1.5 text-dim">
              {!is_complete && <Spinner />}
              {!is_complete
                ? t("Still reading older threads…", "正在读取较早的会话…")
                : !hits.length && t("No message has these words.", "没有包含这些词的消息。")}
            </p>
          </>
        )}
      </Loaded>
    </>
  );
}

function Hit({ hit, onLeave }: { hit: Schema["MessageHit"]; onLeave?: () => void }): ReactNode {
  const { thread, seq, title, speaker, at, snippet, matches } = hit;
  const characters = [...snippet];
  const slice = (start?: number, end?: number): string => characters.slice(start, end).join("");
  const words = [...new Set(matches.map(([start, end]) => slice(start, end)))].join(" ");
  return (
    <li>
      <Link
        href={`/app/threads/${thread}${query({ at: seq, words: words || undefined })}`}
        // A new state makes a second click on the same hit scroll to it again.
        state={{}}
        onClick={onLeave}
        className="block rounded-lg px-2.5 py-1.5 hover:bg-hover"
      >
        <span className="block truncate font-medium">{title || t("Untitled", "未命名")}</span>
        <span className="line-clamp-4 text-[13px] wrap-anywhere">
          {matches.flatMap(([start, end], index) => [
            slice(matches[index - 1]?.[1], start),
            <mark key={start} className="rounded-sm bg-warn/25 text-ink">
              {slice(start, end)}
            </mark>,
          ])}
          {slice(matches.at(-1)?.[1])}
        </span>
        <span className="block truncate text-xs text-dim">
          {speaker === "user" ? t("You", "你") : "Chital"} · {ago(at)}
          {hit.is_archived && ` · ${t("Archived", "已归档")}`}
        </span>
      </Link>
    </li>
  );
}
