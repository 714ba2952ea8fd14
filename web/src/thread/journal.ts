// A thread's events, folded into what its page shows. A row that changes is replaced, so React can skip the others.

import type { Choice, Cost, Entry, EventOf, Schema, Tally, Todo } from "../api/types";

export const LEAD = "lead";

export type Mark = "crashed" | "resumed" | "compacted" | "rewound" | "forked" | "stopped" | "cancelled";

export interface Call {
  kind: "call";
  key: string;
  /** `12.1`, or for a sub-agent's `a3.12.1`. */
  id: string;
  step: string;
  tool: string;
  arguments: string;
  startedAt?: string;
  finished?: EventOf<"call_finished">;
  isDenied?: boolean;
  /** The tasks that it gave, as keys of `View.tasks`. */
  tasks?: string[];
}

export type Row =
  | Call
  | { kind: "message"; key: string; event: EventOf<"user_message">; contract?: Schema["Contract"] }
  | { kind: "reply"; key: string; step: string; text: string; reasoning: string; isAnswer: boolean }
  | { kind: "mark"; key: string; mark: Mark; detail: string }
  | { kind: "aside"; key: string; event: EventOf<"recalled" | "skill_invoked"> }
  | { kind: "checked"; key: string; event: EventOf<"checked"> }
  | { kind: "receipt"; key: string; event: EventOf<"receipt"> }
  | { kind: "ending"; key: string; event: EventOf<"run_stopped"> };

export interface Agent {
  rows: Row[];
  todos: Todo[];
  /** None while it works. */
  stop?: EventOf<"run_stopped">;
  task?: Task;
}

export interface Task {
  giver: string;
  assignment: Schema["Assignment"];
  agents: string[];
  result?: EventOf<"task_ended">;
}

/** An entry of the timeline. It also has those that a rewind went back over. */
export type Moment = { seq: number; at: string } & (
  | { kind: "step"; step: string; agent: string; text: string; calls: Schema["ToolCall"][]; changes: number }
  | { kind: "message"; text: string }
  | { kind: "mark"; mark: Mark; detail: string }
);

const agentOf = (entry: Entry): string => entry.agent ?? LEAD;

/** The name of an agent's step or call in its thread. */
export function within(agent: string | undefined, id: string | number): string {
  return !agent || agent === LEAD ? String(id) : `${agent}.${id}`;
}

/** The events that lead to the last one. */
export function lineage(entries: Entry[]): Entry[] {
  let newest = Infinity;
  const kept: Entry[] = [];
  for (const entry of entries.toReversed()) {
    if (entry.seq > newest) continue;
    kept.push(entry);
    if (entry.type === "rewound") newest = entry.to_seq;
  }
  return kept.reverse();
}

function markOf(entry: Entry, stop: Agent["stop"]): { mark: Mark; detail: string } | undefined {
  const mark = (name: Mark, detail = ""): { mark: Mark; detail: string } => ({ mark: name, detail });
  switch (entry.type) {
    case "run_stopped":
      if (entry.outcome === "interrupted") return mark("stopped");
      return entry.outcome === "crashed" || entry.outcome === "cancelled" ? mark(entry.outcome) : undefined;
    case "run_resumed":
      return stop?.outcome === "asked" || stop?.outcome === "needs_approval" ? undefined : mark("resumed");
    case "compacted":
      return mark("compacted");
    case "rewound":
      return mark("rewound", within(entry.of, entry.to_step));
    case "forked":
      return mark("forked", entry.from);
  }
}

export function addCosts(total: Cost[], more: Cost[]): Cost[] {
  const sums = new Map<string, number>();
  for (const { currency, amount } of [...total, ...more]) sums.set(currency, (sums.get(currency) ?? 0) + amount);
  return [...sums].map(([currency, amount]) => ({ currency, amount }));
}

