// Office files and PDFs: their previews, their changes, and pointing at a place in them.

import { afterAll, beforeAll, expect, test } from "vitest";

import { PHONE, seriousFindings, startWorld } from "./browser.js";
import { bash, call } from "./rig.js";

const FIXTURES = ["zh.docx", "zh.pptx", "zh.xlsx", "zh.pdf", "faults.pptx", "locked.pdf"];

/** The agent copies an Office file, and replaces texts in its XML. */
const edit = (from, to, replacements) =>
  bash(`cd /mnt/user-data && python3 - <<'END'
import zipfile
with zipfile.ZipFile("${from}") as source:
    parts = {name: source.read(name) for name in source.namelist()}
with zipfile.ZipFile("${to}", "w") as copy:
    for name, content in parts.items():
        for old, new in ${JSON.stringify(Object.entries(replacements))}:
            content = content.replace(old.encode(), new.encode())
        copy.writestr(name, content)
END`);

const TRACKED = '<w:ins w:id="90" w:author="法务部"><w:r><w:t>并缩短账期</w:t></w:r></w:ins>';
const JOBS = {
  "Write the report": [
    edit("uploads/zh.docx", "workspace/report.docx", { 西南: "西北" }),
    edit("uploads/zh.pptx", "outputs/review.pptx", { 华东领先: "华南领先" }),
    edit("uploads/zh.xlsx", "workspace/sales.xlsx", {
      "<t>&#22791;&#27880;</t>": '<r><t>&lt;b&gt;m</t></r><r><rPr><vertAlign val="superscript"/></rPr><t>2</t></r>',
    }),
    bash("echo damaged > /mnt/user-data/workspace/damaged.docx"),
    call("view_image", { image_path: "/mnt/user-data/outputs/review.pptx", page: 2 }),
    call("present_files", { filepaths: ["/mnt/user-data/outputs/review.pptx"] }),
  ],
  "Correct the figures": [
    edit("workspace/report.docx", "workspace/report.docx", { ">1200<": ">1340<" }),
    edit("workspace/report.docx", "workspace/report.docx", {
      "降低物流成本</w:t></w:r>": `降低仓储成本</w:t></w:r>${TRACKED}`,
    }),
  ],
};

let world, thread;

const messageBox = (page) => page.getByRole("textbox", { name: /^(Message|消息)$/ });
const texts = (page, selector) => page.locator(`aside ${selector}`).allTextContents();
const open = (page, file) => page.goto(`${thread}?panel=files&file=${file}`);

/** Returns the draft once the composer has the focus, and empties it. */
async function takeDraft(page) {
  await messageBox(page).and(page.locator(":focus")).waitFor();
  const draft = await messageBox(page).inputValue();
  await messageBox(page).clear();
  return draft;
}

async function inspect({ page, capture }, name) {
  await page.locator("aside .animate-spin").first().waitFor({ state: "detached" });
  await capture(`documents-${name}`);
  expect(await seriousFindings(page)).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBe(0);
}

beforeAll(async () => {
  world = await startWorld(JOBS);
  const { page, button } = world;
  await page.goto("/");
  await page
    .locator("input[type=file]")
    .setInputFiles(FIXTURES.map((name) => `../crates/documents/tests/fixtures/${name}`));
  await messageBox(page).fill("Write the report.");
  await button("Send").click();
  await page.getByRole("group", { name: "Receipt" }).waitFor({ timeout: 90_000 });
  thread = new URL(page.url()).pathname;
});
afterAll(() => world.stop());

test("the receipt names the check of the layout, and the card of view_image shows its page", async () => {
  const { page, button, sees } = world;
  await sees("3 pages drawn");
  await button(/review.pptx · page 2/).click();
  const picture = page.getByRole("img", { name: "outputs/review.pptx" });
  await expect.poll(() => picture.evaluate((it) => it.naturalWidth)).toBeGreaterThan(0);
});

