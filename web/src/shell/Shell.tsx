// The frame around every page: a sidebar, which on a phone is a drawer.

import { Menu } from "lucide-react";
import { createContext, use, useEffect, useState, type ReactNode } from "react";

import { api } from "../api/client";
import type { User } from "../api/types";
import { t } from "../preferences";
import { IconButton } from "../ui/controls";
import { Drawer } from "../ui/overlays";
import { useMissedCount, useNotifications } from "./notifications";
import type { Search } from "./SearchResults";
import { Sidebar } from "./Sidebar";
import { useWaiting } from "./waiting";

const OpenDrawer = createContext<() => void>(() => {});

export function Shell({ user, children }: { user: User; children: ReactNode }): ReactNode {
  const [isOpen, setOpen] = useState(false);
  const [search, setSearch] = useState<Search>({ words: "" });
  useNotifications(user.email);
  useEffect(() => {
    // The user's runs are told the time in this zone. If the server does not know it, they keep the one that they had.
    api("PUT /api/v1/timezone", { timezone: Intl.DateTimeFormat().resolvedOptions().timeZone }).catch(() => {});
  }, [user.email]);
  return (
    // A file that is dropped beside its target must not take the page's place.
    <div
      className="flex h-dvh"
      onDragOver={(event) => event.preventDefault()}
      onDrop={(event) => event.dataTransfer.files.length && event.preventDefault()}
    >
      <a href="#main" className="card sr-only z-50 focus:not-sr-only focus:absolute focus:m-2 focus:p-2">
        {t("Skip to the content", "跳到主要内容")}
      </a>
      <div className="hidden w-64 shrink-0 border-r md:flex">
        <Sidebar user={user} search={search} onSearch={setSearch} />
      </div>
      {isOpen && (
        <Drawer title={t("Navigation", "导航")} onClose={() => setOpen(false)}>
          <Sidebar user={user} search={search} onSearch={setSearch} onLeave={() => setOpen(false)} />
        </Drawer>
      )}
      <main id="main" className="flex min-w-0 flex-1">
        <OpenDrawer value={() => setOpen(true)}>{children}</OpenDrawer>
      </main>
    </div>
  );
}

/** On a phone, `status` stands under the title. */
export function Header({
  title,
  status,
  children,
}: {
  title: string;
  status?: ReactNode;
  children?: ReactNode;
}): ReactNode {
  const waiting = useWaiting().data?.length;
  const missed = useMissedCount();
  return (
    <header className="flex h-13 shrink-0 items-center border-b px-2 sm:gap-1.5 md:pl-5">
      <title>{`${missed ? `(${missed}) ` : ""}${title} · Chital`}</title>
      <div className="relative mr-1 flex md:hidden">
        <IconButton icon={Menu} label={t("Navigation", "导航")} onClick={use(OpenDrawer)} />
        {Boolean(waiting) && (
          <span
            role="status"
            aria-label={t(`${waiting} in the inbox`, `${waiting} 项待处理`)}
            className="pointer-events-none absolute top-0 right-0 min-w-4.5 rounded-full bg-warn px-1 text-center text-[11px] leading-4.5 font-semibold text-page"
          >
            {waiting}
          </span>
        )}
      </div>
      <div className="flex min-w-0 flex-1 flex-col items-start sm:flex-row sm:items-center sm:justify-between sm:gap-1.5">
        <h1 className="max-w-full truncate font-semibold">{title}</h1>
        {status}
      </div>
      {children}
    </header>
  );
}

export function Page({
  title,
  actions,
  children,
}: {
  title: string;
  actions?: ReactNode;
  children: ReactNode;
}): ReactNode {
  return (
    <div className="flex min-w-0 flex-1 flex-col">
      <Header title={title}>{actions}</Header>
      <div tabIndex={0} className="relative flex min-h-0 flex-1 flex-col overflow-y-auto">
        {children}
      </div>
    </div>
  );
}
