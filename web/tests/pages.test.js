// Every page in both themes and on a phone: nothing that axe finds serious, and nothing wider than the screen.
// With CHITAL_SCREENSHOTS set to a folder, each is saved there.

import { once } from "node:events";
import { afterAll, beforeAll, expect, test } from "vitest";

import { PHONE, seriousFindings, startWorld } from "./browser.js";
import { JOBS, chatServer, searchEngine } from "./jobs.js";
import { PASSWORD } from "./rig.js";

const THREAD = "/app/threads/sales";
const click = (selector) => (page) => page.locator(selector).first().click();
const file = (thread, name, shows) => [`/app/threads/${thread}?panel=files&file=outputs/${name}`, `aside ${shows}`];

/** Each has its address, what it shows when it is ready, and what is done on it. */
const PAGES = {
  home: ["/", "textarea", (page) => page.locator("textarea").fill("/")],
  terms: ["/", "textarea", click("button:has(.lucide-sliders-horizontal)")],
  thread: [THREAD, "text=report.md"],
  calls: [
    THREAD,
    "text=report.md",
    async (page) => {
      for (const icon of ["file-pen", "search"]) await page.locator(`[data-index] button:has(.lucide-${icon})`).click();
      await page.getByText("Retail figures, part 2").waitFor();
    },
  ],
  approval: ["/app/threads/push", "fieldset"],
  question: ["/app/threads/ask", "fieldset"],
  running: ["/app/threads/tests", "text=test_orders_3"],
  missing: ["/app/threads/nothing", ".lucide-message-square-off"],
  files: [`${THREAD}?panel=files`, "aside li"],
  report: file("sales", "report.md", "img[src^=data]"),
  table: file("sales", "sales.csv", "td"),
  image: file("sales", "chart.svg", "img"),
  audio: file("media", "note.wav", "audio"),
  pdf: file("media", "blank.pdf", ":is([data-page] img, iframe, [role=alert])"),
  binary: file("media", "data.bin", ".lucide-file-question-mark"),
  plan: [`${THREAD}?panel=plan`, "aside svg path[d^=M]"],
  agent: [`${THREAD}?panel=plan&agent=a4`, "aside [data-index]"],
  timeline: [`${THREAD}?panel=timeline&step=6`, "aside .listing"],
  inbox: ["/app/inbox", "fieldset"],
  dashboard: ["/app/dashboard", "figure"],
  general: ["/app/settings", "textarea"],
  ...Object.fromEntries(
    ["models", "skills", "memory", "agents", "schedules", "keys", "storage", "users"].map((name) => [
      name,
      [`/app/settings/${name}`, "main li"],
    ]),
  ),
  model: ["/app/settings/models", "main li", click("main li button:has(.lucide-pencil)")],
  schedule: ["/app/settings/schedules", "main li", click("main li button:has(.lucide-pencil)")],
  channels: ["/app/settings/channels", "main li .text-bad", click("main button:has(.lucide-link-2)")],
  mcp: ["/app/settings/mcp", "main li .text-bad"],
  policy: ["/app/settings/policy", "summary", click("summary")],
  audit: ["/app/settings/audit", "main code"],
};

const LOOKS = {
  light: { colorScheme: "light" },
  dark: { colorScheme: "dark" },
  phone: { ...PHONE, colorScheme: "light" },
};
let world, engine, telegram;

beforeAll(async () => {
  await once((engine = searchEngine()).listen(0, "127.0.0.1"), "listening");
  const search = [{ provider: "searxng", base_url: `http://127.0.0.1:${engine.address().port}` }];
  await once((telegram = chatServer()).listen(0, "127.0.0.1"), "listening");
  const bot = { bot_token: "1:token", api_url: `http://127.0.0.1:${telegram.address().port}` };
  const channels = { telegram: bot, slack: { ...bot, app_token: "$SLACK_APP_TOKEN" } };
  const permissions = { execution: { ask: ["git push *"] } };
  const sandbox = { timeout_seconds: 3600 };
  world = await startWorld(JOBS, () => ({ permissions, web: { search }, channels, sandbox }));
  await world.run("media", "Make one of each kind of file.");
  await world.run("push", "Publish the site.", "waiting");
  await world.run("ask", "整理上季度的客户反馈", "waiting");
  await world.run("tests", "Run the test suite.", "running");
  await world.run("sales", "Compare our regions' sales in the third quarter, and write a report.", "done", {
    contract: { expect: ["report.md"] },
  });
});
afterAll(() => Promise.all([world.stop(), engine.close(), telegram.close()]));

