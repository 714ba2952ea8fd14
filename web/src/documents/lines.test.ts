import { expect, test } from "vitest";

import { cellsOf, sectionsOf } from "./lines";

const CHANGES = { " ": "same", "-": "removed", "+": "added" } as const;

/** Each piece begins with the sign of its change. The result has the cells of each line, with the changes in braces. */
function shown(...signed: string[]): string[][] {
  const pieces = signed.map((it) => ({ change: CHANGES[it[0] as keyof typeof CHANGES], text: it.slice(1) }));
  const lines = sectionsOf({ heading: "", pieces }).flatMap((section) => [section.heading, ...section.lines]);
  return lines
    .filter((line) => line.length)
    .map((line) =>
      cellsOf(line).map((runs) =>
        runs
          .map(({ text, change, marks }) => {
            const marked = marks.length ? `${marks}(${text})` : text;
            return change === "same" ? marked : `{${change === "added" ? "+" : "-"}${marked}}`;
          })
          .join(""),
      ),
    );
}

test("a table loses its rule and keeps a bar that is text", () => {
  expect(shown(" | a\\|b | c |\n|---|---|\n| d | ", "-1", "+2", "  |\n")).toEqual([
    [" a|b ", " c "],
    [" d ", " {-1}{+2} "],
  ]);
});

test("rows whose words were matched with each other are given whole", () => {
  expect(shown(" | 华", "+西 |\n| 华", " 东 |\n")).toEqual([["{- 华东 }"], ["{+ 华西 }"], ["{+ 华东 }"]]);
});

test("a change of formatting alone is shown", () => {
  expect(shown(" m", "+<sup>", " 2", "+</sup>", " \n")).toEqual([["m{-2}{+sup(2)}"]]);
});

test("a comment's mark that a piece cuts through is still read", () => {
  expect(shown(" Due[^comment", "-1", "+2", " ]", "+ today", " \n")).toEqual([
    ["Due{-note(Comment 1)}{+note(Comment 2)}{+ today}"],
  ]);
});

test("unchanged lines under other headings are left out", () => {
  expect(shown(" old\n## Slide 2\n- a", "+b", " \n## Slide 3\nnext\n")).toEqual([["heading(Slide 2)"], ["• a{+b}"]]);
});
