// Small pieces that several parts of a project's page use.

import { File, FileImage, FileSpreadsheet, FileText, Presentation, Search } from "lucide-react";
import { useEffect, useState, type ComponentProps, type ReactNode } from "react";
import { Link } from "wouter";

import { url } from "../api/client";
import { useGet, useSignIn } from "../api/queries";
import type { Summary } from "../api/types";
import { documentKind } from "../documents/kinds";
import { ago, moment } from "../format";
import { t } from "../preferences";
import type { FileVersion } from "./project";

export function FileIcon({ path }: { path: string }): ReactNode {
  const kind = documentKind(path);
  const look = (Icon: typeof File, colour: string): ReactNode => <Icon size={16} className={`shrink-0 ${colour}`} />;
  if (kind === "workbook" || /\.[ct]sv$/i.test(path)) return look(FileSpreadsheet, "text-good");
  if (kind === "slides") return look(Presentation, "text-warn");
  if (kind) return look(FileText, kind === "pdf" ? "text-bad" : "text-info");
  if (/\.(png|jpe?g|gif|webp|svg|tiff?)$/i.test(path)) return look(FileImage, "text-dim");
  return look(/\.(md|txt)$/i.test(path) ? FileText : File, "text-dim");
}

export function When({ at, className }: { at: string; className?: string }): ReactNode {
  return (
    <time dateTime={at} title={moment(at)} className={className}>
      {ago(at)}
    </time>
  );
}

/** Another member's thread is theirs alone, so it is no link. */
export function Author({ version: { author, thread } }: { version: FileVersion }): ReactNode {
  const isMine = useSignIn().data?.email === author;
  const threads = useGet<Summary[]>("/api/v1/threads?limit=1000", {
    enabled: isMine && Boolean(thread),
    staleTime: 30_000,
  });
  const title = threads.data?.find(({ id }) => id === thread)?.title;
  if (author === "folder") return t("The followed folder", "同步的文件夹");
  if (!thread) return isMine ? t("You", "你") : author;
  if (!isMine) return t(`The agent of ${author}`, `${author} 的智能体`);
  return (
    <Link href={url`/app/threads/${thread}`} className="link">
      {title
        ? t(`The agent, in “${title}”`, `智能体，会话“${title}”`)
        : t("The agent, in a thread", "智能体（查看会话）")}
    </Link>
  );
}

export function SearchField({ label, ...rest }: { label: string } & ComponentProps<"input">): ReactNode {
  return (
    <div className="relative min-w-0 flex-1 basis-48">
      <Search size={15} className="pointer-events-none absolute top-1/2 left-3 -translate-y-1/2 text-dim" />
      <input
        type="search"
        aria-label={label}
        placeholder={label}
        autoComplete="off"
        className="field py-1.5 pl-9 pointer-coarse:min-h-11"
        {...rest}
      />
    </div>
  );
}

/** The value as it was when it last stood still, so that not every key makes a request. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), 200);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}
