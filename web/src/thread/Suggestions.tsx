// The list that opens above the composer, for a skill after `/` or a mention after `@`.

import type { LucideIcon } from "lucide-react";
import { useId, useState, type ComponentProps, type KeyboardEvent, type ReactNode } from "react";

import { useSkills } from "../api/queries";

const reveal = (item: HTMLElement | null): void => void item?.scrollIntoView({ block: "nearest" });

export interface Suggestion {
  key: string;
  icon?: LucideIcon;
  name: string;
  about: string;
  pick: () => void;
}

interface Suggestions {
  menu: ReactNode;
  fieldProps: ComponentProps<"textarea">;
  /** Returns whether the key was the menu's. */
  onKeyDown: (event: KeyboardEvent) => boolean;
}

export function useSkillSuggestions(text: string, pick: (name: string) => void): Suggestion[] {
  const all = useSkills().data?.skills ?? [];
  const typed = /^\/(\S*)$/.exec(text)?.[1]?.toLowerCase();
  const skills = typed === undefined ? [] : all.filter(({ name, enabled }) => enabled && name.includes(typed));
  return skills.map(({ name, description }) => ({
    key: name,
    name: `/${name}`,
    about: description,
    pick: () => pick(name),
  }));
}

/** Escape closes the list until `text` changes. */
export function useSuggestions(text: string, label: string, offered: Suggestion[]): Suggestions {
  const id = useId();
  const [cursor, setCursor] = useState({ text, key: "" });
  const [dismissed, setDismissed] = useState("");
  const options = text === dismissed ? [] : offered;
  // The cursor stays on its option when more arrive from the server.
  const index =
    cursor.text === text
      ? Math.max(
          0,
          options.findIndex(({ key }) => key === cursor.key),
        )
      : 0;
  const onKeyDown = (event: KeyboardEvent): boolean => {
    const move = (by: number) => (): void => setCursor({ text, key: options.at((index + by) % options.length)!.key });
    const choose = (): void => options[index]!.pick();
    const acts: Record<string, () => void> = {
      ArrowDown: move(1),
      ArrowUp: move(-1),
      Enter: choose,
      Tab: choose,
      Escape: () => setDismissed(text),
    };
    const act = options.length ? acts[event.key] : undefined;
    if (act) event.preventDefault();
    act?.();
    return Boolean(act);
  };
  const menu = options.length > 0 && (
    <ul
      id={id}
      role="listbox"
      tabIndex={0}
      aria-label={label}
      onKeyDown={onKeyDown}
      className="card absolute inset-x-0 bottom-full z-10 mb-2 max-h-56 overflow-y-auto p-1 shadow-lg"
    >
      {options.map(({ key, icon: Icon, name, about, pick }, place) => (
        <li
          key={key}
          ref={place === index ? reveal : undefined}
          id={`${id}-${place}`}
          role="option"
          aria-selected={place === index}
          onClick={pick}
          className="flex cursor-pointer items-center gap-2.5 rounded-lg px-3 py-1.5 hover:bg-side aria-selected:bg-hover pointer-coarse:min-h-11"
        >
          {Icon && <Icon size={15} className="shrink-0 text-dim" />}
          <span className="max-w-[70%] shrink-0 truncate font-medium">{name}</span>
          <span className="truncate text-xs text-dim">{about}</span>
        </li>
      ))}
    </ul>
  );
  return {
    menu,
    onKeyDown,
    fieldProps: menu
      ? { "aria-controls": id, "aria-activedescendant": `${id}-${index}`, "aria-autocomplete": "list" }
      : {},
  };
}
