// Finding things again: search, pinning, archiving, projects, exports, mentions, Undo and notifications.

import { text as read } from "node:stream/consumers";
import { afterAll, beforeAll, expect, test, vi } from "vitest";

import { PHONE, seriousFindings, startWorld } from "./browser.js";
import { bash, call, write } from "./rig.js";

let world, project;
let isHeld = false;
const held = (reply) => () => vi.waitUntil(() => !isHeld, { timeout: 60_000 }).then(() => reply);
const filler = (count) => Array.from({ length: count }, (_, index) => `Paragraph ${index}.`).join("\n\n");

beforeAll(async () => {
  world = await startWorld({
    "Tell a long story": [
      { text: `${filler(60)}\n\nThe okapi signed the 采购合同.\n\n${filler(20)}`, ...call("ls", { path: "." }) },
      ...Array.from({ length: 70 }, (_, step) => ({ text: `Step ${step}.`, ...write(`workspace/${step}.txt`, "x") })),
      { text: "The story ends." },
    ],
    "Price the order": [write("workspace/报价 单.md", "4200"), { text: "It costs 4200 crowns." }],
    "Keep a template": [{ text: "First.", ...bash("true") }, write("project/template.md", "# T"), { text: "Kept." }],
    "Hand it out": [call("task", { description: "Counting", prompt: "Count now.", subagent_type: "general-purpose" })],
    "Count now": [held(bash("true")), { text: "Counted." }],
    "Ask me": [call("ask_clarification", { question: "Which colour?" })],
    "Take long": [held({ text: "At last." })],
  });
  project = await world.api("POST /api/v1/projects", { name: "Sales" });
  await world.run("price", "Price the order.");
  await world.run("story", "Tell a long story.");
});
afterAll(() => world.stop());

const choose = async ({ page, button }, item, more = "More") => {
  await button(more).click();
  await page.getByRole("menuitem", { name: item, exact: true }).click();
};
const marked = (page) =>
  page.evaluate(() =>
    [...(CSS.highlights.get("found") ?? [])]
      .filter(
        (range) => range.getBoundingClientRect().top > 50 && range.getBoundingClientRect().bottom < innerHeight - 100,
      )
      .map(String),
  );

test("a search hit opens a long thread at its words, also on a phone and in Chinese", async () => {
  const { page, capture } = world;
  await page.goto("/");
  await page.getByRole("searchbox").pressSequentially("okap");
  const hit = page.getByRole("list", { name: "Found messages" }).getByRole("link");
  await hit.click();
  await expect.poll(() => marked(page)).toEqual(["okapi"]);
  await capture("search");
  expect(await seriousFindings(page)).toEqual([]);
  await world.button("To the newest").click();
  await world.sees("The story ends.");
  await hit.click();
  await expect.poll(() => marked(page)).toEqual(["okapi"]);
  await page.getByLabel("Search in").selectOption("Sales");
  await world.sees("No message has these words.");

  const phone = await world.openWindow(PHONE);
  await phone.page.goto("/");
  await phone.button("导航").click();
  await phone.page.getByRole("searchbox").fill("合同");
  const found = phone.page.getByRole("list", { name: "找到的消息" }).getByRole("link");
  await found.waitFor();
  await phone.capture("search-phone");
  await found.click();
  await expect.poll(() => marked(phone.page)).toEqual(["合同"]);
  await phone.capture("found-phone");
  await phone.context.close();
});

test("a thread is pinned, archived, exported, and comes back with a new message", async () => {
  const { page, button, sees, send, capture } = world;
  await world.run("old", "An old matter.");
  await page.goto("/app/threads/old");
  const row = (list) => page.getByRole("list", { name: list, exact: true }).getByText("An old matter.");
  await row("Threads").hover();
  await button("Pin").click();
  await row("Pinned").waitFor();
  await capture("pinned");
  await choose(world, "Archive");
  await sees("This thread is archived.");
  await row("Pinned").waitFor({ state: "detached" });
  expect(await row("Threads").count()).toBe(0);
  await button("Archived").click();
  await row("Archived").waitFor();
  await capture("archived");

  const [download] = await Promise.all([page.waitForEvent("download"), choose(world, "Export as Markdown")]);
  expect(download.suggestedFilename()).toBe("An-old-matter.md");
  expect(await read(await download.createReadStream())).toMatch(
    /## User .*\n\nAn old matter.\n\n## Chital .*\n\nDone./,
  );
  await send("One more thing.");
  await sees("No thread is archived.");
});

test("a thread starts in the chosen project, a rewind names the project's files and is undone, and it moves", async () => {
  const { page, button, sees, send, conversation, capture } = world;
  await page.goto(`/?project=${project.id}`);
  await expect.poll(() => page.getByLabel("Project", { exact: true }).inputValue()).toBe(project.id);
  await capture("new-in-project");
  await send("Keep a template.");
  await conversation.getByText("Kept.").waitFor();
  const link = page.locator("header").getByRole("link");
  expect([await link.innerText(), await link.getAttribute("href")]).toEqual(["Sales", `/app/projects/${project.id}`]);

  await page.locator("header").getByText("Done").waitFor();
  await page.goto(`${page.url()}?panel=timeline&step=1`);
  await world.save("Rewind to here", {}, "Rewind");
  await page.getByRole("status").getByText("template.md").waitFor();
  await conversation.getByText("Kept.").waitFor({ state: "detached" });
  await capture("rewound");
  await button("Undo").click();
  await Promise.all([conversation.getByText("Kept.").waitFor(), sees("The rewind is undone.")]);

  await button("Close").click();
  await choose(world, "Move to project");
  await button("Move").click();
  await link.getByText("Default project").waitFor();
});

