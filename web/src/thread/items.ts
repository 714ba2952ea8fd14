// Keeping a list of the server's transcript items, and choosing which of them get a row.

import type { Item, ThreadEvent } from "../api/types";

export const LEAD = "lead";
/** The custom event that lists the threads that a message has mentioned. */
export const MENTIONS = "threads_mentioned";
/** The custom event that says that the agent has served an app. */
export const APP_SERVED = "app_served";

/** The name of an agent's step or call in its thread, such as `12.1` or a sub-agent's `a3.12.1`. */
export function within(agent: string | undefined, id: string | number): string {
  return !agent || agent === LEAD ? String(id) : `${agent}.${id}`;
}

/** An item replaces the one with its id. The others stay the same objects, so React can skip their rows. */
export function withItem(items: Item[], item: Item): Item[] {
  const index = items.findLastIndex(({ id }) => id === item.id);
  return index < 0 ? [...items, item] : items.with(index, item);
}

/** Leaves out the events that have nothing to show. */
export function visible<T extends { kind: string; event?: ThreadEvent }>(items: T[]): T[] {
  let wasWaiting = false;
  return items.filter(({ event }) => {
    switch (event?.type) {
      case "run_stopped":
        wasWaiting = ["asked", "needs_approval", "sleeping"].includes(event.outcome);
        return !wasWaiting && event.outcome !== "done" && event.outcome !== "suspended";
      case "run_resumed":
        // A run that goes on after an answer or a wait has not been interrupted.
        return !wasWaiting;
      case "images_withheld":
        return true;
      case "custom":
        return [MENTIONS, APP_SERVED].includes(event.name);
      case "checked":
        return event.checks.some((check) => !check.passed);
      default:
        return (
          !event || ["compacted", "rewound", "forked", "recalled", "skill_invoked", "receipt"].includes(event.type)
        );
    }
  });
}
