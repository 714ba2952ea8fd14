// The part of a found passage that is shown in the list.

import { FOR_THE_MODEL } from "../documents/lines";
import { CELL_BREAK, interpret } from "../documents/markup";

const [LEAD_IN, SHOWN] = [60, 400];
const TOO_COMMON =
  /^(the|and|for|are|was|what|when|which|who|how|does|with|that|this|from|has|can|什么|哪些|多少|如何|怎么)$/i;

/** The words of a query that are worth marking, the longest first. */
function wordsOf(query: string): string[] {
  const words = [...new Intl.Segmenter("zh", { granularity: "word" }).segment(query)]
    .filter((it) => it.isWordLike)
    .map((it) => it.segment);
  const telling = words.filter((word) => word.length >= (/^[a-z]+$/i.test(word) ? 3 : 2) && !TOO_COMMON.test(word));
  // A Chinese term that the browser's dictionary lacks falls apart into single characters.
  const terms = query.match(/\p{Script=Han}{2,}/gu) ?? [];
  return [...terms, ...(telling.length || terms.length ? telling : words)].sort((a, b) => b.length - a.length);
}

function withoutMarks(line: string): string {
  const shown = interpret(line.replace(/\*\*(.+?)\*\*/g, "$1")).map(({ text, marks }) =>
    marks.includes("note") ? ` ${text} ` : text,
  );
  return shown
    .join("")
    .split(CELL_BREAK)
    .map((cell) => cell.trim())
    .filter(Boolean)
    .join(" · ");
}

/** Gives plain text and a word of the query in turn, from shortly before the first such word. */
export function snippet(passage: string, query: string, isMarkdown: boolean): string[] {
  const lines = passage.split(/\r?\n/);
  const shown = isMarkdown ? lines.filter((line) => !FOR_THE_MODEL.test(line)).map(withoutMarks) : lines;
  const text = shown.join(" ").replace(/\s+/g, " ").trim();
  const words = wordsOf(query).map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  if (!words.length) return [text];
  const pattern = new RegExp(`(${words.join("|")})`, "i");
  const before = [...text.slice(0, Math.max(0, text.search(pattern)))];
  const lead =
    before.length > 2 * LEAD_IN
      ? `…${before
          .slice(-LEAD_IN)
          .join("")
          .replace(/^[a-z]* /i, "")}`
      : before.join("");
  const rest = [...text].slice(before.length);
  return (lead + rest.slice(0, SHOWN).join("") + (rest.length > SHOWN ? "…" : "")).split(pattern);
}
