import { Circle, CircleCheck, CircleDot, ListTodo } from "lucide-react";
import type { ReactNode } from "react";

import type { Todo } from "../api/types";
import { t } from "../preferences";
import { Chevron, useOpened } from "./rows";

const LOOKS = {
  pending: [Circle, "text-dim", t("To do", "待办")],
  in_progress: [CircleDot, "text-info", t("In progress", "进行中")],
  completed: [CircleCheck, "text-good", t("Done", "已完成")],
} as const;

export function Todos({ todos }: { todos: Todo[] }): ReactNode {
  return (
    <ul className="space-y-1.5">
      {todos.map(({ content, status }, index) => {
        const [Icon, colour, name] = LOOKS[status];
        return (
          <li key={index} className={`flex gap-2 wrap-anywhere ${status === "completed" ? "text-dim" : ""}`}>
            <Icon size={15} role="img" aria-label={name} className={`mt-0.5 shrink-0 ${colour}`} />
            {content}
          </li>
        );
      })}
    </ul>
  );
}

/** One line above the composer, while any are open. */
export function TodoStrip({ todos }: { todos: Todo[] }): ReactNode {
  const [isOpen, toggle] = useOpened("todos");
  const open = todos.filter(({ status }) => status !== "completed");
  const current = open.find(({ status }) => status === "in_progress") ?? open[0];
  return (
    current && (
      <div className="rounded-xl border bg-side">
        <button
          aria-expanded={isOpen}
          onClick={toggle}
          className="flex h-9 pointer-coarse:h-11 w-full items-center gap-2 rounded-xl px-3 text-left"
        >
          <ListTodo size={15} className="shrink-0 text-dim" />
          <span className="text-dim tabular-nums">
            {todos.length - open.length}/{todos.length}
          </span>
          <span className="flex-1 truncate">{current.content}</span>
          <Chevron isOpen={isOpen} />
        </button>
        {isOpen && (
          <div tabIndex={0} className="max-h-52 overflow-y-auto border-t p-3">
            <Todos todos={todos} />
          </div>
        )}
      </div>
    )
  );
}