test("slides load two at a time as they come into view, with their faults, and one can be pointed at", async () => {
  const { page, button } = world;
  let [running, most] = [0, 0];
  await page.route("**/document/page?*", async (route) => {
    most = Math.max(most, ++running);
    const response = await route.fetch();
    running--;
    await route.fulfill({ response });
  });
  await open(page, "uploads/faults.pptx");
  await page.getByRole("img", { name: "Slide 2" }).waitFor();
  await inspect(world, "slides");
  expect([most, await page.getByRole("img", { name: "Slide 6" }).count()]).toEqual([2, 0]);
  await page.unrouteAll({ behavior: "wait" });
  expect(await texts(page, "[data-page='4'] li")).toEqual([
    expect.stringMatching(/^Content overlaps “Costs.*” “Revenue/),
  ]);

  await messageBox(page).fill("Keep the colours.");
  await button("Ask for a change: Slide 6").click();
  await page.getByRole("img", { name: "Slide 6" }).waitFor();
  await page.keyboard.type("Split it.");
  expect(await takeDraft(page)).toBe(
    "Keep the colours.\n\nIn /mnt/user-data/uploads/faults.pptx, change slide 6:\nSplit it.",
  );
});

test("a passage is selected with the mouse or the keys, and quoted", async () => {
  const { page, button } = world;
  await open(page, "workspace/report.docx");
  const { x, y, width, height } = await page.locator(".text-layer").getByText("本季度华东").boundingBox();
  await page.mouse.move(x + 1, y + height / 2);
  await page.mouse.down();
  await page.mouse.move(x + width / 2, y + height / 2, { steps: 3 });
  await page.mouse.up();
  await inspect(world, "passage");
  await button("Ask for a change").click();
  expect(await takeDraft(page)).toBe(
    "In /mnt/user-data/workspace/report.docx, change this passage on page 1:\n> 本季度华东地区\n",
  );

  await page.getByRole("group", { name: "Page 2" }).focus();
  for (const key of ["ArrowRight", "ArrowRight", "Shift+ArrowRight"]) await page.keyboard.press(key);
  await page
    .locator("aside")
    .getByText(/^“下季度计划\s1/)
    .waitFor();
  await page.keyboard.press("Enter");
  expect(await takeDraft(page)).toMatch(/on page 2:\n> 下季度计划\n> 1\./);
});

