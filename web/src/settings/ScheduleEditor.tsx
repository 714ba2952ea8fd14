// The form that makes or changes a schedule.

import { useState, type ReactNode } from "react";

import { changedFields } from "../api/changes";
import { api } from "../api/client";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Input, Select, TextArea } from "../ui/controls";
import { FormDialog, type Values } from "../ui/overlays";
import { CHANNEL_NAMES } from "./Channels";
import { RHYTHMS, addressOf, rhythmOf, type Schedule } from "./scheduleParts";

function ChatChoice({ chat, onChange }: { chat: string; onChange: (chat: string) => void }): ReactNode {
  const options = (useGet<Schema["Channels"]>("/api/v1/channels").data?.chats ?? []).map(
    ({ id, channel, is_group, title }): [string, string] => [
      id,
      [CHANNEL_NAMES[channel], is_group ? t("group", "群聊") : t("private", "私聊"), title].filter(Boolean).join(" · "),
    ],
  );
  if (chat && options.every(([id]) => id !== chat)) options.push([chat, t("The same chat as before", "原来的聊天")]);
  return (
    options.length > 0 && (
      <Select
        label={t("Report to", "结果发送到")}
        value={chat}
        onChange={(event) => onChange(event.target.value)}
        options={[["", t("No chat", "不发送")], ...options]}
      />
    )
  );
}

function ProjectChoice({ project, onChange }: { project: string; onChange: (id: string) => void }): ReactNode {
  const all = useGet<Schema["ProjectSummary"][]>("/api/v1/projects").data ?? [];
  const options = all.map(({ id, name }): [string, string] => [id, name]);
  if (!project) options.unshift(["", t("None", "无")]);
  return (
    options.length > 1 && (
      <Select
        label={t("Project", "项目")}
        value={project === "default" ? all.find((it) => it.is_default)?.id : project}
        onChange={(event) => onChange(event.target.value)}
        options={options}
      />
    )
  );
}

function timingOf(rhythm: string, when: string): Pick<Schema["ScheduleFields"], "schedule_type" | "schedule_spec"> {
  if (rhythm === "webhook") return { schedule_type: "webhook" };
  if (rhythm === "file") return { schedule_spec: { pattern: when } };
  if (rhythm === "once") return { schedule_spec: { run_at: when } };
  const [hour, minute] = when.split(":").map(Number);
  return { schedule_spec: { cron: rhythm === "cron" ? when : `${minute} ${hour} ${rhythm}` } };
}

/** The date of its end in its own zone, as a date field takes it. */
function lastDayOf({ ends_at, timezone }: Schedule): string {
  try {
    return ends_at ? new Date(ends_at).toLocaleDateString("en-CA", { timeZone: timezone }) : "";
  } catch {
    // The server may know a zone that the browser does not.
    return ends_at?.slice(0, 10) ?? "";
  }
}

const WHEN_LABELS: Record<string, string> = { cron: "Cron", file: t("Files in the project", "项目中的文件") };

interface Props {
  schedule?: Schedule;
  /** The project that a new schedule is put in. Without it, the user chooses. */
  project?: string;
  onClose: () => void;
}

