// Sorting the pieces of a changed passage into sections, lines, table cells and runs of formatted text.

import type { Schema } from "../api/types";
import type { Mark } from "./Marks";
import { CELL_BREAK, interpret, isTableRow, type Shown } from "./markup";

type Piece = Schema["Piece"];
export type Change = Piece["change"];
type Side = "removed" | "added";

/** The pieces of one line, with those of its old and of its new form among each other. */
export type Line = Piece[];

export interface Section {
  /** It is empty above the first heading. */
  heading: Line;
  lines: Line[];
}

export interface Run {
  text: string;
  change: Change;
  marks: Mark[];
}

const SIDES: Side[] = ["removed", "added"];
/** The rule under a table's header, and the notes that explain the Markdown to a model. */
export const FOR_THE_MODEL =
  /^(\|---)+\|$|^\[(The document has tracked changes\. |Here (a value in|a number in|\[=↑\]))/;

/** The old text is the one with the removed pieces, and the new text the one with the added pieces. */
function textOf(pieces: Piece[], side: Side): string {
  return pieces.map(({ change, text }) => (change === "same" || change === side ? text : "")).join("");
}

const newestText = (line: Line): string => textOf(line, "added") || textOf(line, "removed");
const isChanged = (line: Line): boolean => line.some(({ change }) => change !== "same");
const isHeading = (line: Line): boolean => /^(#{1,6} |\[Page \d)/.test(newestText(line));
export const isRow = (line: Line): boolean => isTableRow(newestText(line));

/** Splits at the line ends of those pieces that `counts` accepts. */
function split(pieces: Piece[], counts: (piece: Piece) => boolean): Line[] {
  const lines: Line[] = [[]];
  for (const piece of pieces)
    (counts(piece) ? piece.text.split("\n") : [piece.text]).forEach((text, index) => {
      if (index > 0) lines.push([]);
      if (text) lines.at(-1)!.push({ change: piece.change, text });
    });
  return lines.filter((line) => line.length);
}

/** Words may have been matched across lines, as between two rows of a table. Such lines are then given whole. */
function untangle(block: Piece[]): Line[] {
  const lines = split(block, () => true);
  const whole = (side: Side): string[] => textOf(block, side).split("\n").filter(Boolean);
  const isIntact = (side: Side): boolean =>
    lines.flatMap((line) => textOf(line, side) || []).join("\n") === whole(side).join("\n");
  return SIDES.every(isIntact) ? lines : SIDES.flatMap((change) => whole(change).map((text) => [{ change, text }]));
}

/** A passage may reach over several headings. Those under which nothing has changed are left out. */
export function sectionsOf({ heading, pieces }: Schema["Passage"]): Section[] {
  const text = heading.startsWith("Page ") ? `[${heading}]` : `# ${heading}`;
  const sections: Section[] = [{ heading: heading ? [{ change: "same", text }] : [], lines: [] }];
  for (const line of split(pieces, ({ change }) => change === "same").flatMap(untangle)) {
    if (isHeading(line)) sections.push({ heading: line, lines: [] });
    else if (!FOR_THE_MODEL.test(newestText(line))) sections.at(-1)!.lines.push(line);
  }
  return sections.filter((section) => [section.heading, ...section.lines].some(isChanged));
}

/** Whether the line as a whole was removed or added. */
export function changeOf(line: Line): Change {
  return SIDES.find((side) => line.every(({ change }) => change === side)) ?? "same";
}

/** The runs of each cell. A line that is no table's row has one cell. */
export function cellsOf(line: Line): Run[][] {
  const cells: Run[][] = [[]];
  const isAlike = (one: { marks: Mark[] }, other: Shown): boolean => one.marks.join() === other.marks.join();
  const add = (shown: Shown, change: Change): void => {
    const last = cells.at(-1)!.at(-1);
    if (shown.text === CELL_BREAK) cells.push([]);
    else if (last?.change === change && isAlike(last, shown) && !shown.marks.includes("note")) last.text += shown.text;
    else if (shown.text) cells.at(-1)!.push({ ...shown, change });
  };
  // Each side is interpreted by itself, since a piece may end in the middle of a mark.
  const [before, after] = [interpret(textOf(line, "removed")), interpret(textOf(line, "added"))];
  let [oldStart, newStart] = [0, 0];
  for (const { change, text } of line) {
    const old = change === "added" ? [] : before.slice(oldStart, (oldStart += text.length));
    const now = change === "removed" ? [] : after.slice(newStart, (newStart += text.length));
    const isKept = (index: number): boolean =>
      change === "same" && old[index]!.text === now[index]!.text && isAlike(old[index]!, now[index]!);
    // Characters that only changed their formatting are shown as removed and added, a stretch at a time.
    for (let start = 0, end = 0; start < text.length; start = end) {
      while (end < text.length && isKept(end) === isKept(start)) end++;
      if (!isKept(start)) old.slice(start, end).forEach((shown) => add(shown, "removed"));
      now.slice(start, end).forEach((shown) => add(shown, isKept(start) ? "same" : "added"));
    }
  }
  return isRow(line) ? cells.slice(1, -1) : [cells.flat()];
}
