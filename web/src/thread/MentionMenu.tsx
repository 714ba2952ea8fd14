// What `@` offers in the composer, and the threads that a draft mentions.

import { keepPreviousData } from "@tanstack/react-query";
import { File, Folder, MessageSquare } from "lucide-react";
import type { ReactNode } from "react";

import { query, threadUrl, url } from "../api/client";
import { useGet } from "../api/queries";
import type { Schema, Summary } from "../api/types";
import { ago, baseName } from "../format";
import { t } from "../preferences";
import { fileMention, mentionedThreads, threadMention } from "./mentions";
import type { Suggestion } from "./Suggestions";

const OF_EACH_KIND = 6;
/** The server shows an agent no more threads for one message. */
const MAX_THREADS = 5;
const AREAS = ["outputs", "uploads", "workspace"];

/** `typed` is what follows the `@`, if one is being typed. */
export function useMentionSuggestions(
  typed: string | undefined,
  { thread, project }: { thread?: string; project?: string },
  insert: (mention: string) => void,
): Suggestion[] {
  const options = (
    isKnown: unknown,
  ): { enabled: boolean; gcTime: number; placeholderData: typeof keepPreviousData } => ({
    enabled: typed !== undefined && Boolean(isKnown),
    gcTime: 0,
    placeholderData: keepPreviousData,
  });
  const wanted = query({ query: typed, limit: OF_EACH_KIND + 1 });
  const own = useGet<Schema["FileInfo"][]>(`${threadUrl(thread ?? "")}/files`, options(thread)).data ?? [];
  const address = url`/api/v1/projects/${project ?? ""}/files`;
  const shared = useGet<{ files: Schema["FileVersion"][] }>(address + wanted, options(project)).data?.files ?? [];
  const threads = useGet<Summary[]>(`/api/v1/threads${wanted}`, options(true)).data ?? [];
  if (typed === undefined) return [];

  // An answer to what was typed a moment ago is narrowed here, so Enter never picks something that does not match.
  const matches = (name: string): boolean => name.toLowerCase().includes(typed.toLowerCase());
  const file = (path: string, icon: typeof File, about: string): Suggestion => ({
    key: path,
    icon,
    name: baseName(path),
    about,
    pick: () => insert(fileMention(`/mnt/user-data/${path}`)),
  });
  return [
    AREAS.flatMap((area) => own.filter(({ path }) => path.startsWith(`${area}/`) && matches(path.slice(area.length))))
      .slice(0, OF_EACH_KIND)
      .map(({ path }) => file(path, File, path)),
    shared
      .filter(({ path }) => matches(path))
      .map(({ path }) => file(`project/${path}`, Folder, `${t("Project", "项目")} · ${path}`)),
    threads
      .filter(({ id, title }) => id !== thread && title && matches(title))
      .map(({ id, title, updated_at }) => ({
        key: id,
        icon: MessageSquare,
        name: title,
        about: `${t("Thread", "会话")} · ${ago(updated_at)}`,
        pick: () => insert(threadMention(id)),
      })),
  ].flatMap((kind) => kind.slice(0, OF_EACH_KIND));
}

/** A mention is only an id, so its thread's title is shown beside the draft. */
export function MentionedThreads({ text }: { text: string }): ReactNode {
  const ids = mentionedThreads(text).slice(0, MAX_THREADS);
  return (
    ids.length > 0 && (
      <ul aria-label={t("Mentioned threads", "引用的会话")} className="flex flex-wrap gap-1.5 px-3 pt-3">
        {ids.map((id) => (
          <MentionedThread key={id} id={id} />
        ))}
      </ul>
    )
  );
}

function MentionedThread({ id }: { id: string }): ReactNode {
  const { data, error } = useGet<Summary>(threadUrl(id), { staleTime: 60_000 });
  return (
    <li className="flex max-w-full items-center gap-1.5 rounded-lg bg-side px-2.5 py-1.5 text-xs">
      <MessageSquare size={13} className="shrink-0 text-dim" />
      <span className={`truncate ${error ? "text-warn" : ""}`}>
        {error ? t(`No thread ${id}`, `没有会话 ${id}`) : data?.title || id}
      </span>
    </li>
  );
}