test("@ offers files and threads by keyboard, leaves an input method alone, and gives the agent the thread", async () => {
  const { page, model, sees, capture } = world;
  const [box, options] = [page.getByRole("textbox", { name: "Message" }), page.getByRole("option")];
  await page.goto("/app/threads/price");
  await box.pressSequentially("Mail ann@");
  expect(await options.count()).toBe(0);
  await box.fill("参考＠");
  await options.getByText("Tell a long story.").waitFor();
  await capture("mentions");
  const input = await world.context.newCDPSession(page);
  await input.send("Input.imeSetComposition", { text: "bao jia", selectionStart: 7, selectionEnd: 7 });
  await input.send("Input.dispatchKeyEvent", { type: "rawKeyDown", key: "Enter", windowsVirtualKeyCode: 229 });
  await input.send("Input.insertText", { text: "报价" });
  expect(await box.inputValue()).toBe("参考＠报价");
  await expect.poll(() => options.count()).toBe(1);
  await box.press("Enter");
  expect(await box.inputValue()).toBe('参考@"/mnt/user-data/workspace/报价 单.md" ');
  await box.clear();

  await page.goto(`/?project=${project.id}`);
  await box.pressSequentially("Use @templ");
  await options.getByText("Keep a template.").waitFor();
  await options.getByText("template.md", { exact: true }).waitFor();
  await box.press("Tab");
  await box.pressSequentially("as in @price");
  await options.getByText("Price the order.").waitFor();
  await box.press("Enter");
  expect(await box.inputValue()).toBe("Use @/mnt/user-data/project/template.md as in @thread:price ");
  await page.getByRole("list", { name: "Mentioned threads" }).getByText("Price the order.").waitFor();
  await capture("mentioned");
  await box.press("Enter");
  await sees("Read the thread Price the order.");
  await expect.poll(() => model.requests.some(({ bytes }) => /as in @thread.*It costs 4200/.test(bytes))).toBe(true);
});

test("a sub-agent's steer shows that it waits, and then that it was received", async () => {
  const { page, sees, capture } = world;
  isHeld = true;
  await world.run("team", "Hand it out.", "running");
  await page.goto("/app/threads/team?panel=plan&agent=a1");
  await page.getByLabel("Steer this sub-agent").fill("In tens.");
  await page.keyboard.press("Enter");
  await sees("The sub-agent sees this at its next step");
  await capture("steer-waits");
  isHeld = false;
  await sees("The sub-agent has received this");
  expect(await page.getByText("In tens.").count()).toBe(1);
  await page.locator("header").getByText("Done").waitFor();
});

test("a run that ends or needs its user is told once across tabs, by the browser or by a toast", async () => {
  const { page, context, button, sees, capture } = await world.openWindow({ notifies: true });
  // Under automation every tab has the focus, and the browser shows no notification.
  await context.addInitScript(() => {
    if (location.protocol === "about:") return;
    localStorage.removeItem("chital.notifications.focused");
    if (localStorage.getItem("chital.notify") === "off") localStorage.removeItem("chital.notify");
    Object.assign(window, { isAway: true, shown: [] });
    document.hasFocus = () => !window.isAway;
    window.Notification = class {
      static permission = "granted";
      static requestPermission = async () => "granted";
      constructor(title, { body }) {
        window.shown.push(Object.assign(this, { text: `${title} ${body}` }));
      }
      close() {}
    };
  });
  isHeld = true;
  await world.run("long", "Take long.", "running");
  await page.clock.install();
  await page.goto("/app/threads/long");
  await button("Stop").waitFor();
  await page.clock.fastForward(16_000);
  await button("Notify me").waitFor();
  await capture("offer");
  await button("Notify me").click();
  await page.getByRole("link", { name: "Inbox" }).click();
  const other = await context.newPage();
  await other.goto("/");
  const inEach = (work) => Promise.all([page, other].map((tab) => tab.evaluate(work)));
  const shown = async () => (await inEach(() => window.shown.map(({ text }) => text))).flat();
  await expect.poll(() => page.evaluate(() => localStorage.getItem("chital.notifications.state"))).toBeTruthy();

  isHeld = false;
  await expect.poll(shown).toEqual(["Done · Take long. At last."]);
  await expect.poll(() => inEach(() => document.title)).toEqual(["(1) Inbox · Chital", "(1) New task · Chital"]);
  await inEach(() => window.shown[0]?.onclick());
  expect([page.url(), other.url()].filter((url) => url.endsWith("/app/threads/long"))).toHaveLength(1);

  await page.evaluate(() => void ((window.isAway = false), dispatchEvent(new Event("focus"))));
  await expect.poll(() => other.title()).not.toContain("(1)");
  await world.run("asks", "Ask me.", "waiting");
  const toast = page.getByRole("link", { name: "Has a question · Ask me." });
  await toast.waitFor();
  await capture("toast");
  await toast.click();
  await sees("Which colour?");
  expect(await shown()).toHaveLength(1);
  await context.close();
});
