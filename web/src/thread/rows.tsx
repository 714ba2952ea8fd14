// The rows of a transcript, but for calls.

import {
  BookOpen,
  Brain,
  CheckCheck,
  ChevronRight,
  ClipboardList,
  History,
  Lightbulb,
  ListChecks,
  MessageSquare,
  Pencil,
  RefreshCw,
  type LucideIcon,
} from "lucide-react";
import { memo, useState, type ReactNode } from "react";
import { Link } from "wouter";

import { useAction } from "../api/queries";
import type { Call, Item, ItemOf, Schema, ThreadEvent } from "../api/types";
import { baseName, count } from "../format";
import { AppCard } from "../live/AppCard";
import { Markdown } from "../markdown/Markdown";
import { t } from "../preferences";
import { CopyButton, IconButton, TextArea } from "../ui/controls";
import { FormDialog } from "../ui/overlays";
import { LinkToSettings, Problem } from "../ui/Problem";
import { Notice } from "../ui/states";
import { Checks } from "./Checks";
import { LEAD, APP_SERVED, MENTIONS, within } from "./items";
import { FileChip, Receipt } from "./Receipt";
import { sendOnce } from "./sending";
import { useThread } from "./state";

/** A row out of view is unmounted, so the thread keeps which are open. */
export function useOpened(id: string, byDefault = false): [boolean, () => void] {
  const { opened } = useThread();
  const [chosen, setChosen] = useState(opened.get(id));
  const isOpen = chosen ?? byDefault;
  return [isOpen, () => setChosen(opened.set(id, !isOpen).get(id))];
}

export function Chevron({ isOpen }: { isOpen: boolean }): ReactNode {
  return <ChevronRight size={14} className={`shrink-0 text-dim transition-transform ${isOpen ? "rotate-90" : ""}`} />;
}

function Folded({
  id,
  icon: Icon,
  label,
  hint,
  children,
}: {
  id: string;
  icon: LucideIcon;
  label: string;
  hint?: string;
  children: ReactNode;
}): ReactNode {
  const [isOpen, toggle] = useOpened(id);
  return (
    <div className="text-dim">
      <button
        aria-expanded={isOpen}
        onClick={toggle}
        className="flex max-w-full items-center gap-2 rounded py-1 hover:text-ink pointer-coarse:min-h-11"
      >
        <Icon size={15} className="shrink-0" />
        <span className="shrink-0">{label}</span>
        {hint && !isOpen && <span className="truncate italic">{hint}</span>}
        <Chevron isOpen={isOpen} />
      </button>
      {isOpen && (
        <div className="my-1 ml-1.5 border-l-2 pl-4 leading-relaxed wrap-anywhere whitespace-pre-wrap">{children}</div>
      )}
    </div>
  );
}

export function Reasoning({ id, text, isLive }: { id: string; text: string; isLive?: boolean }): ReactNode {
  return (
    <Folded
      id={id}
      icon={Lightbulb}
      label={isLive ? t("Thinking…", "思考中…") : t("Reasoning", "思考过程")}
      hint={isLive ? text.trimEnd().split("\n").at(-1)?.slice(-80) : undefined}
    >
      {text.trim()}
    </Folded>
  );
}

function nameOf(event: ThreadEvent): ReactNode {
  switch (event.type) {
    case "run_stopped":
      if (event.outcome === "crashed") return t("Cut off by a crash or a shutdown", "因崩溃或关机而中断");
      if (event.outcome === "sleeping") return t("Began to wait", "开始等待");
      return event.outcome === "cancelled" ? t("Cancelled", "已取消") : t("Stopped", "已停止");
    case "run_resumed":
      return t("Resumed", "已恢复运行");
    case "compacted":
      return t("The context was made smaller", "上下文已压缩");
    case "rewound": {
      const step = within(event.of, event.to_step);
      return t(`Rewound to step ${step}`, `已回退到第 ${step} 步`);
    }
    case "forked":
      return (
        <Link href={`/app/threads/${event.from}`} className="underline">
          {t("Forked from another thread", "从另一个会话分叉而来")}
        </Link>
      );
  }
}

/** A line across the transcript or the timeline, for an event between two steps. */
export function Divider({ event }: { event: ThreadEvent }): ReactNode {
  const isCrash = event.type === "run_stopped" && event.outcome === "crashed";
  return (
    <p
      className={`flex items-center gap-3 py-2 text-xs before:flex-1 before:border-t before:border-line after:flex-1 after:border-t after:border-line ${isCrash ? "text-warn" : "text-dim"}`}
    >
      {nameOf(event)}
    </p>
  );
}

