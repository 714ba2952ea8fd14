// The rows of a transcript, but for calls.

import {
  BookOpen,
  Brain,
  ChevronRight,
  ClipboardList,
  History,
  Lightbulb,
  ListChecks,
  Pencil,
  RefreshCw,
  type LucideIcon,
} from "lucide-react";
import { memo, useState, type ReactNode } from "react";
import { Link } from "wouter";

import { useAction } from "../api/queries";
import type { EventOf, Schema } from "../api/types";
import { baseName, count } from "../format";
import { Markdown } from "../markdown/Markdown";
import { t } from "../preferences";
import { CopyButton, IconButton, TextArea } from "../ui/controls";
import { FormDialog } from "../ui/overlays";
import { Problem } from "../ui/Problem";
import { Notice } from "../ui/states";
import { Checks } from "./Checks";
import type { Mark, Row } from "./journal";
import { FileChip, Receipt } from "./Receipt";
import { sendMessage } from "./sending";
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

export function MarkLine({ mark, detail }: { mark: Mark; detail: string }): ReactNode {
  const names: Record<Mark, ReactNode> = {
    crashed: t("Cut off by a crash or a shutdown", "因崩溃或关机而中断"),
    resumed: t("Resumed", "已恢复运行"),
    compacted: t("The context was made smaller", "上下文已压缩"),
    rewound: t(`Rewound to step ${detail}`, `已回退到第 ${detail} 步`),
    forked: (
      <Link href={`/app/threads/${detail}`} className="underline">
        {t("Forked from another thread", "从另一个会话分叉而来")}
      </Link>
    ),
    stopped: t("Stopped", "已停止"),
    cancelled: t("Cancelled", "已取消"),
  };
  return (
    <p
      className={`flex items-center gap-3 py-2 text-xs before:flex-1 before:border-t before:border-line after:flex-1 after:border-t after:border-line ${mark === "crashed" ? "text-warn" : "text-dim"}`}
    >
      {names[mark]}
    </p>
  );
}

const ON_HOVER = "flex opacity-0 group-hover:opacity-100 focus-within:opacity-100 pointer-coarse:opacity-100";
const LONG_MESSAGE = 1200;

/** The same contract, in the form in which it is asked for. */
function asRequest({ expect = [], checks, goal, schema }: Schema["Contract"] = {}): Schema["ContractRequest"] {
  const name = (path: string): string => path.replace("/mnt/user-data/outputs/", "");
  const schemas = Object.fromEntries(
    expect.filter((file) => file.schema).map((file) => [name(file.path), file.schema]),
  );
  return { expect: expect.map((file) => name(file.path)), schemas, checks, goal, schema };
}

function Message({
  event,
  contract,
  isLeads,
}: {
  event: EventOf<"user_message">;
  contract?: Schema["Contract"];
  isLeads: boolean;
}): ReactNode {
  const { id, openDialog, terms: chosen } = useThread();
  const [isWhole, toggle] = useOpened(`message ${event.seq}`);
  const resend = (text: string): Promise<void> =>
    sendMessage(id, { files: [], body: { ...chosen(), text, replaces: event.seq, contract: asRequest(contract) } });
  const rerun = useAction(() => resend(event.text));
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
        defaultValue={event.text}
        required
        hint={t(
          "The conversation and the files go back to before it. The timeline keeps what came after.",
          "对话和文件会回到这条消息之前。之后的内容仍保留在时间线中。",
        )}
      />
    </FormDialog>
  );
  const terms = [
    ...(contract?.expect ?? []).map(({ path }) => baseName(path)),
    ...(contract?.checks ?? []),
    ...(contract?.goal ? [contract.goal] : []),
  ];
  const isLong = event.text.length > LONG_MESSAGE;
  return (
    <div className="group flex flex-col items-end gap-1.5 pt-3">
      <div className="max-w-[85%] rounded-2xl bg-hover px-4 py-2 text-[15px] leading-relaxed wrap-anywhere whitespace-pre-wrap">
        {isLong && !isWhole ? `${event.text.slice(0, LONG_MESSAGE)}…` : event.text}
        {isLong && (
          <button aria-expanded={isWhole} onClick={toggle} className="link ml-2 text-sm">
            {isWhole ? t("Less", "收起") : t("More", "展开")}
          </button>
        )}
      </div>
      {event.uploads && (
        <div className="flex max-w-full flex-wrap justify-end gap-1.5">
          {event.uploads.map((path) => (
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
      <div className={`-mt-1.5 ${ON_HOVER}`}>
        <CopyButton text={event.text} />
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

export const RowView = memo(function RowView({
  row,
  isLeads,
}: {
  row: Exclude<Row, { kind: "call" }>;
  isLeads: boolean;
}): ReactNode {
  const { show } = useThread();
  switch (row.kind) {
    case "message":
      if (row.event.from !== undefined) {
        const text = row.event.text.replace(/<\/?runtime>/g, "").trim();
        return (
          <Folded id={row.key} icon={ClipboardList} label={t("Brief", "任务说明")} hint={text.split("\n", 1)[0]}>
            {text}
          </Folded>
        );
      }
      return <Message event={row.event} contract={row.contract} isLeads={isLeads} />;
    case "reply":
      return (
        <div className="group flex flex-col gap-1 py-2">
          {row.reasoning.trim() && <Reasoning id={`reasoning ${row.key}`} text={row.reasoning} />}
          {row.text.trim() && <Markdown text={row.text} />}
          {row.isAnswer && (
            <div className={`-mb-2 -ml-2 ${ON_HOVER}`}>
              <CopyButton text={row.text} />
              <IconButton
                icon={History}
                label={t(`Step ${row.step} in the timeline`, `在时间线中查看第 ${row.step} 步`)}
                onClick={() => show({ panel: "timeline", step: row.step })}
              />
            </div>
          )}
        </div>
      );
    case "mark":
      return <MarkLine {...{ mark: row.mark, detail: row.detail }} />;
    case "aside": {
      const { event } = row;
      const text = event.text.replace(/<\/?runtime>/g, "").trim();
      return event.type === "recalled" ? (
        <Folded
          id={row.key}
          icon={Brain}
          label={t("Recalled ", "想起了 ") + count(event.facts.length, "fact", "条记忆")}
        >
          {text}
        </Folded>
      ) : (
        <Folded id={row.key} icon={BookOpen} label={t(`Loaded the skill ${event.name}`, `已加载技能 ${event.name}`)}>
          {text}
        </Folded>
      );
    }
    case "checked":
      return (
        <div className="py-2">
          <div className="card space-y-2 p-3">
            <p className="font-medium">{t("The checks did not pass", "检查未通过")}</p>
            <Checks checks={row.event.checks.filter((check) => !check.passed)} />
          </div>
        </div>
      );
    case "receipt":
      return (
        <div className="py-2">
          <Receipt receipt={row.event} />
        </div>
      );
    case "ending": {
      const { event } = row;
      return (
        <div className="space-y-3 py-2">
          {event.outcome === "failed" && <Problem lead={t("The run failed. ", "运行失败。")} text={event.reason} />}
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
  }
});