export const tokensOf = ({ usage }: Pick<Tally, "usage">): number =>
  (usage?.input_tokens ?? 0) + (usage?.output_tokens ?? 0);

/** The thread as it stands. */
export class View {
  readonly agents = new Map<string, Agent>();
  readonly lead = this.agent(LEAD);
  readonly tasks = new Map<string, Task>();
  /** The events that it rests on. */
  readonly seqs = new Set<number>();
  /** Calls whose approval has been answered. */
  readonly answered = new Set<string>();
  /** The event that last changed each file, and under "" any file. */
  readonly changed = new Map<string, number>();
  /** Those of the lead's newest run. */
  terms: { choice?: Choice; no_memory?: boolean } = {};
  /** What the lead's last request and reply took of its window. */
  context?: { model: string; tokens: number };
  private readonly places = new Map<string, number>();

  agent(id: string): Agent {
    if (!this.agents.has(id)) this.agents.set(id, { rows: [], todos: [] });
    return this.agents.get(id)!;
  }

  call(agent: string, id: string): Call | undefined {
    const row = this.agent(agent).rows[this.places.get(within(agent, id)) ?? -1];
    return row?.kind === "call" ? row : undefined;
  }

  private amend(agent: string, id: string, more: Partial<Call>): void {
    const call = this.call(agent, id);
    if (call) this.agent(agent).rows[this.places.get(call.id)!] = { ...call, ...more };
  }

  apply(event: Entry): void {
    const [id, key] = [agentOf(event), String(event.seq)];
    const agent = this.agent(id);
    const mark = markOf(event, agent.stop);
    if (mark) agent.rows.push({ kind: "mark", key, ...mark });
    this.seqs.add(event.seq);
    if ((event.type === "call_finished" || event.type === "files_changed") && event.changes) {
      for (const path of ["", ...event.changes.map((change) => change.path)]) this.changed.set(path, event.seq);
    }
    switch (event.type) {
      case "run_started":
      case "run_resumed":
        if (id === LEAD && event.type === "run_started") this.terms = { ...this.terms, no_memory: !event.memory };
        agent.stop = undefined;
        break;
      case "run_stopped":
        agent.stop = event;
        if (["failed", "blocked", "over_budget"].includes(event.outcome))
          agent.rows.push({ kind: "ending", key, event });
        break;
      case "prompt_set":
        if (id === LEAD) this.terms = { ...this.terms, choice: event.choice };
        break;
      case "user_message":
        agent.rows.push({ kind: "message", key, event });
        break;
      case "contract_set": {
        const place = agent.rows.findLastIndex((row) => row.kind === "message");
        const row = agent.rows[place];
        if (row?.kind === "message") agent.rows[place] = { ...row, contract: event };
        break;
      }
      case "model_replied":
        this.reply(id, event);
        break;
      case "call_started":
        this.amend(id, event.call, {
          startedAt: event.at,
          isDenied: event.decisions?.some((it) => it.verdict === "deny"),
        });
        break;
      case "approval_answered":
        this.answered.add(within(id, event.call));
        if (event.answer === "edited") this.amend(id, event.call, { arguments: JSON.stringify(event.arguments) });
        break;
      case "call_finished":
        this.amend(id, event.call, { finished: event });
        if (event.effect && "todos" in event.effect) agent.todos = event.effect.todos;
        break;
      case "tasks_assigned":
        for (const assignment of event.tasks)
          this.tasks.set(taskKey(id, assignment.id), { giver: id, assignment, agents: [] });
        if (event.call) this.amend(id, event.call, { tasks: event.tasks.map((task) => taskKey(id, task.id)) });
        break;
      case "agent_started":
        agent.task = this.tasks.get(taskKey(event.parent, event.task));
        agent.task?.agents.push(id);
        break;
      case "task_messaged":
      case "task_ended": {
        const task = this.tasks.get(taskKey(id, event.task));
        if (task) task.result = event.type === "task_ended" ? event : undefined;
        break;
      }
      case "recalled":
      case "skill_invoked":
        agent.rows.push({ kind: "aside", key, event });
        break;
      case "checked":
        if (event.checks.some((check) => !check.passed)) agent.rows.push({ kind: "checked", key, event });
        break;
      case "receipt":
        agent.rows.push({ kind: "receipt", key, event });
        break;
    }
  }