test("what is made on the settings' pages is there, and can be changed and removed", async () => {
  const { page, button, sees, api, openSettings, save } = world;
  const fill = async (place, ...words) => {
    if (place) await openSettings(place);
    await save(...words);
  };
  await fill("memory", "Add a fact", { Fact: "Prefers miles" });
  await fill("", "Edit Prefers miles", { Fact: "Prefers metric units" });
  await fill("", "Add a fact", { Fact: "Has a cat" });
  await fill("", "Forget Has a cat", {}, "Forget");
  expect((await api("GET /api/memory")).facts.map(({ content }) => content)).toEqual(["Prefers metric units"]);

  await fill("agents", "Add an agent", { Name: "editor", "What it is for": "Tightens prose" });
  await fill("skills", "Write one", {
    Name: "house-style",
    "When to use it": "For reports: always.",
    Instructions: "Be brief.",
  });
  await page.getByRole("switch", { name: "house-style" }).click();
  await expect
    .poll(() => api("GET /api/skills/house-style"))
    .toMatchObject({ enabled: false, description: "For reports: always." });
  await fill("schedules", "Add a schedule", {
    Title: "Morning digest",
    Task: "Summarise the news.",
    Time: "07:30",
    "Time zone": "Asia/Shanghai",
  });
  expect((await api("GET /api/scheduled-tasks"))[0].schedule_spec).toEqual({ cron: "30 7 * * *" });
  await openSettings("channels");
  await sees("the variable SLACK_APP_TOKEN is not set");
  await button("Connect yours").click();
  telegram.say(await page.locator("main code").textContent());
  await sees("Telegram 42");
  await expect.poll(() => page.locator("main code").count()).toBe(0);
  await openSettings("schedules");
  await button("Edit Morning digest").click();
  await page.getByLabel("Report to").selectOption({ label: "Telegram · private" });
  await button("Save").click();
  await expect.poll(async () => (await api("GET /api/scheduled-tasks"))[0].report_to).toBeTruthy();

  await fill("keys", "Make a key", { Name: "Nightly script" }, "Make it");
  await sees(/chital_\w{8}_\w{48}/);
  await fill("users", "Add a user", { "Email address": "bob@example.com", Password: PASSWORD });
  await fill("mcp", "Add", { JSON: '{"mcpServers": {"tickets": {"command": "no-such-server"}}}' });
  await sees("no-such-server is not installed");

  await openSettings("models");
  await button("Edit main").click();
  await button("Test the connection").click();
  await sees("It works");
  await button("Save").click();
  await page.getByRole("dialog").waitFor({ state: "detached" });
  await world.run("after", "Say something.");

  await openSettings("policy");
  await page.locator("summary", { hasText: "Network" }).click();
  await page.getByLabel("Network: Allow").fill("*.example.com\n");
  await button("Save").click();
  await sees("Saved.");
  expect(await api("GET /api/v1/settings/permissions")).toMatchObject({
    network: { allow: ["*.example.com"] },
    execution: { ask: ["git push *"] },
  });
  await api("DELETE /api/threads/after");
});

