// Turning a line of the Markdown that the server reads from a document into what a person is shown.

import { t } from "../preferences";
import type { Mark } from "./Marks";
import { translatePlace } from "./places";

/** It stands between the cells of a table's row. No document's text has it. */
export const CELL_BREAK = "\0";

/** What is shown for one character of the line. */
export interface Shown {
  text: string;
  marks: Mark[];
}

const LABELS: Record<string, string> = {
  "Speaker notes": "演讲者备注",
  Chart: "图表",
  Diagram: "图示",
  Image: "图片",
  "Merged cells": "合并的单元格",
  "Embedded object": "嵌入对象",
  Names: "名称",
  Header: "页眉",
  Footer: "页脚",
  "Text box": "文本框",
  "Not read": "未读取",
};
const NOTES: Record<string, string> = {
  comment: t("Comment", "批注"),
  end: t("Endnote", "尾注"),
  "": t("Footnote", "脚注"),
};
const NESTED_TABLE: Record<string, string> = { "</td><td>": " · ", "</td></tr>": "\n", "<br>": "\n" };

const SYNTAX = new RegExp(
  [
    /^(?<heading>#{1,6} )(?<place>(?:Slide \d+|Sheet)(?: \(hidden\))?(?:: |$))?/,
    /(?<=^\s*)(?<bullet>- )/,
    /<(?<open>ins|del|hidden|s|sup|sub)(?: by="(?<author>[^"]*)")?>/,
    /<\/(?<close>ins|del|hidden|s|sup|sub)>/,
    /\[\^(?<note>comment|end|)(?<number>\d+)\](?:(?<=^\S+):)?/,
    /^\[(?<page>Page \d+)\]/,
    new RegExp(`\\[(?<label>${Object.keys(LABELS).join("|")})(?:\\]|: (?=.*\\]))`),
    /\[=(?<arrow>[↑←])(?:, no saved result)?\]|, no saved result(?=\])/,
    /(?<link>\[(?=[^[\]]*\]\())/,
    /(?<bracket>\]\(?)/,
    /(?<bar>\\?\|)/,
    /\[merged [←↑]\]|<br>|<\/td><td>|<\/td><\/tr>|<tr><td>|<\/?table>/,
  ]
    .map((part) => part.source)
    .join("|"),
  "g",
);

function trackedBy(mark: string, author = ""): string {
  if (mark === "ins") return author ? t(`inserted by ${author}`, `${author} 插入`) : t("inserted", "修订：插入");
  return author ? t(`deleted by ${author}`, `${author} 删除`) : t("deleted", "修订：删除");
}

export const isTableRow = (line: string): boolean => /^\|.*\|$/.test(line);

/** Gives an entry for each character. A piece of syntax has its replacement at its first one, and nothing at the rest. */
export function interpret(line: string): Shown[] {
  const shown: Shown[] = [];
  const authors: Record<string, string | undefined> = {};
  let marks: Mark[] = [];
  let isInLabel = false;
  let isInLink = false;
  const plain = (text: string): Shown => ({ text, marks });
  const tag = (text: string): Shown => ({ text, marks: ["note"] });

  const replace = ({ 0: whole, groups = {} }: RegExpExecArray): Shown => {
    const { heading, place, bullet, open, author, close, note, number, page, label, arrow, link, bracket, bar } =
      groups;
    if (heading || page) {
      marks = ["heading"];
      return plain(translatePlace(place ?? page ?? ""));
    }
    if (open) {
      marks = [...marks, open as Mark];
      authors[open] = author;
      return plain("");
    }
    if (close) {
      marks = marks.filter((mark) => mark !== close);
      return close === "ins" || close === "del" ? tag(trackedBy(close, authors[close])) : plain("");
    }
    if (label) {
      isInLabel = !whole.endsWith("]");
      return tag(t(label, LABELS[label]!));
    }
    if (link) {
      isInLink = true;
      return plain("");
    }
    // A link's address stays in view, since it may be what has changed.
    if (bracket === "](" && isInLink) {
      isInLink = false;
      return plain(" (");
    }
    if (bracket === "]" && isInLabel) {
      isInLabel = false;
      return plain("");
    }
    if (bracket) return plain(bracket);
    if (number) return tag(`${NOTES[note!]} ${number}`);
    if (arrow) return tag(arrow === "↑" ? t("formula as above", "公式同上") : t("formula as on the left", "公式同左"));
    if (bullet) return plain("• ");
    if (bar) return isTableRow(line) ? { text: bar === "|" ? CELL_BREAK : "|", marks: [] } : plain(bar);
    return plain(NESTED_TABLE[whole] ?? "");
  };

  const copyUpTo = (end: number): void => {
    while (shown.length < end) shown.push(plain(line[shown.length]!));
  };
  for (const match of line.matchAll(SYNTAX)) {
    copyUpTo(match.index);
    shown.push(replace(match));
    while (shown.length < match.index + match[0].length) shown.push({ text: "", marks: [] });
  }
  copyUpTo(line.length);
  return shown;
}