const ON_HOVER = "flex opacity-0 group-hover:opacity-100 focus-within:opacity-100 pointer-coarse:opacity-100";
const LONG_MESSAGE = 1200;

/** The same contract, in the form in which it is asked for. */
function asRequest({ expect = [], checks, goal, schema }: Schema["Contract"]): Schema["ContractRequest"] {
  const name = (path: string): string => path.replace("/mnt/user-data/outputs/", "");
  const schemas = Object.fromEntries(
    expect.filter((file) => file.schema).map((file) => [name(file.path), file.schema]),
  );
  return { expect: expect.map((file) => name(file.path)), schemas, checks, goal, schema };
}

function Message({ item, isFound }: { item: ItemOf<"message">; isFound?: boolean }): ReactNode {
  const { seq, text, uploads, contract } = item;
  const isLeads = item.agent === LEAD;
  const { id, openDialog, terms: chosen } = useThread();
  const [isWhole, toggle] = useOpened(`message ${seq}`, isFound);
  const resend = (words: string): Promise<void> =>
    sendOnce(id, "messages", { ...chosen(), text: words, replaces: seq, contract: asRequest(contract ?? {}) });
  const rerun = useAction(() => resend(text));
  const edit = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Edit and run again", "编辑并重新运行")}
      verb={t("Run again", "重新运行")}
      onClose={onClose}
      submit={(value) => resend(value("text"))}
    >
      <TextArea
        name="text"
        rows={7}
        label={t("Message", "消息")}
        defaultValue={text}
        required
        hint={t(
          "The conversation and the files go back to before it. The timeline keeps what came after, and queued messages follow it.",
          "对话和文件会回到这条消息之前。之后的内容仍保留在时间线中，排队的消息会随后发送。",
        )}
      />
    </FormDialog>
  );
  const terms = [
    ...(contract?.expect ?? []).map(({ path }) => baseName(path)),
    ...(contract?.checks ?? []),
    ...(contract?.goal ? [contract.goal] : []),
  ];
  const isLong = text.length > LONG_MESSAGE;
  return (
    <div className="group flex flex-col items-end gap-1.5 pt-3">
      <div className="max-w-[85%] rounded-2xl bg-hover px-4 py-2 text-[15px] leading-relaxed wrap-anywhere whitespace-pre-wrap">
        {isLong && !isWhole ? `${text.slice(0, LONG_MESSAGE)}…` : text}
        {isLong && (
          <button aria-expanded={isWhole} onClick={toggle} className="link ml-2 text-sm">
            {isWhole ? t("Less", "收起") : t("More", "展开")}
          </button>
        )}
      </div>
      {uploads.length > 0 && (
        <div className="flex max-w-full flex-wrap justify-end gap-1.5">
          {uploads.map((path) => (
            <FileChip key={path} path={path} />
          ))}
        </div>
      )}
      {terms.length > 0 && (
        <p className="flex max-w-[85%] items-center gap-1.5 text-xs text-dim">
          <ListChecks size={14} className="shrink-0" />
          <span className="truncate">{terms.join(" · ")}</span>
        </p>
      )}
      {!isLeads && (
        <p className="flex items-center gap-1 text-xs text-good">
          <CheckCheck size={14} />
          {t("The sub-agent has received this", "子智能体已收到")}
        </p>
      )}
      <div className={`-mt-1.5 ${ON_HOVER}`}>
        <CopyButton text={text} />
        {isLeads && (
          <IconButton
            icon={Pencil}
            label={t("Edit and run again", "编辑并重新运行")}
            onClick={() => openDialog(edit)}
          />
        )}
        {isLeads && (
          <IconButton
            icon={RefreshCw}
            label={t("Run again from here", "从这里重新运行")}
            disabled={rerun.isPending}
            onClick={() => rerun.mutate()}
          />
        )}
      </div>
    </div>
  );
}

const BUDGETS: Record<Schema["Budget"], string> = {
  steps: t("steps", "步数"),
  tokens: t("tokens", " token "),
  cost: t("cost", "费用"),
  time: t("time", "时间"),
};

const withoutTags = (text: string): string => text.replace(/<\/?runtime>/g, "").trim();

