// Short news in a corner.

import { X } from "lucide-react";
import { useSyncExternalStore, type ReactNode } from "react";
import { Link } from "wouter";

import { t } from "../preferences";

interface Toast {
  text: string;
  tone: "plain" | "bad";
  /** The page that a click opens. */
  href?: string;
}

let shown: Toast[] = [];
const listeners = new Set<() => void>();

function show(toasts: Toast[]): void {
  shown = toasts;
  listeners.forEach((listener) => listener());
}

function dismiss(toast: Toast): void {
  show(shown.filter((other) => other !== toast));
}

export function toast(text: string, tone: Toast["tone"] = "plain", href?: string): void {
  const added = { text, tone, href };
  show([...shown.filter((other) => other.text !== text).slice(-2), added]);
  setTimeout(() => dismiss(added), tone === "bad" ? 15_000 : href ? 8000 : 3000);
}

export function withdrawToast(text: string): void {
  show(shown.filter((other) => other.text !== text));
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function Toasts(): ReactNode {
  return (
    <div aria-live="polite" className="pointer-events-none fixed inset-x-3 top-3 z-50 flex flex-col items-center gap-2">
      {useSyncExternalStore(subscribe, () => shown).map((item) => (
        <div
          key={item.text}
          className={`card pointer-events-auto flex max-w-lg items-start gap-3 px-4 py-2.5 shadow-lg ${item.tone === "bad" ? "border-bad/50 text-bad" : ""}`}
        >
          {item.href ? (
            <Link
              href={item.href}
              onClick={() => dismiss(item)}
              className="line-clamp-2 min-w-0 wrap-anywhere underline"
            >
              {item.text}
            </Link>
          ) : (
            <p className="min-w-0 wrap-break-word whitespace-pre-wrap">{item.text}</p>
          )}
          <button
            aria-label={t("Dismiss", "关闭")}
            className="-m-3 shrink-0 p-3.5 text-dim"
            onClick={() => dismiss(item)}
          >
            <X size={16} />
          </button>
        </div>
      ))}
    </div>
  );
}