  private reply(id: string, event: EventOf<"model_replied">): void {
    const { text = "", reasoning = "", calls = [] } = event;
    const [{ rows }, step] = [this.agent(id), within(id, event.step)];
    if (text.trim() || reasoning.trim())
      rows.push({ kind: "reply", key: String(event.seq), step, text, reasoning, isAnswer: !calls.length });
    calls.forEach(({ name = "", arguments: given = "" }, index) => {
      const call = `${step}.${index + 1}`;
      this.places.set(call, rows.length);
      rows.push({ kind: "call", key: call, id: call, step, tool: name, arguments: given });
    });
    if (id === LEAD) this.context = { model: event.model ?? "", tokens: tokensOf(event) };
  }
}

export function taskKey(giver: string, id = ""): string {
  return `${giver}/${id}`;
}

export class Journal {
  readonly entries: Entry[] = [];
  readonly moments: Moment[] = [];
  view = new View();
  /** Rewound work was paid for too. What a fork copied was not. */
  spent = { input: 0, output: 0, cached: 0, costs: [] as Cost[] };
  /** The newest rewind. */
  rewoundAt = 0;
  private readonly steps = new Map<string, Moment & { kind: "step" }>();

  get seq(): number {
    return this.entries.at(-1)?.seq ?? 0;
  }

  /** Returns false for an event that it has. */
  add(entry: Entry): boolean {
    if (entry.seq <= this.seq) return false;
    this.entries.push(entry);
    this.note(entry);
    if (entry.type === "rewound") {
      [this.view, this.rewoundAt] = [new View(), entry.seq];
      lineage(this.entries).forEach((kept) => this.view.apply(kept));
    } else {
      this.view.apply(entry);
    }
    return true;
  }

  private note(entry: Entry): void {
    const [{ seq, at }, agent] = [entry, agentOf(entry)];
    const mark = agent === LEAD && markOf(entry, this.view.lead.stop);
    if (mark) this.moments.push({ kind: "mark", seq, at, ...mark });
    if (entry.type === "forked") this.spent = { input: 0, output: 0, cached: 0, costs: [] };
    if (entry.type === "user_message" && agent === LEAD)
      this.moments.push({ kind: "message", seq, at, text: entry.text });
    if (entry.type === "model_replied" || entry.type === "model_used") {
      this.spent.input += entry.usage?.input_tokens ?? 0;
      this.spent.output += entry.usage?.output_tokens ?? 0;
      this.spent.cached += entry.usage?.cached_tokens ?? 0;
      if (entry.cost) this.spent.costs = addCosts(this.spent.costs, [entry.cost]);
    }
    if (entry.type === "model_replied") {
      const { text = "", calls = [] } = entry;
      const moment = {
        kind: "step" as const,
        seq,
        at,
        agent,
        step: within(agent, entry.step),
        text,
        calls,
        changes: 0,
      };
      this.moments.push(moment);
      this.steps.set(moment.step, moment);
    }
    if (entry.type === "approval_answered" && entry.answer === "edited") {
      const [step = 0, position = 0] = entry.call.split(".").map(Number);
      const [moment, given] = [this.steps.get(within(agent, step)), JSON.stringify(entry.arguments)];
      if (moment) moment.calls = moment.calls.map((it, at) => (at + 1 === position ? { ...it, arguments: given } : it));
    }
    if (entry.type === "call_finished") {
      const moment = this.steps.get(within(agent, parseInt(entry.call)));
      if (moment) moment.changes += entry.changes?.length ?? 0;
    }
  }
}
