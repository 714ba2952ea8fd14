// A call or a host that waits for approval, and a question that waits for an answer.

import { Globe, MessageCircleQuestion, ShieldQuestion, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";

import { api, url } from "../api/client";
import { useAction } from "../api/queries";
import type { Approval, Question, Schema } from "../api/types";
import { Markdown } from "../markdown/Markdown";
import { t } from "../preferences";
import { Badge, Button, TextArea, buttonStyle } from "../ui/controls";
import { FormDialog, useDialog, valuesOf } from "../ui/overlays";
import { Input } from "./CallCard";
import { parseArguments } from "./calls";
import { allSpelledOut, spelledOut, visibleJson } from "./invisible";
import { answerQuestion } from "./sending";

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
        {agent && (
          <Badge>
            {t("Sub-agent", "子智能体")} {agent}
          </Badge>
        )}
      </p>
      {children}
    </div>
  );
}

/** A command wants to reach a host. The server numbers such approvals in step 0, and they do not stop the run. */
export const isOfHost = ({ tool, call }: Approval): boolean => tool === "network" && call.startsWith("0.");

export function ApprovalCard({ approval }: { approval: Approval }): ReactNode {
  const { id, agent, asks } = approval;
  const tool = spelledOut(approval.tool);
  const given = parseArguments(approval.arguments);
  // A command with invisible characters is edited as JSON, which can show them.
  const isCommand = tool === "bash" && spelledOut(String(given.command)) === given.command;
  const host = isOfHost(approval) && spelledOut(String(given.host));
  const isInstructions = tool === "project_instructions";
  const [dialog, open] = useDialog();
  const send = (answer: Schema["Answer"]): Promise<unknown> => api(`POST ${url`/api/v1/approvals/${id}`}`, answer);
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
  const title = host
    ? t(`Allow a connection to ${host}?`, `允许连接 ${host} 吗？`)
    : isInstructions
      ? t("Change the project's instructions?", "修改项目指令吗？")
      : t(`Allow this use of ${tool}?`, `允许这次 ${tool} 调用吗？`);
  return (
    <Card icon={ShieldQuestion} title={title} agent={agent}>
      {host ? (
        <p>
          {t(
            "A command wants to reach this host. If it has given up by the time you allow it, the agent is told to try again.",
            "有命令想要访问此主机。如果你允许时该命令已放弃，智能体会收到重试的提示。",
          )}
        </p>
      ) : (
        <div className="divide-y overflow-hidden rounded-lg border bg-side empty:hidden">
          <Input tool={tool} given={allSpelledOut(given)} isWhole />
        </div>
      )}
      {isInstructions && (
        <p>
          {t(
            "Every later run in the project follows them, for all its members.",
            "此后项目中所有成员的每次运行都会遵循这些指令。",
          )}
        </p>
      )}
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
        {host ? (
          <Button onClick={() => answer.mutate({ answer: "denied", reason: "" })}>{t("Deny", "拒绝")}</Button>
        ) : (
          <>
            <Button onClick={() => open(edit)}>{t("Change…", "修改…")}</Button>
            <Button onClick={() => open(deny)}>{t("Deny…", "拒绝…")}</Button>
          </>
        )}
      </fieldset>
      {dialog}
    </Card>
  );
}

/** Without `hasField`, the composer takes an answer in the user's own words. */
export function QuestionCard({ question, hasField }: { question: Question; hasField: boolean }): ReactNode {
  const { thread, from, context, options = [], needs_browser: needsBrowser } = question;
  const answer = useAction((text: string) => answerQuestion(question, text));
  const [icon, title] = needsBrowser
    ? [Globe, t("The agent needs you in the browser", "智能体需要你操作浏览器")]
    : [MessageCircleQuestion, t("A question for you", "有个问题需要你回答")];
  return (
    <Card icon={icon} title={title} agent={from}>
      {context && <Markdown text={context} />}
      <Markdown text={question.question} />
      <fieldset disabled={answer.isPending} className="flex min-w-0 flex-wrap gap-2 empty:hidden">
        {needsBrowser && (
          <Link href={url`/app/threads/${thread}?panel=live&live=browser`} className={buttonStyle("primary")}>
            {t("Open the browser", "打开浏览器")}
          </Link>
        )}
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
