// Numbers and times for people, in their language.

import type { Cost, Schema } from "./api/types";
import { language, t } from "./preferences";

const compact = new Intl.NumberFormat(language, { notation: "compact", maximumFractionDigits: 1 });
const relative = new Intl.RelativeTimeFormat(language, { numeric: "auto", style: "short" });
const dated = new Intl.DateTimeFormat(language, { dateStyle: "medium", timeStyle: "short" });

export const short = (amount: number): string => compact.format(amount);
export const moment = (time: string): string => dated.format(new Date(time));
export const percent = (part: number, whole: number): string => `${Math.round((100 * part) / (whole || 1))}%`;
export const baseName = (path: string): string => path.slice(path.lastIndexOf("/") + 1);
export const folderOf = (path: string): string => path.slice(0, Math.max(0, path.lastIndexOf("/")));

/** As a clock in `timeZone` shows it, with the zone's name. */
export function momentIn(time: string, timeZone: string): string {
  const parts = {
    month: "short",
    day: "numeric",
    year: "numeric",
    hour: "numeric",
    minute: "2-digit",
    timeZoneName: "short",
  } as const;
  try {
    return new Date(time).toLocaleString(language, { ...parts, timeZone });
  } catch {
    // The server may know a zone that the browser does not.
    return new Date(time).toLocaleString(language, parts);
  }
}

/** `chinese` is the measure word with the noun. */
export function count(amount: number, noun: string, chinese: string): string {
  return `${amount.toLocaleString(language)} ${t(amount === 1 ? noun : `${noun}s`, chinese)}`;
}

export function size(bytes: number): string {
  const power = Math.min(3, Math.floor(Math.log10(bytes || 1) / 3));
  return `${Number((bytes / 1000 ** power).toPrecision(3))} ${["B", "KB", "MB", "GB"][power]}`;
}

export function duration(seconds: number): string {
  const [s, min, h, whole] = [t("s", "秒"), t("min", "分"), t("h", "小时"), Math.round(seconds)];
  if (whole < 60) return `${seconds < 10 ? seconds.toFixed(1) : whole} ${s}`;
  if (whole < 3600) return `${Math.floor(whole / 60)} ${min} ${whole % 60} ${s}`;
  return `${Math.floor(whole / 3600)} ${h} ${Math.floor((whole % 3600) / 60)} ${min}`;
}

export function ago(time: string): string {
  const minutes = Math.round((Date.parse(time) - Date.now()) / 60_000);
  if (minutes === 0) return t("just now", "刚刚");
  if (Math.abs(minutes) < 60) return relative.format(minutes, "minute");
  if (Math.abs(minutes) < 1440) return relative.format(Math.round(minutes / 60), "hour");
  return relative.format(Math.round(minutes / 1440), "day");
}

/** A currency is whatever the configuration calls it. */
export function money({ amount, currency }: Cost): string {
  const digits = amount > 0 && amount < 0.1 ? { maximumSignificantDigits: 2 } : { maximumFractionDigits: 2 };
  return /^[a-z]{3}$/i.test(currency)
    ? amount.toLocaleString(language, { style: "currency", currency, ...digits })
    : `${amount.toLocaleString(language, digits)} ${currency}`;
}

export function tokensOf({ usage }: Pick<Schema["Tally"], "usage">): number {
  return (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);
}

export function lines(text: string): string[] {
  return text
    .split("\n")
    .map((line) => line.trim())
    .filter(Boolean);
}
