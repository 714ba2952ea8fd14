// The lead's transcript, what is going on after it, and the composer.

import { Play, X } from "lucide-react";
import { useDeferredValue, type ReactNode } from "react";

import { api, threadUrl } from "../api/client";
import { useAction } from "../api/queries";
import type { Schema } from "../api/types";
import { Markdown } from "../markdown/Markdown";
import { t } from "../preferences";
import { Button, IconButton, Spinner } from "../ui/controls";
import { Problem } from "../ui/Problem";
import { Loading, Notice } from "../ui/states";
import { ApprovalCard, QuestionCard } from "./Asks";
import { Composer } from "./Composer";
import { LEAD, within } from "./journal";
import { Reasoning } from "./rows";
import { sendMessage, steer, stopRun } from "./sending";
import { useThread, type Situation } from "./state";
import type { Terms } from "./Terms";
import { TodoStrip } from "./Todos";
import { Transcript } from "./Transcript";

export function Conversation({ situation, terms }: { situation: Situation; terms: Terms }): ReactNode {
  const { id } = useThread();
  const { isLoaded, isConnected, status, view, approvals, questions, queue } = situation;
  const isAsked = questions.some(({ from }) => from === LEAD);
  const answers = isAsked ? situation.journal.seq : undefined;
  const stop = async (): Promise<unknown> => {
    const { runs } = await api<Schema["ThreadStanding"]>(`GET ${threadUrl(id)}`);
    const run = runs.find((it) => it.has_begun) ?? runs[0];
    // A run of the command line can only be ended for good from here.
    return run ? stopRun(id, run.run_id) : api(`POST ${threadUrl(id)}/cancel`);
  };
  return (
    <>
      {isLoaded ? (
        <Transcript situation={situation} agent={LEAD}>
          <Present situation={situation} />
        </Transcript>
      ) : (
        <div className="mx-auto w-full max-w-3xl flex-1">
          <Loading />
        </div>
      )}
      <div className="mx-auto flex w-full max-w-3xl flex-col gap-2 px-3 pb-3 md:px-5">
        {!isConnected && (
          <Notice tone="warn">
            {t(
              "The server cannot be reached. Nothing is lost, and this page catches up when it is back.",
              "无法连接到服务器。内容不会丢失，恢复后此页面会自动同步。",
            )}
          </Notice>
        )}
        {queue?.group_chat && (
          <Notice tone="warn">
            {t(
              "This task reports to a group chat, which may learn what you answer or steer here.",
              "此任务会向群聊汇报，你在这里的回答和指示可能被群成员看到。",
            )}
          </Notice>
        )}
        {isLoaded && status !== "done" && <TodoStrip todos={view.lead.todos} />}
        {isLoaded && (
          <Composer
            place={id}
            terms={terms}
            isAnswer={isAsked}
            hasWaitingCall={approvals.length > 0}
            running={status === "running" ? { stop, steer: (text) => steer(id, text) } : undefined}
            send={({ body, files }, onProgress) => sendMessage(id, { body: { ...body, answers }, files }, onProgress)}
          />
        )}
      </div>
    </>
  );
}

/** What is in no event yet. */
function Present({ situation }: { situation: Situation }): ReactNode {
  const { status, view, live, approvals, questions, unseen, queue, draft } = situation;
  const { id } = useThread();
  const deferred = useDeferredValue(draft.text);
  const resume = useAction(() => api(`POST ${threadUrl(id)}/resume`, {}));
  const withdraw = useAction((run: string) => stopRun(id, run));
  const last = view.lead.rows.findLast((row) => row.kind !== "mark");
  const isAtWork = status === "running";
  const isThinking = isAtWork && !draft.text && !(last?.kind === "call" && last.startedAt && !last.finished);
  const canResume =
    (last && ["interrupted", "crashed", "paused", "failed", "blocked"].includes(status)) ||
    (status === "idle" && (last?.kind === "call" || last?.kind === "message"));
  return (
    <div className="flex flex-col gap-3 py-3">
      {draft.reasoning && <Reasoning id="draft" text={draft.reasoning} isLive={!draft.text} />}
      {draft.text && (
        <div aria-busy>
          <Markdown text={deferred} />
        </div>
      )}
      {live.warnings.map((warning) => (
        <Problem key={warning} tone="warn" text={warning.charAt(0).toUpperCase() + warning.slice(1)} />
      ))}
      {approvals.map((approval) => (
        <ApprovalCard key={within(approval.agent, approval.call)} thread={id} approval={approval} />
      ))}
      {!(isAtWork && view.lead.stop) &&
        questions.map((question) => (
          <QuestionCard
            key={question.from}
            thread={id}
            question={question}
            seq={situation.journal.seq}
            hasField={question.from !== LEAD}
          />
        ))}
      {isThinking && !draft.reasoning && (
        <p role="status" className="flex items-center gap-2 text-dim">
          <Spinner />
          {live.status ?? t("Working…", "处理中…")}
        </p>
      )}
      {unseen.map(({ text, run }, index) => (
        <div key={run ?? index} className="flex flex-col items-end gap-1">
          <p className="line-clamp-6 max-w-[85%] rounded-2xl border border-dashed px-4 py-2 text-[15px] wrap-anywhere whitespace-pre-wrap">
            {text}
          </p>
          <p className="flex items-center text-xs text-dim">
            {run ? t("Queued", "排队中") : t("The agent sees this at its next step", "智能体将在下一步看到")}
            {run && <IconButton icon={X} label={t("Withdraw", "撤回")} onClick={() => withdraw.mutate(run)} />}
          </p>
        </div>
      ))}
      {queue?.refused && !isAtWork && (
        <Problem
          lead={
            status === "crashed"
              ? t("The run was stopped. ", "运行已停止。")
              : t("The last message could not be started. ", "上一条消息未能开始运行。")
          }
          text={queue.refused.reason}
        >
          {queue.refused.text && <p className="mt-1 text-dim">{queue.refused.text}</p>}
        </Problem>
      )}
      {canResume && (
        <Button icon={Play} className="self-start" isBusy={resume.isPending} onClick={() => resume.mutate()}>
          {status === "failed" || status === "blocked" ? t("Try again", "重试") : t("Go on", "继续")}
        </Button>
      )}
    </div>
  );
}
