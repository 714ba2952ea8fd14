// What the list of schedules and its dialogs share.

import { url } from "../api/client";
import type { Schema } from "../api/types";
import { t } from "../preferences";

export type Schedule = Schema["Schedule"];

export const addressOf = ({ id }: Schedule): string => url`/api/v1/schedules/${id}`;

/** By the last three fields of their cron expression. */
export const RHYTHMS: Record<string, string> = {
  "* * *": t("Every day", "每天"),
  "* * 1-5": t("Monday to Friday", "周一至周五"),
  "* * 1": t("Every Monday", "每周一"),
  "1 * *": t("On the 1st of each month", "每月 1 日"),
};

export function rhythmOf({ schedule_type, schedule_spec }: Schedule): { rhythm: string; when: string } {
  const { cron, run_at, pattern } = schedule_spec;
  if (schedule_type === "file" || schedule_type === "webhook") return { rhythm: schedule_type, when: pattern ?? "" };
  const [, minute = "", hour = "", days = ""] = /^(\d+) (\d+) (.+)$/.exec(cron ?? "") ?? [];
  if (RHYTHMS[days]) return { rhythm: days, when: `${hour.padStart(2, "0")}:${minute.padStart(2, "0")}` };
  return cron ? { rhythm: "cron", when: cron } : { rhythm: "once", when: run_at ?? "" };
}
