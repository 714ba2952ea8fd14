import { ChartColumn, Inbox, LogOut, Search, Settings, SquarePen, type LucideIcon } from "lucide-react";
import { useDeferredValue, useState, type ReactNode } from "react";
import { Link, useLocation } from "wouter";

import { api } from "../api/client";
import { THREADS_AT_ONCE, useAction, useThreads } from "../api/queries";
import type { Summary, User } from "../api/types";
import { ago } from "../format";
import logo from "../logo.svg";
import { t } from "../preferences";
import { forgetDrafts } from "../thread/drafts";
import { Badge, Button, IconButton } from "../ui/controls";
import { Loaded } from "../ui/states";
import { StatusIcon, statusName } from "../ui/status";
import { useWaiting } from "./waiting";

const ROW =
  "flex items-center gap-2.5 rounded-lg px-2.5 py-1.5 pointer-coarse:min-h-11 hover:bg-hover aria-[current=page]:bg-hover";

export function Sidebar({ user, onLeave }: { user: User; onLeave?: () => void }): ReactNode {
  const [path] = useLocation();
  const [words, setWords] = useState("");
  const [limit, setLimit] = useState(THREADS_AT_ONCE);
  const threads = useThreads(useDeferredValue(words), limit);
  const waiting = useWaiting().data?.length;
  const signOut = useAction(async () => {
    await api("POST /api/v1/auth/logout");
    await forgetDrafts();
    location.assign("/");
  });
  const link = (href: string, Icon: LucideIcon, name: string, more?: ReactNode): ReactNode => (
    <Link
      href={href}
      onClick={onLeave}
      aria-current={path === href || path.startsWith(`${href}/`) ? "page" : undefined}
      className={ROW}
    >
      <Icon size={16} className="text-dim" />
      <span className="flex-1">{name}</span>
      {more}
    </Link>
  );
  const row = ({ id, title, status, updated_at }: Summary): ReactNode => (
    <li key={id}>
      <Link
        href={`/app/threads/${id}`}
        onClick={onLeave}
        aria-current={path === `/app/threads/${id}` ? "page" : undefined}
        className={ROW}
      >
        <StatusIcon status={status} size={16} />
        <span className="min-w-0">
          <span className="block truncate">{title || t("Untitled", "未命名")}</span>
          <span className="block truncate text-xs text-dim">
            {statusName(status)} · {ago(updated_at)}
          </span>
        </span>
      </Link>
    </li>
  );
  return (
    <nav aria-label={t("Main", "主导航")} className="flex min-w-0 flex-1 flex-col bg-side">
      <div className="flex h-13 shrink-0 items-center gap-2 px-4 text-base font-semibold">
        <img src={logo} alt="" className="size-6" />
        Chital
      </div>
      <div className="space-y-0.5 px-2">
        {link("/", SquarePen, t("New task", "新任务"))}
        {link("/app/inbox", Inbox, t("Inbox", "待处理"), waiting ? <Badge tone="warn">{waiting}</Badge> : null)}
        {link("/app/dashboard", ChartColumn, t("Dashboard", "统计"))}
        {link("/app/settings", Settings, t("Settings", "设置"))}
        <div className="relative pt-3 pb-1.5">
          <Search size={15} className="absolute top-5.5 left-2.5 text-dim" />
          <input
            type="search"
            value={words}
            onChange={(event) => setWords(event.target.value)}
            aria-label={t("Search threads", "搜索会话")}
            placeholder={t("Search threads", "搜索会话")}
            className="field py-1.5 pl-8.5"
          />
        </div>
      </div>
      <div className="min-h-0 flex-1 overflow-y-auto px-2 pb-2">
        <Loaded from={threads}>
          {(list) => (
            <>
              <ul aria-label={t("Threads", "会话")} className="space-y-0.5">
                {list.map(row)}
              </ul>
              {list.length === limit && (
                <Button kind="quiet" className="w-full" onClick={() => setLimit(limit + THREADS_AT_ONCE)}>
                  {t("Show more", "显示更多")}
                </Button>
              )}
              {!list.length && (
                <p className="p-3 text-dim">
                  {words
                    ? t("No title has these words.", "没有匹配的标题。")
                    : t("Your threads will be listed here.", "你的会话会显示在这里。")}
                </p>
              )}
            </>
          )}
        </Loaded>
      </div>
      <div className="flex items-center gap-2 border-t py-2 pr-2 pl-4">
        <span className="min-w-0 flex-1 truncate text-dim">{user.email}</span>
        <IconButton icon={LogOut} label={t("Sign out", "退出登录")} onClick={() => signOut.mutate()} />
      </div>
    </nav>
  );
}
