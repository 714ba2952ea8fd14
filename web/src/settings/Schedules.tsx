import type { UseQueryResult } from "@tanstack/react-query";
import { CalendarClock, History, Play } from "lucide-react";
import { useState, type ReactNode } from "react";
import { useLocation } from "wouter";

import { api, query } from "../api/client";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { momentIn } from "../format";
import { t } from "../preferences";
import { Badge, IconButton, Switch } from "../ui/controls";
import { Problem } from "../ui/Problem";
import { Empty, Loaded, Notice } from "../ui/states";
import { FiringLine, Firings } from "./Firings";
import { Add, Edit, Item, List, Remove, Section } from "./parts";
import { ScheduleEditor } from "./ScheduleEditor";
import { RHYTHMS, addressOf, rhythmOf, type Schedule } from "./scheduleParts";

export function useSchedules(project?: string): UseQueryResult<Schedule[]> {
  return useGet(`/api/v1/schedules${project ? query({ project }) : ""}`, { refetchInterval: 5000 });
}

export const titleOf = ({ title, prompt }: Schedule): string => title || prompt.slice(0, 60);

/** What fires it and what ends it, in a few words each. */
function termsOf(schedule: Schedule): (string | false | null | undefined)[] {
  const {
    status,
    timezone,
    next_run_at: next,
    ends_at: end,
    max_firings: most,
    firing_count: fired,
    stop_when,
  } = schedule;
  const { rhythm, when } = rhythmOf(schedule);
  const events: Record<string, string> = {
    file: t(`When a file arrives: ${when}`, `有新文件时：${when}`),
    webhook: t("When its webhook is called", "收到 Webhook 时"),
  };
  return [
    events[rhythm] ?? `${RHYTHMS[rhythm] ?? ""} ${rhythm === "once" ? when.replace("T", " ") : when} · ${timezone}`,
    next && status === "enabled" && t("next: ", "下次：") + momentIn(next, timezone),
    end && t("until ", "截止：") + momentIn(end, timezone),
    most != null && t(`${fired} of ${most} runs`, `已运行 ${fired}/${most} 次`),
    stop_when && t("stops when: ", "停止条件：") + stop_when,
  ];
}

function Entry({ schedule, project }: { schedule: Schedule; project?: string }): ReactNode {
  const { status, timezone, last_firing: last, last_error: error, pause_reason, end_reason, project_name } = schedule;
  const [, navigate] = useLocation();
  const [showsFirings, setShowsFirings] = useState(false);
  const [name, address] = [titleOf(schedule), addressOf(schedule)];
  const toggle = useAction((isOn: boolean) => api(`POST ${address}/${isOn ? "resume" : "pause"}`));
  const run = useAction(async () =>
    navigate(`/app/threads/${(await api<Schema["Triggered"]>(`POST ${address}/trigger`)).thread_id}`),
  );
  const detail = (
    <div className="flex flex-col gap-1.5">
      <p>{termsOf(schedule).filter(Boolean).join(" · ")}</p>
      {last && <FiringLine firing={last} timezone={timezone} lead={t("Last run: ", "上次运行：")} />}
      {error && (
        <Problem tone={last?.status === "failed" ? undefined : "warn"} text={error} code={schedule.last_error_code} />
      )}
      {pause_reason && (
        <Notice tone="warn">{t(`It has paused itself: ${pause_reason}.`, `已自动暂停：${pause_reason}`)}</Notice>
      )}
      {end_reason && <p>{t(`It is over: ${end_reason}`, `已结束：${end_reason}`)}</p>}
    </div>
  );
  const badges = (
    <>
      {!project && project_name && project_name !== "default" && <Badge>{project_name}</Badge>}
      {status === "completed" && <Badge>{t("Over", "已结束")}</Badge>}
    </>
  );
  return (
    <Item title={name} detail={detail} badges={badges}>
      <IconButton
        icon={Play}
        label={t("Run now: ", "立即运行：") + name}
        disabled={run.isPending}
        onClick={() => run.mutate()}
      />
      <IconButton
        icon={History}
        label={t("Details and runs: ", "详情和运行记录：") + name}
        onClick={() => setShowsFirings(true)}
      />
      {showsFirings && <Firings schedule={schedule} title={name} onClose={() => setShowsFirings(false)} />}
      <Edit name={name} dialog={(onClose) => <ScheduleEditor {...{ schedule, project, onClose }} />} />
      <Remove name={name} remove={() => api(`DELETE ${address}`)} />
      {status !== "completed" && <Switch label={name} isOn={status === "enabled"} onChange={toggle.mutate} />}
    </Item>
  );
}

/** All of the user's schedules, or with `project` those of the project with this id. */
export function Schedules({ project }: { project?: string }): ReactNode {
  return (
    <Section
      title={t("Schedules", "定时任务")}
      about={t(
        "Each run is a new thread in the schedule's project. You can also ask an agent to make one.",
        "每次运行都会在所属项目中新建一个会话。也可以直接让智能体创建。",
      )}
      actions={
        <Add
          label={t("Add a schedule", "添加定时任务")}
          dialog={(onClose) => <ScheduleEditor {...{ project, onClose }} />}
        />
      }
    >
      <Loaded from={useSchedules(project)}>
        {(all) => (
          <List empty={<Empty icon={CalendarClock} title={t("Nothing is scheduled", "暂无定时任务")} />}>
            {all.map((schedule) => (
              <Entry key={schedule.id} schedule={schedule} project={project} />
            ))}
          </List>
        )}
      </Loaded>
    </Section>
  );
}
