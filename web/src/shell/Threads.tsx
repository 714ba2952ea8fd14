// The sidebar's lists of threads: the pinned, the recent and the archived ones.

import { Archive, ArchiveRestore, ArrowLeft, Pin, PinOff, type LucideIcon } from "lucide-react";
import { useState, type ReactNode } from "react";
import { Link, useLocation } from "wouter";

import { api, threadUrl } from "../api/client";
import { THREADS_AT_ONCE, refresh, useThreads } from "../api/queries";
import type { Schema, Summary } from "../api/types";
import { ago } from "../format";
import { t } from "../preferences";
import { Button, IconButton } from "../ui/controls";
import { Loaded } from "../ui/states";
import { StatusIcon, statusName } from "../ui/status";
import { toast } from "../ui/toasts";
import { projectName } from "./projects";
import { Heading, ROW } from "./rows";

interface Action {
  icon: LucideIcon;
  label: string;
  act: () => void;
}

/** Pinning and archiving, or their opposites. A thread that works or waits cannot be archived. */
export function listActions({ id, status, is_pinned, is_archived }: Summary): Action[] {
  const change = (body: Schema["ThreadChange"], news?: string) => (): void =>
    void api(`PATCH ${threadUrl(id)}`, body).then(
      () => {
        if (news) toast(news);
        return refresh();
      },
      (error: Error) => toast(error.message, "bad"),
    );
  const pin = is_pinned
    ? { icon: PinOff, label: t("Unpin", "取消置顶"), act: change({ is_pinned: false }) }
    : { icon: Pin, label: t("Pin", "置顶"), act: change({ is_pinned: true }) };
  const news = t("It is now under Archived in the sidebar.", "已归档，可在侧栏的“已归档”中找到。");
  const archive = is_archived
    ? { icon: ArchiveRestore, label: t("Unarchive", "取消归档"), act: change({ is_archived: false }) }
    : { icon: Archive, label: t("Archive", "归档"), act: change({ is_archived: true }, news) };
  return status === "running" || status === "waiting" ? [pin] : [pin, archive];
}

export function ThreadRows({
  label,
  threads,
  onLeave,
}: {
  label: string;
  threads: Summary[];
  onLeave?: () => void;
}): ReactNode {
  const [path] = useLocation();
  const row = (thread: Summary): ReactNode => {
    const { id, title, status, updated_at, project, is_archived } = thread;
    const facts = [
      is_archived ? t("Archived", "已归档") : statusName(status),
      ago(updated_at),
      project && project.name !== "default" && projectName(project),
    ];
    return (
      <li key={id} className="group relative">
        <Link
          href={`/app/threads/${id}`}
          onClick={onLeave}
          aria-current={path === `/app/threads/${id}` ? "page" : undefined}
          className={`${ROW} group-hover:bg-hover`}
        >
          <StatusIcon status={status} size={16} />
          <span className="min-w-0">
            <span className="block truncate">{title || t("Untitled", "未命名")}</span>
            <span className="block truncate text-xs text-dim">{facts.filter(Boolean).join(" · ")}</span>
          </span>
        </Link>
        {/* On a touch screen, the thread's own menu has these. */}
        <div className="absolute inset-y-0 right-0 hidden items-center rounded-lg bg-hover pr-1 group-hover:flex group-has-focus-visible:flex pointer-coarse:hidden!">
          {listActions(thread).map(({ icon, label: name, act }) => (
            <IconButton key={name} icon={icon} label={name} onClick={act} />
          ))}
        </div>
      </li>
    );
  };
  return (
    <ul aria-label={label} className="space-y-0.5">
      {threads.map(row)}
    </ul>
  );
}

export function ShowMore({ onClick }: { onClick: () => void }): ReactNode {
  return (
    <Button kind="quiet" className="w-full" onClick={onClick}>
      {t("Show more", "显示更多")}
    </Button>
  );
}

export function CurrentThreads({ onLeave, onArchive }: { onLeave?: () => void; onArchive: () => void }): ReactNode {
  const [limit, setLimit] = useState(THREADS_AT_ONCE);
  const threads = useThreads({ archived: false, limit });
  // A pinned thread may be older than all that are listed.
  const pinned = useThreads({ pinned: true, limit }).data ?? [];
  const archive = (
    <button onClick={onArchive} className={`${ROW} font-normal`}>
      {t("Archived", "已归档")}
    </button>
  );
  return (
    <Loaded from={threads}>
      {(list) => (
        <>
          {pinned.length > 0 && (
            <>
              <Heading>{t("Pinned", "已置顶")}</Heading>
              <ThreadRows label={t("Pinned", "已置顶")} threads={pinned} onLeave={onLeave} />
            </>
          )}
          <Heading beside={archive}>{t("Recent", "最近")}</Heading>
          <ThreadRows
            label={t("Threads", "会话")}
            threads={list.filter(({ id }) => pinned.every((other) => other.id !== id))}
            onLeave={onLeave}
          />
          {Math.max(list.length, pinned.length) === limit && (
            <ShowMore onClick={() => setLimit(limit + THREADS_AT_ONCE)} />
          )}
          {!list.length && (
            <p className="px-2.5 py-1.5 text-dim">{t("Your threads will be listed here.", "你的会话会显示在这里。")}</p>
          )}
        </>
      )}
    </Loaded>
  );
}

export function ArchivedThreads({ onLeave, onBack }: { onLeave?: () => void; onBack: () => void }): ReactNode {
  const [limit, setLimit] = useState(THREADS_AT_ONCE);
  return (
    <>
      <button autoFocus onClick={onBack} className={`${ROW} w-full text-dim`}>
        <ArrowLeft size={16} />
        {t("Back to the recent threads", "返回最近的会话")}
      </button>
      <Loaded from={useThreads({ archived: true, limit })}>
        {(list) => (
          <>
            <ThreadRows label={t("Archived", "已归档")} threads={list} onLeave={onLeave} />
            {list.length === limit && <ShowMore onClick={() => setLimit(limit + THREADS_AT_ONCE)} />}
            {!list.length && (
              <p className="px-2.5 py-1.5 text-dim">{t("No thread is archived.", "没有已归档的会话。")}</p>
            )}
          </>
        )}
      </Loaded>
    </>
  );
}
