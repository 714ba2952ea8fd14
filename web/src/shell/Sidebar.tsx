import {
  ChartColumn,
  Folder,
  Inbox,
  LogOut,
  Search as SearchIcon,
  Settings,
  SquarePen,
  type LucideIcon,
} from "lucide-react";
import { useEffect, useState, type ReactNode } from "react";
import { Link, useLocation } from "wouter";

import { api } from "../api/client";
import { useAction } from "../api/queries";
import type { User } from "../api/types";
import logo from "../logo.svg";
import { t } from "../preferences";
import { forgetDrafts } from "../thread/drafts";
import { Badge, IconButton } from "../ui/controls";
import { forgetNotifications } from "./notifications";
import { projectName, projectPage, useProjects } from "./projects";
import { Heading, ROW } from "./rows";
import { SearchResults, type Search } from "./SearchResults";
import { ArchivedThreads, CurrentThreads } from "./Threads";
import { useWaiting } from "./waiting";

const LISTED_PROJECTS = 5;
const TYPING_PAUSE_MS = 150;

interface Props {
  user: User;
  /** The shell keeps it, so that it is still there when a phone's drawer opens again. */
  search: Search;
  onSearch: (search: Search) => void;
  onLeave?: () => void;
}

export function Sidebar({ user, search, onSearch, onLeave }: Props): ReactNode {
  const [path] = useLocation();
  const [showsArchive, setShowsArchive] = useState(false);
  // What an input method has not finished is not searched for.
  const [isComposing, setComposing] = useState(false);
  const [words, setWords] = useState(search.words.trim());
  useEffect(() => {
    if (isComposing) return;
    const timer = setTimeout(() => setWords(search.words.trim()), search.words ? TYPING_PAUSE_MS : 0);
    return () => clearTimeout(timer);
  }, [search.words, isComposing]);
  const projects = useProjects().data ?? [];
  const waiting = useWaiting().data?.length;
  const signOut = useAction(async () => {
    await api("POST /api/v1/auth/logout");
    forgetNotifications();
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
      <Icon size={16} className="shrink-0 text-dim" />
      <span className="flex-1 truncate">{name}</span>
      {more}
    </Link>
  );
  const allProjects = (
    <Link href="/app/projects" onClick={onLeave} className={`${ROW} font-normal`}>
      {t("All projects", "全部项目")}
    </Link>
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
          <SearchIcon size={15} className="absolute top-5.5 left-2.5 text-dim" />
          <input
            type="search"
            value={search.words}
            maxLength={500}
            onChange={(event) => onSearch({ ...search, words: event.target.value })}
            onCompositionStart={() => setComposing(true)}
            onCompositionEnd={() => setComposing(false)}
            aria-label={t("Search threads", "搜索会话")}
            placeholder={t("Search threads", "搜索会话")}
            className="field py-1.5 pl-8.5"
          />
        </div>
      </div>
      <div className="min-h-0 flex-1 overflow-y-auto px-2 pb-2">
        {words ? (
          <SearchResults
            search={{ ...search, words }}
            onProject={(project) => onSearch({ ...search, project })}
            onLeave={onLeave}
          />
        ) : showsArchive ? (
          <ArchivedThreads onLeave={onLeave} onBack={() => setShowsArchive(false)} />
        ) : (
          <>
            <Heading beside={allProjects}>{t("Projects", "项目")}</Heading>
            <ul aria-label={t("Projects", "项目")} className="space-y-0.5">
              {projects.slice(0, LISTED_PROJECTS).map((project) => (
                <li key={project.id}>{link(projectPage(project.id), Folder, projectName(project))}</li>
              ))}
            </ul>
            <CurrentThreads onLeave={onLeave} onArchive={() => setShowsArchive(true)} />
          </>
        )}
      </div>
      <div className="flex items-center gap-2 border-t py-2 pr-2 pl-4">
        <span className="min-w-0 flex-1 truncate text-dim">{user.email}</span>
        <IconButton icon={LogOut} label={t("Sign out", "退出登录")} onClick={() => signOut.mutate()} />
      </div>
    </nav>
  );
}
