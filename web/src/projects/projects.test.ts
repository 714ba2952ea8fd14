import { expect, test } from "vitest";

import { locate } from "../documents/locate";
import { pathInThread } from "../markdown/syntax";
import { citationOf, citationPage, parseFragment } from "./citations";
import { commonFolder } from "./project";
import { snippet } from "./snippet";

const cited = (address: string, folder = "outputs"): unknown => citationOf(pathInThread(address, folder)!, address);

test.each([
  ["#r12-L10-14", { revision: 12, lines: [10, 14] }],
  ["#L10-14", { lines: [10, 14] }],
  ["#L14-L10", { lines: [10, 14] }],
  ["#L10%E2%80%9314", { lines: [10, 14] }],
  ["#L10", { lines: [10, 10] }],
  ["#page=3", { page: 3 }],
  ["#r7-p3", { revision: 7, page: 3 }],
  ...["", "#", "#L0", "#page=0", "#results", "#step2"].map((fragment): [string, object] => [fragment, {}]),
])("the citation %j", (fragment, place) => {
  const citation = { path: "合同/a (1)#.pdf", ...place };
  expect(cited(`/mnt/user-data/project/%E5%90%88%E5%90%8C/a%20%281%29%23.pdf${fragment}`)).toEqual(citation);
  const parameters = new URL(citationPage("p", citation), "file:///").searchParams;
  expect({ path: parameters.get("doc"), ...parseFragment(parameters.get("passage") ?? "") }).toEqual(citation);
});

test("a relative link in a project's file stays in the project, and a thread's file is no citation", () => {
  expect(cited("../b.md#L2", "project/notes")).toEqual({ path: "b.md", lines: [2, 2] });
  expect(cited("project.md#L2")).toBeUndefined();
});

test("a passage is found on the page that has most of it", () => {
  const page = (...texts: string[]) => ({
    lines: texts.map((text, top) => ({ text, left: 0, top, width: 1, height: 1 })),
  });
  const pages = [
    page("Contents", "Termination", "1"),
    page("Termination", "Either party may give ﬁfty", "days' notice.", "1"),
  ];
  const found = locate(pages, { text: "## Termination\n\nEither party may give fifty days’ notice. 1" });
  expect([found?.page, found?.lines.length]).toEqual([2, 3]);
  expect(locate(pages, { text: "Something else" })).toBeUndefined();
  const cells = page("华东", "950", "华南").lines.map((line, left) => ({ ...line, left, top: left >> 1 }));
  expect(locate([{ lines: cells }], { text: "| 华东 | 950 |" })?.lines).toEqual(cells.slice(0, 2));
  expect(locate(pages, { page: 1 })).toEqual({ page: 1, lines: [] });
});

test("a snippet begins near the query's words, and has no Markdown", () => {
  expect(snippet("| Fee | 5 (net) |\n|---|---|", "what is the fee (net", true)).toEqual([
    "",
    "Fee",
    " · 5 (",
    "net",
    ")",
  ]);
  const [lead, word] = snippet(`${"前文。".repeat(100)}违约金为百分之五`, "违约金", false);
  expect([lead!.length, word]).toEqual([61, "违约金"]);
});

test("the folder that paths share", () => {
  expect(commonFolder(["a/b/c/1", "a/b/2", "a/b/c/3"])).toBe("a/b");
  expect(commonFolder(["a/1", "ab/2"])).toBe("");
});
