// Projects: their files, search, instructions, settings and members, and the citations that lead into them.

import { mkdirSync, mkdtempSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";

import { PHONE, openPage, seriousFindings, startWorld } from "./browser.js";
import { EMAIL, PASSWORD, call, write } from "./rig.js";

const BOB = "bob@example.com";
const MOUNT = "/mnt/user-data/project";
const fixture = (name) => readFileSync(`../crates/documents/tests/fixtures/${name}`);
const terms = (days) =>
  Array.from({ length: 900 }, (_, index) =>
    index === 499 ? `Notice takes ${days} days.` : `Clause ${index + 1}.`,
  ).join("\r\n");

const JOBS = {
  "Cite the terms": [
    () => write("outputs/memo.md", `See [the memo's source](${MOUNT}/terms%20%28v1%29.txt#L2).`),
    () => ({
      text: `It takes thirty days ([notice](${MOUNT}/terms%20%28v1%29.txt#r${revision}-L500-501)), and see
        [the page](${MOUNT}/zh.pdf#page=1), [too far](${MOUNT}/terms%20%28v1%29.txt#L9000) and [nothing](${MOUNT}/no.pdf).`,
    }),
  ],
  "Make it a rule": [call("project_instructions", { text: "Give amounts in euros.", replaces: "Be brief." })],
};

let world, folder, project, revision;

const address = (route = "") => `/api/v1/projects/${project}${route}`;
const visit = (page, parameters = "") => page.goto(`/app/projects/${project}${parameters}`);
const tab = (page, name) => page.getByRole("tab", { name, exact: true }).click();
const rows = (page) => page.getByRole("list", { name: "Files" }).getByRole("listitem");
const paths = async () => (await world.api(`GET ${address("/files?query=&limit=1000")}`)).files.map(({ path }) => path);

async function upload(page, files) {
  const given = Object.entries(files).map(([name, content]) => ({
    name,
    mimeType: "text/plain",
    buffer: Buffer.from(content),
  }));
  await page.locator("input[type=file][multiple]").setInputFiles(given);
  await page.getByText(/added\.|a new version\./).waitFor();
  await world.button("Dismiss", page).last().click();
}

async function runInProject(id, text, status) {
  await world.api("POST /api/threads", { thread_id: id });
  await world.api(`PATCH /api/v1/threads/${id}`, { project });
  await world.run(id, text, status);
}

async function choose(page, name, item) {
  await world.button(`More for ${name}`, page).click();
  await page.getByRole("menuitem", { name: item }).click();
}

async function inspect({ page, capture }, name) {
  await page.locator(".animate-pulse:visible, .animate-spin:visible").first().waitFor({ state: "detached" });
  await capture(`projects-${name}`);
  expect(await seriousFindings(page)).toEqual([]);
  expect(await page.evaluate(() => document.documentElement.scrollWidth - innerWidth)).toBe(0);
}

beforeAll(async () => {
  world = await startWorld(JOBS, () => ({ server: { max_upload_mb: 1 } }));
  folder = mkdtempSync(join(tmpdir(), "chital-dropped-"));
});
afterAll(async () => {
  rmSync(folder, { recursive: true });
  await world.stop();
});

test("a project is made, and takes a dropped folder but for the files that are at fault", async () => {
  const { page, context, button, sees, save } = world;
  await page.goto("/app/projects");
  await save("New project", { Name: "Contracts", Instructions: "Be brief." }, "Create");
  await sees("No files yet");
  project = new URL(page.url()).pathname.split("/").at(-1);

  const leases = Array.from({ length: 205 }, (_, index) => [`2026/lease ${index + 1}.txt`, `Lease ${index + 1}`]);
  const others = [
    ["old #1.txt", "Old"],
    [".DS_Store", "x"],
    ["huge.bin", Buffer.alloc(1_100_000)],
    [`${"a/".repeat(51)}deep`, "x"],
  ];
  for (const [name, content] of [...leases, ...others]) {
    mkdirSync(dirname(join(folder, "合同", name)), { recursive: true });
    writeFileSync(join(folder, "合同", name), content);
  }
  const browser = await context.newCDPSession(page);
  const data = { items: [], files: [join(folder, "合同")], dragOperationsMask: 1 };
  for (const type of ["dragEnter", "dragOver", "drop"])
    await browser.send("Input.dispatchDragEvent", { type, x: 800, y: 500, data });
  await sees("206 files added. 1 system file left out. 2 files not uploaded:");
  await sees("It is larger than 1 MB.");
  await sees("more than 50 folders deep");
  await inspect(world, "uploaded");
  await button("Dismiss").click();

  await page.getByRole("link", { name: "合同" }).click();
  await page.getByRole("link", { name: "2026" }).click();
  await expect.poll(() => rows(page).count()).toBe(200);
  await button("Next").click();
  await expect.poll(() => rows(page).count()).toBe(5);
  await page.getByLabel("Filter by name").fill("LEASE 205");
  await expect.poll(() => rows(page).count()).toBe(1);
});

test("Undo brings back only what was just deleted, and files are moved, restored and removed for good", async () => {
  const { page, button, sees, save } = world;
  await visit(page, "?folder=合同");
  await choose(page, "old #1.txt", "Delete");
  await sees("Moved old #1.txt to the trash.");
  await page.getByRole("link", { name: "All files" }).click();
  await choose(page, "合同", "Delete");
  await sees("Moved 205 files to the trash.");
  await button("Undo").click();
  await expect.poll(paths).toHaveLength(205);

  await page.getByRole("link", { name: "Trash" }).click();
  await button("Restore 合同/old #1.txt").click();
  await sees("The trash is empty");
  await visit(page, "?folder=合同");
  await page.getByLabel("Select old #1.txt").check();
  await save("Move", { "To the folder": "archive" }, "Move");
  await choose(page, "2026", "Delete");
  await expect.poll(paths).toEqual(["archive/old #1.txt"]);
  await page.getByRole("link", { name: "Trash" }).click();
  await sees("205 files");
  await inspect(world, "trash");
  await save("Empty the trash", {}, "Empty");
  await sees("The trash is empty");
});

test("a project's files have the viewers of a thread's, and a search hit opens at its passage and its page", async () => {
  const { page, button, sees } = world;
  await visit(page);
  await upload(page, {
    "terms (v1).txt": terms("thirty"),
    "zh.pdf": fixture("zh.pdf"),
    "locked.pdf": fixture("locked.pdf"),
    "page.html": '<p id="p"></p><script src="page.js"></script>',
    "page.js": 'p.textContent = "It ran"',
  });
  [{ revision }] = await world.api(`GET ${address("/versions/terms%20(v1).txt")}`);
  await button(/^page\.html/).click();
  await page.frameLocator("aside iframe").getByText("It ran").waitFor();

  await tab(page, "Search");
  await page.getByText("Could not be read, and so not searched: 1 file").click();
  await sees(/password/);
  await page.getByLabel("Words or a question").fill("华东");
  await page.keyboard.press("Enter");
  await button(/^zh\.pdf/)
    .first()
    .click();
  await page.locator("aside [data-cited]", { hasText: "华东" }).first().waitFor();
  await inspect(world, "search");
  await button("Show the page").click();
  await page.locator("aside [data-page]:has([data-marked]) img").waitFor();
  expect(await button(/Ask for a change/).count()).toBe(0);
  await inspect(world, "page");
});

test("a citation opens the version that was cited, and says what has become of the file", async () => {
  const { page, api, button, sees, save, conversation } = world;
  await runInProject("t", "Cite the terms.", "done");
  await visit(page);
  await upload(page, { "terms (v1).txt": terms("sixty") });
  await tab(page, "Threads");
  await page
    .getByRole("tabpanel")
    .getByRole("link", { name: /Cite the terms/ })
    .click();
  const follow = (name) => conversation.getByRole("link", { name }).click();
  const marked = () => page.locator("aside mark").allTextContents();

  await follow("notice");
  await expect.poll(marked).toEqual(["Notice takes thirty days.", "Clause 501."]);
  const isInView = async () => {
    const { y } = await page.locator("aside mark").first().boundingBox();
    return y > 100 && y < 800;
  };
  expect(await isInView()).toBe(true);
  await sees("The file was changed");
  await inspect(world, "citation");
  await button("Show earlier lines").click();
  await page.getByText("Clause 140.", { exact: true }).waitFor();
  await tab(page, "Versions");
  await button(`Restore Revision ${revision}`).click();
  await page.getByText("The file was changed").waitFor({ state: "detached" });

  await sees("project/terms (v1).txt#L9000");
  await follow("too far");
  await sees("does not have: Line 9000");
  await follow("nothing");
  await sees("The project has no such file");
  await follow("the page");
  await button("Show the page").waitFor();
  await page.locator("aside").press("Escape");
  await conversation.locator("a:focus", { hasText: "the page" }).waitFor();

  await page.goto("/app/threads/t?panel=files&file=outputs/memo.md");
  await save("Keep in project", { "Its path there": "memos/" }, "Keep");
  expect(await paths()).toContain("memos/memo.md");
  await api(`DELETE ${address("/files/terms%20(v1).txt")}`);
  await page.getByRole("link", { name: "the memo's source" }).click();
  await expect.poll(marked).toEqual(["Clause 2."]);
  await sees("The file was deleted or moved");
  await page.goBack();
  await sees("the memo's source");

  const phone = await world.openWindow({ ...PHONE, colorScheme: "dark" });
  await phone.page.goto("/app/threads/t");
  await phone.page.getByRole("link", { name: "notice" }).click();
  await phone.page.getByRole("dialog").getByText("第 500–501 行").waitFor();
  await inspect(phone, "citation-phone");
  await phone.context.close();
});

test("an agent's change of the instructions is shown plainly, and what the user has typed meanwhile is kept", async () => {
  const { page, api, button, sees } = world;
  await api(`PATCH ${address()}`, { instructions: "Be brief.\n\nUse the template.\nCite sources." });
  await visit(page, "?tab=instructions");
  const field = page.getByRole("textbox", { name: "Instructions" });
  await field.fill("Be brief.\n\nUse the template.\nCite sources.\nDate everything.");

  await runInProject("rule", "Make it a rule.", "waiting");
  await page.goto("/app/threads/rule");
  const card = page.getByRole("group", { name: "Change the project's instructions?" });
  expect(await card.textContent()).toContain(
    "Remove from the instructionsBe brief.Put in its placeGive amounts in euros.",
  );
  await inspect(world, "approval");
  await button("Allow once").click();
  await sees("Done.");

  await visit(page, "?tab=instructions");
  await sees("Someone has changed the instructions");
  await inspect(world, "conflict");
  await button("Add their change to my text").click();
  await button("Save").click();
  await expect
    .poll(async () => (await api(`GET ${address()}`)).instructions)
    .toBe("Give amounts in euros.\n\nUse the template.\nCite sources.\nDate everything.");
});

test("each form of the settings changes only its own part", async () => {
  const { page, api, button, sees } = world;
  await visit(page, "?tab=settings");
  await page.getByLabel("Model", { exact: true }).selectOption("main");
  await page.getByText("Commands", { exact: true }).click();
  await page.getByLabel("Commands: Deny").fill("git push *");
  await button("Save").last().click();
  await sees("Saved. It holds");
  await button("Save").first().click();
  await expect
    .poll(async () => (await api(`GET ${address()}`)).settings)
    .toMatchObject({ model: "main", permissions: { execution: { deny: ["git push *"] } } });
  await inspect(world, "settings");
});

test("a reader sees no control that would be refused, and gets nothing once they have left", async () => {
  const { page, api, save } = world;
  await api("POST /api/v1/users", { email: BOB, password: PASSWORD });
  await visit(page, "?tab=sharing");
  await save("Add a member", { "Email address": BOB }, "Share");
  await inspect(world, "sharing");

  const bob = await openPage(world.browser, world.server, PHONE);
  await bob.context.request.post("/api/v1/auth/login/local", { form: { username: BOB, password: PASSWORD } });
  await bob.page.goto("/app/projects");
  await bob.page
    .locator("main")
    .getByRole("link", { name: /默认项目/ })
    .waitFor();
  await bob.page.getByRole("link", { name: `由 ${EMAIL} 共享` }).click();
  await bob.button(/^zh\.pdf/).waitFor();
  await inspect(bob, "reader");
  const controls = () =>
    bob.page.getByRole("tabpanel").locator("button, textarea, select, input:not([type=search])").count();
  // These are the files at the top, each of which opens.
  expect(await controls()).toBe(4);
  for (const [name, shown] of [
    ["指令", "Date everything."],
    ["共享", EMAIL],
    ["设置", "git push *"],
  ]) {
    await tab(bob.page, name);
    await bob.page.getByRole("tabpanel").getByText(shown).waitFor();
    expect(await controls()).toBe(0);
  }

  const { url } = await bob.api(`POST ${address("/previews")}`, { path: "page.html" });
  const routes = [url, address("/text/zh.pdf"), address("/document/layout?path=zh.pdf"), address("/trash")];
  const statuses = () => Promise.all(routes.map(async (route) => (await bob.context.request.get(route)).status()));
  expect(await statuses()).toEqual([200, 200, 200, 200]);
  await bob.button("更多").click();
  await bob.page.getByRole("menuitem", { name: "退出项目" }).click();
  await bob.button("退出").click();
  await bob.page.waitForURL("/app/projects");
  expect(await statuses()).toEqual([404, 404, 404, 404]);
  await bob.context.close();
});

test("a project is removed by its name, and the default one has no such menu", async () => {
  const { page, button, sees } = world;
  await visit(page);
  await button("More").click();
  await page.getByRole("menuitem", { name: "Remove the project" }).click();
  await page.getByLabel("Type its name to confirm").fill("Contracts");
  await button("Remove for good").click();
  await page
    .locator("main")
    .getByRole("link", { name: /Default project/ })
    .click();
  await sees("No files yet");
  expect(
    await button("More")
      .or(page.getByRole("tab", { name: "Sharing" }))
      .count(),
  ).toBe(0);
  await page.goto("/app/threads/t");
  await page.getByRole("link", { name: "notice" }).click();
  await sees("This thread is in no project");
});
