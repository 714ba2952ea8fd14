// Finding a passage of a document's text on its drawn pages.

import type { Schema } from "../api/types";

type Line = Schema["TextLine"];

/** The text of a Word file knows nothing of pages, so there `page` is missing. */
export interface Sought {
  page?: number;
  text?: string;
  /** Of a workbook, the name of the sheet. */
  sheet?: string;
}

export interface Located {
  page: number;
  lines: Line[];
}

/** A shorter line, such as a page's number, would be found in too many passages. */
const MIN_LETTERS = 4;

/** Line breaks, hyphens, ligatures and Markdown's marks differ between the text and the page. */
const letters = (text: string): string => text.normalize("NFKC").replace(/[^\p{L}\p{N}]/gu, "");

const textOf = (lines: Line[]): string => lines.map((line) => line.text).join("");

/** The lines that stand beside each other, as a table's cells do. One cell alone is often too short to be recognised. */
function rowsOf(lines: Line[]): Line[][] {
  const rows: Line[][] = [];
  for (const line of lines.toSorted((a, b) => a.top - b.top)) {
    const first = rows.at(-1)?.[0];
    if (first && line.top - first.top < first.height / 2) rows.at(-1)!.push(line);
    else rows.push([line]);
  }
  return rows.map((row) => row.sort((a, b) => a.left - b.left));
}

/** Gives the lines of the page that belong to the passage. Without a page, takes the one that has most of it. */
export function locate(pages: Pick<Schema["LayoutPage"], "lines">[], { page, text = "" }: Sought): Located | undefined {
  const passage = letters(text);
  const matches = (words: string): boolean => {
    const own = letters(words);
    return Math.min(own.length, passage.length) >= MIN_LETTERS && (passage.includes(own) || own.includes(passage));
  };
  const foundIn = (lines: Line[]): Line[] =>
    rowsOf(lines).flatMap((row) =>
      passage.includes(letters(textOf(row))) && matches(textOf(row)) ? row : row.filter((line) => matches(line.text)),
    );
  if (page) return { page, lines: foundIn(pages[page - 1]?.lines ?? []) };
  let [best, most]: [Located | undefined, number] = [undefined, 0];
  for (const [index, { lines }] of pages.entries()) {
    const found = foundIn(lines);
    const length = textOf(found).length;
    if (length > most) [best, most] = [{ page: index + 1, lines: found }, length];
  }
  return best;
}