export const RowView = memo(function RowView({
  item,
  isFound,
}: {
  item: Exclude<Item, Call>;
  isFound?: boolean;
}): ReactNode {
  const { show } = useThread();
  if (item.kind === "event") return <EventRow id={item.id} event={item.event} />;
  if (item.kind === "message") {
    if (!item.from) return <Message item={item} isFound={isFound} />;
    const brief = withoutTags(item.text);
    return (
      <Folded id={item.id} icon={ClipboardList} label={t("Brief", "任务说明")} hint={brief.split("\n", 1)[0]}>
        {brief}
      </Folded>
    );
  }
  const { id, step, text, reasoning } = item;
  return (
    <div className="group flex flex-col gap-1 py-2">
      {reasoning.trim() && <Reasoning id={`reasoning ${id}`} text={reasoning} />}
      {text.trim() && <Markdown text={text} />}
      {item.is_answer && (
        <div className={`-mb-2 -ml-2 ${ON_HOVER}`}>
          <CopyButton text={text} />
          <IconButton
            icon={History}
            label={t(`Step ${step} in the timeline`, `在时间线中查看第 ${step} 步`)}
            onClick={() => show({ panel: "timeline", step })}
          />
        </div>
      )}
    </div>
  );
});

/** The threads whose conversations the agent was shown for a message, and those that it was not. */
function Mentioned({ threads, missing }: { threads: { id: string; title: string }[]; missing: string[] }): ReactNode {
  const line = (id: string, words: ReactNode): ReactNode => (
    <p key={id} className="flex items-center gap-2 py-1 text-dim">
      <MessageSquare size={15} className="shrink-0" />
      <span className="truncate">{words}</span>
    </p>
  );
  const link = (id: string, title: string): ReactNode => (
    <>
      {t("Read the thread ", "已读取会话 ")}
      <Link href={`/app/threads/${id}`} className="underline">
        {title || id}
      </Link>
    </>
  );
  return [
    ...threads.map(({ id, title }) => line(id, link(id, title))),
    ...missing.map((id) => line(id, t(`Could not read the thread ${id}`, `无法读取会话 ${id}`))),
  ];
}

function EventRow({ id, event }: { id: string; event: ThreadEvent }): ReactNode {
  switch (event.type) {
    case "recalled":
      return (
        <Folded id={id} icon={Brain} label={t("Recalled ", "想起了 ") + count(event.facts.length, "fact", "条记忆")}>
          {withoutTags(event.text)}
        </Folded>
      );
    case "custom":
      if (event.name === APP_SERVED) return <AppCard {...(event.data as Parameters<typeof AppCard>[0])} />;
      return event.name === MENTIONS && <Mentioned {...(event.data as Parameters<typeof Mentioned>[0])} />;
    case "skill_invoked":
      return (
        <Folded id={id} icon={BookOpen} label={t(`Loaded the skill ${event.name}`, `已加载技能 ${event.name}`)}>
          {withoutTags(event.text)}
        </Folded>
      );
    case "checked":
      return (
        <div className="py-2">
          <div className="card space-y-2 p-3">
            <p className="font-medium">{t("The checks did not pass", "检查未通过")}</p>
            <Checks checks={event.checks.filter((check) => !check.passed)} />
          </div>
        </div>
      );
    case "images_withheld":
      return (
        <div className="py-2">
          <Notice tone="warn">
            {t(
              `${event.model} cannot see images, so it was not shown ${count(event.count, "image", "")}. It can read only the text in a picture, by OCR. Choose another model. If this one does see, set “Sees images” for it.`,
              `${event.model} 无法识别图像，因此有 ${event.count} 张图片未提供给它，它只能通过 OCR 读取其中的文字。可改用其他模型；如果它其实支持图像，请为它设置“图像识别”。`,
            )}{" "}
            <LinkToSettings page="models" />
          </Notice>
        </div>
      );
    case "receipt":
      return (
        <div className="py-2">
          <Receipt receipt={event} />
        </div>
      );
    case "run_stopped":
      if (!["failed", "blocked", "over_budget"].includes(event.outcome)) break;
      return (
        <div className="space-y-3 py-2">
          {event.outcome === "failed" && (
            <Problem lead={t("The run failed. ", "运行失败。")} text={event.reason} code={event.code} />
          )}
          {event.outcome === "blocked" && (
            <Notice tone="warn">
              {t(
                "The agent could not do the job. Give it what it needs in a new message.",
                "智能体未能完成任务。请在新消息中提供它所需的内容。",
              )}
            </Notice>
          )}
          {event.outcome === "over_budget" && (
            <>
              <Notice tone="warn">
                {t(
                  `The run reached its limit of ${BUDGETS[event.budget]}, and paused.`,
                  `已达到${BUDGETS[event.budget]}上限，运行已暂停。`,
                )}
              </Notice>
              <Markdown text={event.summary} />
            </>
          )}
        </div>
      );
  }
  return <Divider event={event} />;
}