test("an open preview follows its file, which is then compared with what the user had before", async () => {
  const { page, button, send } = world;
  await open(page, "workspace/report.docx");
  await page.locator(".text-layer").getByText("1200").waitFor();
  await send("Correct the figures.");
  await page.locator(".text-layer").getByText("仓储").waitFor();

  await button("Compare").click();
  await expect.poll(() => texts(page, "section del")).toEqual(["1200", "物流"]);
  expect(await texts(page, "h3")).toEqual(["季度销售报告", "下季度计划"]);
  expect(await texts(page, "td ins")).toEqual(["1340"]);
  const shown = (await texts(page, "section")).join();
  expect(shown).toContain("并缩短账期inserted by 法务部");
  expect(shown).not.toMatch(/[|#<^]/);
  await inspect(world, "changes");

  await page.getByLabel("Compare with").selectOption({ label: "Upload: zh.docx" });
  await expect.poll(() => texts(page, "section del")).toEqual(["1200", "南", "物流"]);
});

test("a step leads to what it alone changed in a document, also once it is rewound", async () => {
  const { page, api, button } = world;
  const address = thread.replace("/app", "/api/v1");
  const timeline = await api(`GET ${address}/timeline`);
  const { step } = timeline.filter(({ changes }) => changes).at(-2);
  await page.goto(`${thread}?panel=timeline&step=${step}`);
  await button("Compare").click();
  await expect.poll(() => texts(page, "section del")).toEqual(["1200"]);

  await api(`POST ${address}/rewind`, { to: Number(step) - 1 });
  await expect.poll(() => texts(page, "option:checked")).toEqual(["Before this step"]);
  await expect.poll(() => texts(page, "section del")).toEqual(["1200"]);
});

test("a new deck is compared with the upload, slide beside slide", async () => {
  const dark = await world.openWindow({ colorScheme: "dark" });
  const { page, context, button } = dark;
  await open(page, "outputs/review.pptx");
  await button("Compare").click();
  await page.getByLabel("Compare with").selectOption({ label: "Upload: zh.pptx" });
  await expect.poll(() => texts(page, "h3")).toEqual(["Slide 1: 季度回顾"]);
  await page.getByRole("tab", { name: "Side by side" }).click();
  await expect.poll(() => page.getByRole("img", { name: "Slide 1" }).count()).toBe(2);
  expect(await page.locator("aside").getByText("Changed", { exact: true }).count()).toBe(1);
  await inspect(dark, "side-by-side");
  await context.close();
});

test("a workbook shows its cells, formulas and sheets, and a cell or a range can be pointed at", async () => {
  const { page, button, sees } = world;
  const cell = (name) => page.getByRole("gridcell", { name, exact: true });
  await open(page, "workspace/sales.xlsx");
  await cell("合计").click();
  expect([await texts(page, "[role=gridcell]:has(sup)"), await texts(page, "sup")]).toEqual([["<b>m2"], ["2"]]);
  expect(await cell("13800138000").getAttribute("aria-colspan")).toBe("2");
  await page.keyboard.press("ArrowRight");
  expect(await page.getByLabel("Cell or range").inputValue()).toBe("B4");
  expect(await page.getByLabel("Cell content").textContent()).toBe("=SUM(B2:B3)");
  await page.keyboard.press("Enter");
  expect(await takeDraft(page)).toBe("In /mnt/user-data/workspace/sales.xlsx, change 销售!B4:\n> B4: =SUM(B2:B3)\n");

  await cell("地区").dragTo(cell("1200"));
  await inspect(world, "workbook");
  await button("Ask for a change").click();
  expect(await takeDraft(page)).toContain("销售!A1:B2:\n> A1: 地区\n> B1: 销售额\n> A2: 华东\n> B2: 1200\n");

  await page.getByRole("tab", { name: "底稿 Hidden" }).click();
  await sees("This sheet has more cells than are shown");
  await page.getByRole("tab", { name: "销售" }).click();
  await page.getByRole("switch", { name: "Charts and formats" }).click();
  await page.getByRole("img", { name: /^销售!A1/ }).waitFor();
  await inspect(world, "sheet");
});

test("a damaged or locked file shows the server's message and a download", async () => {
  const { page, sees } = world;
  const link = page.locator("aside a", { hasText: "Download" });
  await open(page, "workspace/damaged.docx");
  await sees("The file is not a PDF or an Office file");
  expect(await link.getAttribute("href")).toContain("workspace/damaged.docx?download=true");
  await open(page, "uploads/locked.pdf");
  await sees("The file is encrypted");
  expect(await link.getAttribute("href")).toContain("uploads/locked.pdf?download=true");
});

test("on a phone, pointing at a PDF's page or at cells leads to the composer", async () => {
  const phone = await world.openWindow(PHONE);
  const { page, context, button } = phone;
  await open(page, "uploads/zh.pdf");
  await page.getByRole("img", { name: "第 1 页" }).waitFor();
  await inspect(phone, "phone-pages");
  await button("要求修改：第 1 页").tap();
  expect(await takeDraft(page)).toBe("请修改 /mnt/user-data/uploads/zh.pdf 中的第 1 页：\n");

  await open(page, "workspace/sales.xlsx");
  await page.getByLabel("单元格或区域").fill("a2:b2");
  await inspect(phone, "phone-workbook");
  await button("要求修改").tap();
  expect(await takeDraft(page)).toContain("销售!A2:B2：\n> A2: 华东\n> B2: 1200\n");
  await context.close();
});
