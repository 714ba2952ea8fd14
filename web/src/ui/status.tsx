// How a thread or a task stands, in a word and a sign.

import {
  Ban,
  Circle,
  CircleAlert,
  CircleCheck,
  CirclePause,
  Construction,
  Hand,
  Hourglass,
  LoaderCircle,
  type LucideIcon,
} from "lucide-react";
import type { ReactNode } from "react";

import type { Schema, Status } from "../api/types";
import { t } from "../preferences";
import { Badge, TONES, type Tone } from "./controls";

export type Standing = Status | Schema["TaskStatus"] | Schema["FiringStatus"] | "pending";

const LOOKS: Record<Standing, [string, Tone, LucideIcon]> = {
  idle: [t("Idle", "空闲"), "dim", Circle],
  pending: [t("Not started", "未开始"), "dim", Circle],
  running: [t("Working", "进行中"), "info", LoaderCircle],
  crashed: [t("Cut off", "意外中断"), "bad", CircleAlert],
  waiting: [t("Needs you", "等你处理"), "warn", Hand],
  queued: [t("Queued", "排队中"), "dim", Circle],
  sleeping: [t("Waiting", "等待中"), "info", Hourglass],
  paused: [t("Paused", "已暂停"), "warn", CirclePause],
  interrupted: [t("Stopped", "已停止"), "dim", CirclePause],
  done: [t("Done", "已完成"), "good", CircleCheck],
  completed: [t("Done", "已完成"), "good", CircleCheck],
  failed: [t("Failed", "失败"), "bad", CircleAlert],
  blocked: [t("Blocked", "受阻"), "warn", Construction],
  timed_out: [t("Timed out", "超时"), "bad", CircleAlert],
  over_budget: [t("Over budget", "超出预算"), "warn", CirclePause],
  cancelled: [t("Cancelled", "已取消"), "dim", Ban],
  skipped: [t("Skipped", "已跳过"), "dim", Ban],
};

export const statusName = (status: Standing): string => LOOKS[status][0];

export function StatusIcon({ status, size = 14 }: { status: Standing; size?: number }): ReactNode {
  const [, tone, Icon] = LOOKS[status];
  return <Icon size={size} className={`shrink-0 ${TONES[tone]} ${status === "running" ? "animate-spin" : ""}`} />;
}

export function StatusBadge({ status }: { status: Standing }): ReactNode {
  return (
    <Badge tone={LOOKS[status][1]}>
      <StatusIcon status={status} size={12} />
      {statusName(status)}
    </Badge>
  );
}
