// A call that waits for approval, and a question that waits for an answer.

import { MessageCircleQuestion, ShieldQuestion, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

import { api, url } from "../api/client";
import { useAction } from "../api/queries";
import type { Approval, Question, Schema } from "../api/types";
import { Markdown } from "../markdown/Markdown";
import { t } from "../preferences";
import { Badge, Button, TextArea } from "../ui/controls";
import { FormDialog, useDialog, valuesOf } from "../ui/overlays";
import { Input } from "./CallCard";
import { parseArguments } from "./calls";
import { allSpelledOut, spelledOut, visibleJson } from "./invisible";
import { LEAD, within } from "./journal";
import { sendMessage, steer } from "./sending";

function Card({
  icon: Icon,
  title,
  agent,
  children,
}: {
  icon: LucideIcon;
  title: string;
  agent?: string;
  children: ReactNode;
}): ReactNode {
  return (
    <div role="group" aria-label={title} className="card flex flex-col gap-3 border-warn/50 p-4">
      <p className="flex items-center gap-2 font-medium wrap-anywhere">
        <Icon size={17} className="shrink-0 text-warn" />
        {title}
        {agent && agent !== LEAD && (
          <Badge>
            {t("Sub-agent", "子智能体")} {agent}
          </Badge>
        )}
      </p>
      {children}
    </div>
  );
}

export function ApprovalCard({ thread, approval }: { thread: string; approval: Approval }): ReactNode {
  const { agent, call, asks } = approval;
  const tool = spelledOut(approval.tool);
  const given = parseArguments(approval.arguments);
  // A command with invisible characters is edited as JSON, which can show them.
  const isCommand = tool === "bash" && spelledOut(String(given.command)) === given.command;
  const [dialog, open] = useDialog();
  const send = (answer: Schema["Answer"]): Promise<unknown> =>
    api(`POST ${url`/api/v1/approvals/${thread}.${within(agent, call)}`}`, answer);
  const answer = useAction(send);
  const edit = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Change the call", "修改调用")}
      verb={t("Allow once", "允许一次")}
      onClose={onClose}
      submit={async (value) =>
        send({
          answer: "edited",
          arguments: isCommand ? { ...given, command: value("text") } : JSON.parse(value("text")),
        })
      }
    >
      <TextArea
        name="text"
        isCode
        rows={8}
        required
        label={isCommand ? t("Command", "命令") : t("Arguments, as JSON", "参数（JSON）")}
        defaultValue={isCommand ? String(given.command) : visibleJson(given)}
      />
    </FormDialog>
  );
  const deny = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Deny the call", "拒绝调用")}
      verb={t("Deny", "拒绝")}
      isDangerous
      onClose={onClose}
      submit={(value) => send({ answer: "denied", reason: value("reason") })}
    >
      <TextArea
        name="reason"
        label={t("What should the agent know?", "要告诉智能体什么？")}
        hint={t("Optional.", "可选。")}
      />
    </FormDialog>
  );
  return (
    <Card icon={ShieldQuestion} title={t(`Allow this use of ${tool}?`, `允许这次 ${tool} 调用吗？`)} agent={agent}>
      <div className="divide-y overflow-hidden rounded-lg border bg-side empty:hidden">
        <Input tool={tool} given={allSpelledOut(given)} isWhole />
      </div>
      <ul className="text-xs wrap-anywhere text-dim">
        {asks.map(({ rule }, index) => (
          <li key={index}>
            {t("Rule: ", "规则：")}
            <code className="ml-0.5">{spelledOut(rule)}</code>
          </li>
        ))}
      </ul>
      <fieldset disabled={answer.isPending} className="flex flex-wrap gap-2">
        <Button kind="primary" onClick={() => answer.mutate({ answer: "once" })}>
          {t("Allow once", "允许一次")}
        </Button>
        <Button onClick={() => answer.mutate({ answer: "for_thread" })}>
          {t("Allow in this thread", "本会话内都允许")}
        </Button>
        <Button onClick={() => open(edit)}>{t("Change…", "修改…")}</Button>
        <Button onClick={() => open(deny)}>{t("Deny…", "拒绝…")}</Button>
      </fieldset>
      {dialog}
    </Card>
  );
}

/** Without `hasField`, the composer takes an answer in the user's own words. */
export function QuestionCard({
  thread,
  question,
  seq,
  hasField,
}: {
  thread: string;
  question: Question;
  /** The thread's newest event when the question was read. The server refuses a second answer by it. */
  seq: number;
  hasField: boolean;
}): ReactNode {
  const { from = LEAD, context, options = [] } = question;
  const answer = useAction((text: string) =>
    from === LEAD ? sendMessage(thread, { body: { text, answers: seq }, files: [] }) : steer(thread, text, from),
  );
  return (
    <Card icon={MessageCircleQuestion} title={t("A question for you", "有个问题需要你回答")} agent={from}>
      {context && <Markdown text={context} />}
      <Markdown text={question.question} />
      <fieldset disabled={answer.isPending} className="flex min-w-0 flex-wrap gap-2 empty:hidden">
        {options.map((option) => (
          <Button key={option} className="max-w-full py-1 text-left" onClick={() => answer.mutate(option)}>
            {option}
          </Button>
        ))}
        {hasField && (
          <form
            className="flex w-full gap-2"
            onSubmit={(event) => {
              event.preventDefault();
              answer.mutate(valuesOf(event.currentTarget)("answer"));
            }}
          >
            <input
              name="answer"
              required
              autoComplete="off"
              aria-label={t("Your answer", "你的回答")}
              placeholder={t("Your answer", "你的回答")}
              className="field"
            />
            <Button type="submit" kind="primary">
              {t("Answer", "回答")}
            </Button>
          </form>
        )}
      </fieldset>
    </Card>
  );
}