test.each(["light", "phone"])("every page is reached by clicking, and left again: %s", async (look) => {
  const { page, context, follow, openSettings, sees } = await world.openWindow(LOOKS[look]);
  const settle = () => page.locator(".animate-pulse:visible").first().waitFor({ state: "detached" });
  const open = async (selector, shows) => {
    await page.locator(selector).first().click();
    await page.locator(shows).first().waitFor({ state: "attached" });
    await settle();
  };
  await openSettings("general");
  const settings = await page.locator("main nav a").all();
  expect(settings.length).toBeGreaterThanOrEqual(12);
  for (const link of settings) {
    await link.click();
    await expect.poll(() => link.getAttribute("aria-current")).toBe("page");
    await settle();
  }
  for (const name of ["inbox", "dashboard", "home", "approval", "question", "running", "thread"]) {
    await openSettings("general");
    await follow(PAGES[name][0]);
    await page.locator(PAGES[name][1]).first().waitFor({ state: "attached" });
  }
  await open("header button:has(.lucide-folder-open)", "aside li");
  await open("aside li button:has-text('report.md')", "aside img[src^=data]");
  await open("aside [role=tab] >> nth=1", "aside svg path[d^=M]");
  await open("aside button.card:enabled", "aside [data-index]");
  await open("aside [role=tab] >> nth=2", "aside li button");
  await open("aside li button", "aside [role=tabpanel] [role=tab]");
  await open("aside [role=tab] >> nth=3", "aside code");
  await page.locator("aside button:has(.lucide-x, .lucide-arrow-left):visible").first().click();
  await sees("report.md");
  await follow("/");
  await context.close();
});

test("a page that crashes is noticed, although the rest of the app goes on", async () => {
  const { page, context, faults, openSettings, sees } = await world.openWindow();
  await page.route("/api/v1/keys", (route) => route.fulfill({ json: {} }));
  await openSettings("keys");
  await sees("This could not be loaded");
  expect(faults.splice(0).join()).toContain("is not a function");
  await context.close();
});

test("a phone shows the run's status and what waits, and its buttons are large enough for a finger", async () => {
  const { page, context, follow } = await world.openWindow(PHONE);
  await follow("/app/threads/push");
  await page.locator("header").getByText("等你处理").waitFor();
  await page.locator("header").getByRole("status", { name: "2 项待处理" }).waitFor();
  await page.locator("fieldset").waitFor();
  const sides = await page
    .locator("main button:has(svg):visible")
    .evaluateAll((buttons) => buttons.flatMap((it) => [it.offsetWidth, it.offsetHeight]));
  expect(Math.min(...sides)).toBeGreaterThanOrEqual(44);
  await context.close();
});

const SIDE_BY_SIDE = { concurrent: true, timeout: 600_000 };

test.each(Object.keys(LOOKS))("every page is accessible and fits: %s", SIDE_BY_SIDE, async (look) => {
  const { page, context, faults } = await world.openWindow(LOOKS[look]);
  const inspect = async (name) => {
    await page.locator(".animate-pulse").first().waitFor({ state: "detached" });
    if (process.env.CHITAL_SCREENSHOTS) {
      await page.waitForTimeout(name === "pdf" ? 4000 : 500);
      await page.screenshot({ path: `${process.env.CHITAL_SCREENSHOTS}/${name}-${look}.png`, animations: "disabled" });
    }
    const isWide = await page.evaluate(() =>
      [document.documentElement, ...document.querySelectorAll("main, main > div > div, [role=region]")].some(
        (it) => it.scrollWidth > it.clientWidth,
      ),
    );
    faults.push(
      ...[...(await seriousFindings(page)), ...(isWide ? ["it is too wide"] : [])].map((fault) => `${name}: ${fault}`),
    );
  };
  for (const [name, [address, ready, act]] of Object.entries(PAGES)) {
    await page.goto(address);
    await page.locator(ready).first().waitFor({ state: "attached" });
    await act?.(page);
    await inspect(name);
  }
  if (look === "phone") {
    await page.getByRole("button", { name: "导航" }).click();
    await inspect("drawer");
  }
  await context.clearCookies();
  await page.goto("/");
  await page.locator("form").waitFor();
  await inspect("sign-in");
  expect(faults).toEqual([]);
  await context.close();
});
