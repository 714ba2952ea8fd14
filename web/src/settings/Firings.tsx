// A schedule's dialog: what its runs are given, and how each firing ended.

import type { ReactNode } from "react";
import { Link } from "wouter";

import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { baseName, momentIn } from "../format";
import { t } from "../preferences";
import { Assurance } from "../thread/Checks";
import { Dialog } from "../ui/overlays";
import { Loaded } from "../ui/states";
import { StatusBadge } from "../ui/status";
import { WebhookAddress } from "../ui/WebhookAddress";
import { addressOf, type Schedule } from "./scheduleParts";

const CAUSES: Record<Schema["FiringCause"], string> = {
  time: t("On time", "按时触发"),
  file: t("For new files", "由新文件触发"),
  webhook: t("For a webhook", "由 Webhook 触发"),
  manual: t("By hand", "手动运行"),
};

/** When a firing was, linked to its thread if it has one, and how it ended. */
export function FiringLine({
  firing,
  timezone,
  lead = "",
}: {
  firing: Schema["Firing"];
  timezone: string;
  lead?: string;
}): ReactNode {
  const { at, thread_id, status, receipt } = firing;
  const time = lead + momentIn(at, timezone);
  return (
    <p className="flex flex-wrap items-center gap-x-2 gap-y-1">
      {thread_id ? (
        <Link href={`/app/threads/${thread_id}`} className="link">
          {time}
        </Link>
      ) : (
        time
      )}
      <StatusBadge status={status} />
      {status === "done" && receipt && <Assurance checks={receipt.checks ?? []} />}
    </p>
  );
}

function Firing({ firing, timezone }: { firing: Schema["Firing"]; timezone: string }): ReactNode {
  const { cause, summary, files, file_count, receipt } = firing;
  const delivered = (receipt?.deliverables ?? []).map(({ path }) => baseName(path));
  const facts = [
    CAUSES[cause],
    files.length > 0 &&
      t("new: ", "新文件：") + files.join(", ") + (file_count > files.length ? ` +${file_count - files.length}` : ""),
    delivered.length > 0 && t("delivered: ", "交付：") + delivered.join(", "),
  ];
  return (
    <li className="flex flex-col gap-1 p-3 wrap-anywhere">
      <FiringLine firing={firing} timezone={timezone} />
      <p className="line-clamp-2 text-xs text-dim">{facts.filter(Boolean).join(" · ")}</p>
      {summary && <p className="line-clamp-4 text-[13px] whitespace-pre-wrap">{summary}</p>}
    </li>
  );
}

function Part({ title, children }: { title: string; children: ReactNode }): ReactNode {
  return (
    <section className="flex flex-col gap-1">
      <h3 className="font-medium">{title}</h3>
      {children}
    </section>
  );
}

const TEXT = "text-[13px] wrap-anywhere whitespace-pre-wrap text-dim";

export function Firings({
  schedule,
  title,
  onClose,
}: {
  schedule: Schedule;
  title: string;
  onClose: () => void;
}): ReactNode {
  const { prompt, files, notes, webhook, timezone } = schedule;
  const firings = useGet<Schema["Firing"][]>(`${addressOf(schedule)}/firings`, { refetchInterval: 3000 });
  return (
    <Dialog title={title} onClose={onClose}>
      <Part title={t("Task", "任务")}>
        <p className={`line-clamp-6 ${TEXT}`}>{prompt}</p>
      </Part>
      {webhook && <WebhookAddress webhook={webhook} />}
      {files.length > 0 && (
        <Part title={t("Its files in the project", "保存在项目中的文件")}>
          <p className={`font-mono ${TEXT}`}>{files.join("\n")}</p>
        </Part>
      )}
      {notes && (
        <Part title={t("Notes for the next run", "留给下次运行的备注")}>
          <p className={TEXT}>{notes}</p>
        </Part>
      )}
      <Part title={t("Runs", "运行记录")}>
        <Loaded from={firings}>
          {(all) =>
            all.length ? (
              <ul className="card divide-y">
                {all.map((firing) => (
                  <Firing key={firing.id} firing={firing} timezone={timezone} />
                ))}
              </ul>
            ) : (
              <p className={TEXT}>{t("It has not run yet.", "尚未运行过。")}</p>
            )
          }
        </Loaded>
      </Part>
    </Dialog>
  );
}
