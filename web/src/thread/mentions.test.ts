import { expect, test } from "vitest";

import { fileMention, mentionedThreads, typedMention } from "./mentions";

test("a mention begins after a space or a Chinese character, and never within an address", () => {
  const typed = ["@", "see @rep", "参考＠报告", "ann@exa", "https://x.example/@a", "@done and"].map(typedMention);
  expect(typed).toEqual(["", "rep", "报告", undefined, undefined, undefined]);
  expect(mentionedThreads("参考@thread:a-1的结论 @thread:a-1 ann@thread:25 (@thread:b)")).toEqual(["a-1", "b"]);
  expect(fileMention("/mnt/user-data/project/Q3 报告.docx")).toBe('@"/mnt/user-data/project/Q3 报告.docx"');
});
