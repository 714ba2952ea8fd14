// Telling the user that a run needs them or has ended: by a toast in the tab that they are in, or else by the browser
// and in the tabs' titles. All tabs share what has been told through local storage, so each thing is told once.

import { useEffect, useSyncExternalStore } from "react";
import { navigate } from "wouter/use-browser-location";

import { api, query } from "../api/client";
import type { Schema } from "../api/types";
import { forgetAll, recall, remember, t } from "../preferences";
import { toast } from "../ui/toasts";

type News = Schema["Notification"];
/** `browser` is `page` with the browser's notifications. Without a choice it is `page`, and the other is offered. */
export type Mode = "browser" | "page" | "off";

const POLL_MS = 2500;
/** A tab that has the focus says so at each poll. If it has not for this long, it is gone. */
const FOCUS_LASTS_MS = 3 * POLL_MS;
const SHOWN_AT_ONCE = 3;
const MAX_MISSED = 99;
const [MODE, STATE, FOCUSED_AT] = ["notify", "notifications.state", "notifications.focused"];

const KINDS: Record<News["kind"], string> = {
  question: t("Has a question", "有问题需要你回答"),
  approval: t("Needs your approval", "需要你批准"),
  done: t("Done", "已完成"),
  failed: t("Failed", "失败"),
  blocked: t("Blocked", "受阻"),
  paused: t("Paused at its limit", "已达上限并暂停"),
};

interface State {
  user: string;
  since: string;
  /** The ids in the server's last answer. */
  told: string[];
  /** What came while no tab had the focus. Those that the browser has not shown become toasts on return. */
  missed: (News & { wasShown: boolean })[];
}

const listeners = new Set<() => void>();

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  addEventListener("storage", listener);
  return () => {
    listeners.delete(listener);
    removeEventListener("storage", listener);
  };
}

function store(key: string, value: string): void {
  remember(key, value);
  listeners.forEach((listener) => listener());
}

const readState = (): State | null => JSON.parse(recall(STATE) ?? "null");
const chosenMode = (): Mode | null => recall(MODE) as Mode | null;

/** Browsers keep notifications from pages that came over plain HTTP from another machine. */
export const canBrowserNotify = (): boolean =>
  isSecureContext && "Notification" in window && Notification.permission !== "denied";

/** Null until the user has chosen. */
export const useNotificationMode = (): Mode | null => useSyncExternalStore(subscribe, chosenMode);

/** Call it from a click, since a browser asks for its permission only then. */
export async function setNotificationMode(mode: Mode): Promise<void> {
  const isRefused =
    mode === "browser" && (!canBrowserNotify() || (await Notification.requestPermission()) !== "granted");
  store(MODE, isRefused ? "page" : mode);
  if (mode === "off") store(STATE, "");
  if (isRefused)
    toast(
      t(
        "The browser does not allow notifications here. Check its settings for this site, which needs HTTPS.",
        "浏览器不允许此站点发送通知。请检查该站点的设置，并确认使用的是 HTTPS。",
      ),
      "bad",
    );
}

export const useMissedCount = (): number => useSyncExternalStore(subscribe, () => readState()?.missed.length ?? 0);

export const forgetNotifications = (): void => forgetAll("notifications.");

const pageOf = ({ thread }: News): string => `/app/threads/${thread}`;
const headline = ({ kind, title }: News): string => `${KINDS[kind]} · ${title || t("Untitled", "未命名")}`;

/** Keeps the newest of each thread, since several calls may wait at once. */
const oneForEachThread = <T extends News>(all: T[]): T[] => [...new Map(all.map((it) => [it.thread, it])).values()];

function showToasts(all: News[]): void {
  const elsewhere = all.filter((news) => location.pathname !== pageOf(news));
  for (const news of elsewhere.slice(0, SHOWN_AT_ONCE)) toast(headline(news), "plain", pageOf(news));
}

/** Returns whether it could. */
function showInBrowser(news: News): boolean {
  if (chosenMode() !== "browser" || !canBrowserNotify() || Notification.permission !== "granted") return false;
  try {
    const shown = new Notification(headline(news), { body: news.text, tag: news.id });
    shown.onclick = () => {
      focus();
      navigate(pageOf(news));
      shown.close();
    };
    return true;
  } catch {
    // Chrome on Android has the class, but shows only the notifications of a service worker.
    return false;
  }
}

async function poll(user: string): Promise<void> {
  const before = readState()?.user === user ? readState() : null;
  const address = `/api/v1/notifications${query({ since: before?.since })}`;
  // Other tabs wait for this one's lock, so it must not hang.
  const answer = await api<Schema["Notifications"]>(`GET ${address}`, undefined, AbortSignal.timeout(15_000));
  const { notifications, next } = answer;
  // Without locks, another tab may have told something meanwhile. What was there before the first look is no news.
  const { told, missed } = (before && readState()) ?? { told: notifications.map(({ id }) => id), missed: [] };
  const fresh = oneForEachThread(notifications.filter(({ id }) => !told.includes(id)));
  const state: State = { user, since: next, told: notifications.map(({ id }) => id), missed: [] };
  if (document.hasFocus()) showToasts(oneForEachThread([...missed.filter((news) => !news.wasShown), ...fresh]));
  else {
    const shown = fresh.map((news, index) => ({ ...news, wasShown: index < SHOWN_AT_ONCE && showInBrowser(news) }));
    state.missed = oneForEachThread([...missed, ...shown]).slice(-MAX_MISSED);
  }
  store(STATE, JSON.stringify(state));
}

export function useNotifications(user: string): void {
  useEffect(() => {
    let isPolling = false;
    const look = (): void => {
      if (isPolling || chosenMode() === "off") return;
      // The tab that has the focus does the telling.
      if (document.hasFocus()) remember(FOCUSED_AT, String(Date.now()));
      else if (Date.now() - Number(recall(FOCUSED_AT)) < FOCUS_LASTS_MS) return;
      isPolling = true;
      // A page that is served over plain HTTP has no locks. A failed poll is made up for by the next.
      const done = navigator.locks ? navigator.locks.request("chital.notifications", () => poll(user)) : poll(user);
      void done.catch(() => {}).finally(() => (isPolling = false));
    };
    const controller = new AbortController();
    addEventListener("focus", look, controller);
    addEventListener("blur", () => remember(FOCUSED_AT, ""), controller);
    const timer = setInterval(look, POLL_MS);
    look();
    return () => {
      controller.abort();
      clearInterval(timer);
    };
  }, [user]);
}
