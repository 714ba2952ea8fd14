// The todos, the graph of tasks, and a sub-agent's own transcript.

import { ArrowLeft, ArrowUp, Workflow } from "lucide-react";
import { useState, type ReactNode } from "react";

import { useAction } from "../api/queries";
import { count } from "../format";
import { t } from "../preferences";
import { UnseenMessage } from "../thread/Conversation";
import { useFollowed } from "../thread/follow";
import { sendOnce } from "../thread/sending";
import { taskStanding, useThread, type Situation } from "../thread/state";
import { Todos } from "../thread/Todos";
import { Transcript } from "../thread/Transcript";
import { Button, IconButton } from "../ui/controls";
import { valuesOf } from "../ui/overlays";
import { Empty, Notice } from "../ui/states";
import { StatusBadge, StatusIcon, statusName } from "../ui/status";
import { layOut } from "./layout";

const [NODE_WIDTH, NODE_HEIGHT, GAP, PITCH] = [176, 60, 12, 96];
/** A row that is wrapped looks like two stages, so it is narrowed first, and then scrolled. */
const [NARROWEST, LONGEST_ROW] = [118, 8];

export function Plan({ situation }: { situation: Situation }): ReactNode {
  const { tasks } = situation;
  const { todos } = situation.details;
  if (!todos.length && !tasks.length) {
    return (
      <Empty icon={Workflow} title={t("No plan", "暂无计划")}>
        {t(
          "The agent's todos, and the tasks that it gives to sub-agents, appear here.",
          "智能体的待办事项，以及它分派给子智能体的任务，会显示在这里。",
        )}
      </Empty>
    );
  }
  return (
    <div className="space-y-6 p-4">
      {todos.length > 0 && (
        <section className="space-y-3">
          <h2 className="font-semibold">{t("Todos", "待办")}</h2>
          <Todos todos={todos} />
        </section>
      )}
      {tasks.length > 0 && (
        <section className="space-y-3">
          <h2 className="font-semibold">{t("Tasks", "子任务")}</h2>
          <Graph situation={situation} />
        </section>
      )}
    </div>
  );
}

function Graph({ situation }: { situation: Situation }): ReactNode {
  const { show } = useThread();
  const [room, setRoom] = useState(480);
  const [measure] = useState(() => (element: HTMLElement) => {
    const observer = new ResizeObserver(() => setRoom(element.clientWidth));
    observer.observe(element);
    return () => observer.disconnect();
  });
  const rows = layOut(situation.tasks, LONGEST_ROW);
  const width = rows.reduce((widest, row) => Math.max(widest, row.length * NARROWEST), room);
  const placed = new Map(
    rows.flatMap((row, y) =>
      row.map((node, x) => {
        const own = Math.min(NODE_WIDTH + GAP, width / row.length);
        return [
          node.key,
          { ...node, x: width / 2 + (x - (row.length - 1) / 2) * own, y: y * PITCH, width: own - GAP },
        ] as const;
      }),
    ),
  );
  return (
    <div
      ref={(element: HTMLDivElement) => measure(element)}
      className="relative overflow-x-auto"
      style={{ height: (rows.length - 1) * PITCH + NODE_HEIGHT + 20 }}
    >
      <svg aria-hidden width={width} className="absolute h-full fill-none stroke-[1.5]">
        {[...placed.values()].flatMap(({ key, above, x, y }) =>
          above.map((other) => {
            const from = placed.get(other);
            if (!from) return null;
            const top = from.y + NODE_HEIGHT;
            return (
              <path
                key={`${other} ${key}`}
                d={`M${from.x},${top} C${from.x},${top + 22} ${x},${y - 26} ${x},${y - 4} m-4,-3 l4,6 l4,-6`}
                className={from.task.result?.status === "completed" ? "stroke-good" : "stroke-dim/60"}
              />
            );
          }),
        )}
      </svg>
      <ul aria-label={t("Tasks", "子任务")}>
        {[...placed.values()].map(({ key, task, x, y, width: own }) => {
          const { id, description, subagent_type: type, after, prompt } = task;
          const status = taskStanding(task, situation);
          const agent = task.result?.by ?? task.agents.at(-1);
          return (
            <li key={key} className="absolute" style={{ left: x - own / 2, top: y, width: own, height: NODE_HEIGHT }}>
              <button
                disabled={!agent}
                title={agent ? description : task.result?.summary || prompt}
                onClick={() => show({ panel: "plan", agent })}
                className={`card size-full px-2.5 text-left enabled:hover:bg-side ${status === "running" ? "border-info" : status === "pending" ? "border-dashed" : ""}`}
              >
                <span className="flex items-center gap-1.5 font-medium">
                  <StatusIcon status={status} />
                  <span className="truncate">{description || id}</span>
                </span>
                <span className="block truncate text-xs text-dim">
                  {statusName(status)} · {task.result?.steps ? count(task.result.steps, "step", "步") : type}
                </span>
                {after && <span className="sr-only">{t("After: ", "依赖：") + after.join(", ")}</span>}
              </button>
            </li>
          );
        })}
      </ul>
    </div>
  );
}