export function ScheduleEditor({ schedule, project: given, onClose }: Props): ReactNode {
  const old = schedule ? rhythmOf(schedule) : { rhythm: "* * *", when: "09:00" };
  const [rhythm, setRhythm] = useState(old.rhythm);
  const [chat, setChat] = useState(schedule?.report_to ?? "");
  const [project, setProject] = useState(schedule ? (schedule.project ?? "") : (given ?? "default"));
  const submit = (value: Values): Promise<unknown> => {
    const fields = {
      title: value("title"),
      prompt: value("prompt"),
      timezone: value("timezone"),
      ...timingOf(rhythm, value("when")),
      ends_at: value("ends_at"),
      max_firings: Number(value("max_firings")),
      stop_when: value("stop_when"),
      notes: value("notes"),
      report_to: chat,
      project,
    };
    if (!schedule) return api("POST /api/v1/schedules", fields);
    const opened: Schema["ScheduleFields"] = {
      title: schedule.title,
      prompt: schedule.prompt,
      timezone: schedule.timezone,
      ...timingOf(old.rhythm, old.when),
      ends_at: lastDayOf(schedule),
      max_firings: schedule.max_firings ?? 0,
      stop_when: schedule.stop_when ?? "",
      notes: schedule.notes ?? "",
      report_to: schedule.report_to ?? "",
      project: schedule.project ?? "",
    };
    return api(`PATCH ${addressOf(schedule)}`, changedFields(opened, fields));
  };
  // A time with an offset does not fit the browser's picker.
  const hasOffset = rhythm === old.rhythm && /(Z|[+-]\d\d:\d\d)$/.test(old.when);
  const type = RHYTHMS[rhythm] ? "time" : rhythm === "once" && !hasOffset ? "datetime-local" : "text";
  return (
    <FormDialog
      title={schedule ? t("Edit the schedule", "编辑定时任务") : t("Add a schedule", "添加定时任务")}
      onClose={onClose}
      submit={submit}
    >
      <Input name="title" label={t("Title", "标题")} defaultValue={schedule?.title} required maxLength={200} />
      <TextArea name="prompt" rows={4} label={t("Task", "任务")} defaultValue={schedule?.prompt} required />
      <div className="flex flex-col gap-4 sm:flex-row">
        <Select
          label={t("How often", "频率")}
          value={rhythm}
          onChange={(event) => setRhythm(event.target.value)}
          options={[
            ...Object.entries(RHYTHMS),
            ["once", t("Once", "仅一次")],
            ["cron", t("By a cron expression", "Cron 表达式")],
            ["file", t("When a file arrives", "有新文件时")],
            ["webhook", t("When a webhook is called", "收到 Webhook 时")],
          ]}
        />
        {rhythm !== "webhook" && (
          <Input
            key={type === "text" ? rhythm : type}
            name="when"
            type={type}
            label={WHEN_LABELS[rhythm] ?? t("Time", "时间")}
            placeholder={rhythm === "file" ? "inbox/*.csv" : "*/30 * * * *"}
            required
            defaultValue={rhythm === old.rhythm ? old.when : type === "time" ? "09:00" : ""}
          />
        )}
      </div>
      <Input
        name="timezone"
        label={t("Time zone", "时区")}
        list="zones"
        required
        defaultValue={schedule?.timezone ?? Intl.DateTimeFormat().resolvedOptions().timeZone}
      />
      <datalist id="zones">
        {Intl.supportedValuesOf("timeZone").map((zone) => (
          <option key={zone} value={zone} />
        ))}
      </datalist>
      {!given && !schedule?.thread_id && <ProjectChoice project={project} onChange={setProject} />}
      <ChatChoice chat={chat} onChange={setChat} />
      {rhythm !== "once" && (
        <>
          <div className="flex flex-col gap-4 sm:flex-row">
            <Input
              name="ends_at"
              type="date"
              label={t("Last day", "截止日期")}
              defaultValue={schedule && lastDayOf(schedule)}
            />
            <Input
              name="max_firings"
              type="number"
              min={1}
              label={t("Runs at most", "最多运行次数")}
              placeholder={t("No limit", "不限")}
              defaultValue={schedule?.max_firings ?? ""}
            />
          </div>
          <Input
            name="stop_when"
            label={t("Stop when", "停止条件")}
            hint={t(
              "Optional. A run that finds this met ends the schedule.",
              "可选。某次运行发现条件已满足时，定时任务即结束。",
            )}
            defaultValue={schedule?.stop_when ?? ""}
          />
        </>
      )}
      {schedule?.notes && (
        <TextArea
          name="notes"
          label={t("Notes for the next run", "留给下次运行的备注")}
          defaultValue={schedule.notes}
        />
      )}
    </FormDialog>
  );
}
