// Finding a passage of a document's text on its drawn pages.

import type { Schema } from "../api/types";

/** The text of a Word file knows nothing of pages, so there `page` is missing. */
export interface Sought {
  page?: number;
  text?: string;
}

export interface Located {
  page: number;
  lines: Schema["TextLine"][];
}

/** A shorter line, such as a page's number, would be found in too many passages. */
const MIN_LETTERS = 4;

/** Line breaks, hyphens, ligatures and Markdown's marks differ between the text and the page. */
const letters = (text: string): string => text.normalize("NFKC").replace(/[^\p{L}\p{N}]/gu, "");

/** Gives the lines of the page that belong to the passage. Without a page, takes the one that has most of it. */
export function locate(pages: Pick<Schema["LayoutPage"], "lines">[], { page, text = "" }: Sought): Located | undefined {
  const passage = letters(text);
  const belongs = (line: Schema["TextLine"]): boolean => {
    const own = letters(line.text);
    return Math.min(own.length, passage.length) >= MIN_LETTERS && (passage.includes(own) || own.includes(passage));
  };
  if (page) return { page, lines: pages[page - 1]?.lines.filter(belongs) ?? [] };
  let [best, most]: [Located | undefined, number] = [undefined, 0];
  for (const [index, { lines }] of pages.entries()) {
    const found = lines.filter(belongs);
    const length = found.reduce((sum, line) => sum + line.text.length, 0);
    if (length > most) [best, most] = [{ page: index + 1, lines: found }, length];
  }
  return best;
}