export function SubAgent({ id, situation }: { id: string; situation: Situation }): ReactNode {
  const { id: thread, show } = useThread();
  const task = situation.tasks.find(({ agents }) => agents.includes(id));
  const followed = useFollowed(thread, id);
  const send = useAction((form: HTMLFormElement) =>
    sendOnce(thread, "steer", { text: valuesOf(form)("text"), agent: id }).then(() => form.reset()),
  );
  const back = (
    <IconButton icon={ArrowLeft} label={t("The whole plan", "完整计划")} onClick={() => show({ panel: "plan" })} />
  );
  if (!task && followed.isLoaded && !followed.items.length) return <Plan situation={situation} />;
  // The agent of a batch's item has a transcript, but no task in the plan.
  if (!task)
    return (
      <>
        <div className="flex h-11 shrink-0 items-center gap-2 border-b pr-3 pl-2">
          {back}
          <h2 className="truncate font-medium">{t(`Sub-agent ${id}`, `子智能体 ${id}`)}</h2>
        </div>
        <Transcript situation={situation} followed={followed} agent={id}>
          <div className="py-3" />
        </Transcript>
      </>
    );
  const { agents, result } = task;
  const status = taskStanding(task, situation);
  const { mail, seq } = situation.details;
  // The transcript may be ahead of the details.
  const hasArrived = (text: string): boolean =>
    followed.items.some((item) => item.seq > seq && item.kind === "message" && item.text === text);
  const unseen = mail.flatMap((it) => ("text" in it && it.agent === id && !hasArrived(it.text) ? [it.text] : []));
  return (
    <>
      <div className="flex h-11 shrink-0 items-center gap-2 border-b pr-3 pl-2">
        {back}
        <h2 className="truncate font-medium">{task.description || task.id}</h2>
        <p className="mr-auto shrink-0 text-xs text-dim">{task.subagent_type}</p>
        {agents.length > 1 && (
          <select
            aria-label={t("Attempt", "尝试")}
            value={id}
            onChange={(event) => show({ panel: "plan", agent: event.target.value })}
            className="field w-auto! py-1!"
          >
            {agents.map((agent) => (
              <option key={agent}>{agent}</option>
            ))}
          </select>
        )}
        <StatusBadge status={status} />
      </div>
      <Transcript situation={situation} followed={followed} agent={id}>
        <div className="space-y-3 py-3">
          {unseen.map((text, index) => (
            <UnseenMessage key={index} text={text}>
              {result
                ? t("The sub-agent ended before it saw this", "子智能体在看到这条指示之前已结束")
                : t("The sub-agent sees this at its next step", "子智能体将在下一步看到")}
            </UnseenMessage>
          ))}
          {result && result.status !== "completed" && <Notice tone="warn">{result.summary}</Notice>}
          {result?.decision && <Notice>{result.decision}</Notice>}
        </div>
      </Transcript>
      {!result && (
        <form
          className="flex gap-2 border-t p-3"
          onSubmit={(event) => {
            event.preventDefault();
            send.mutate(event.currentTarget);
          }}
        >
          <input
            name="text"
            required
            autoComplete="off"
            aria-label={t("Steer this sub-agent", "给这个子智能体补充指示")}
            placeholder={t("Steer this sub-agent", "给这个子智能体补充指示")}
            className="field"
          />
          <Button
            type="submit"
            kind="primary"
            icon={ArrowUp}
            isBusy={send.isPending}
            aria-label={t("Steer", "发送指示")}
          />
        </form>
      )}
    </>
  );
}
