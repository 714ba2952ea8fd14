import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";

import { startWorld } from "./browser.js";
import { bash, call, write } from "./rig.js";

const WORDS = Array.from({ length: 60 }, (_, n) => `词${n}`);
const gates = { words: 0, held: true };

async function* asAllowed() {
  for (const [n, word] of WORDS.entries()) {
    while (n >= gates.words) await sleep(10);
    yield `${word} `;
  }
}

async function afterHold() {
  while (gates.held) await sleep(10);
  return bash("echo seen");
}

const PAGE = `<script src="own.js"></script><body><script>
  const tell = (name, promise) => promise.then(() => "reached", () => "blocked").then((how) => document.body.append(name + " " + how + ". "));
  tell("parent", new Promise((resolve) => resolve(parent.document.title)));
  tell("api", fetch("/api/v1/threads", { mode: "no-cors", credentials: "include" }));
  tell("uploads", fetch("../workspace/private.key"));
  tell("own", new Promise((resolve) => resolve(own)));
</script>`;

const scripts = {
  "Count slowly": [
    { text: "First a command.", ...bash("echo once >> /mnt/user-data/outputs/log") },
    () => ({ text: asAllowed() }),
  ],
  "Push it": [
    bash("echo pushed; # git"),
    bash("echo push again"),
    call("ask_clarification", { question: "Which branch?", options: ["main", "next"] }),
  ],
  "An agent says": [
    bash("cat ../outputs/sum.txt"),
    { text: JSON.stringify({ criteria: [{ criterion: "The sum is right", evidence: "2 + 3 is 5.", met: true }] }) },
  ],
  "Sum it": [write("outputs/sum.txt", "5\n"), { text: "The sum is in sum.txt." }],
  "Deploy it": [{ text: "BLOCKED: I need the key." }],
  "Write twice": [
    write("outputs/a.txt", "one\n"),
    call("str_replace", { path: "/mnt/user-data/outputs/a.txt", old_str: "one", new_str: "two" }),
    { text: "Wrote twice." },
  ],
  "Write once": [write("outputs/b.txt", "b\n"), { text: "Wrote once." }],
  "Hold on": [afterHold],
  "Print and wait": [bash("echo early-$((6 * 7)); sleep 600")],
  "Be hostile": [
    write("outputs/own.js", "const own = 1;"),
    write("workspace/private.key", "private"),
    write("outputs/page.html", PAGE),
    () => ({
      text: `<img src=x onerror="document.title='ran'"><script>document.title='ran'</script>\n\n[click](javascript:alert(1)) ![pixel](${world.model.url}/pixel.png)`,
    }),
  ],
  "Go far": Array.from({ length: 300 }, (_, n) => ({
    text: `Step number ${n + 1}.`,
    ...write("workspace/n.txt", String(n)),
  })),
};
let world;

beforeAll(async () => {
  world = await startWorld(scripts, () => ({ permissions: { execution: { ask: ["echo push*"] } } }));
});
afterAll(() => world.stop());

async function start(text) {
  await world.page.goto("/");
  await world.send(text);
  await world.page.waitForURL(/threads/);
  return new URL(world.page.url()).pathname.split("/").at(-1);
}

const isDone = () => world.page.getByRole("main").getByText("Done", { exact: true }).waitFor();

test("a reload and a kill of the server in mid-reply lose and double no text", async () => {
  const { page, server, conversation, sees, api } = world;
  const shown = async () => (await conversation.innerText()).match(/词\d+/g) ?? [];
  const allow = (count) => expect.poll(shown).toEqual(WORDS.slice(0, (gates.words = count)));
  const id = await start("Count slowly.");
  await allow(10);
  await page.reload();
  await allow(10);
  await allow(25);
  await server.kill();
  await sees("The server cannot be reached");
  expect(await shown()).toEqual(WORDS.slice(0, 25));
  await server.start();
  await sees("Resumed");
  await allow(40);
  await allow(60);
  await isDone();

  const text = await conversation.innerText();
  expect(await shown()).toEqual(WORDS);
  expect(
    ["Count slowly.", "First a command.", "Cut off by a crash"].map((words) => text.split(words).length - 1),
  ).toEqual([1, 1, 1]);
  expect((await api(`GET /api/v1/threads/${id}/receipt`)).deliverables[0].size).toBe("once\n".length);
});

test("an approval is given inline, another denied in the inbox, and a question answered", async () => {
  const { page, button, sees, model } = world;
  await start("Push it.");
  await button("Allow once").click();
  await page
    .getByRole("group", { name: /Allow this use/ })
    .getByText("again")
    .waitFor();
  expect(model.requests.at(-1).last.content).toContain("pushed");

  await page.getByRole("link", { name: /Inbox/ }).click();
  await button("Deny…").click();
  await page.getByLabel("What should the agent know?").fill("Once is enough.");
  await button("Deny").click();
  await sees("Which branch?");
  expect(model.requests.at(-1).last.content).toContain("Once is enough.");
  await button("next").click();
  await sees("Nothing needs you");
  await expect.poll(() => JSON.stringify(model.requests.at(-1).last)).toContain("next");
});

test("a step shows its diff, files and exact request, and is forked from and rewound to", async () => {
  const { page, button, sees, conversation, model } = world;
  const id = await start("Write twice.");
  await isDone();
  const sent = model.requests.at(-2).bytes;
  await button("Timeline").click();
  await button(/^Step 2/, page.getByRole("list", { name: "Steps" })).click();
  await expect.poll(() => page.getByRole("tabpanel", { name: "Changes" }).textContent()).toContain("-one+two");
  await page.getByRole("tab", { name: "Request" }).click();
  const [download] = await Promise.all([
    page.waitForEvent("download"),
    page.getByRole("link", { name: "Download", exact: true }).click(),
  ]);
  expect(readFileSync(await download.path(), "utf8")).toBe(sent);

  await button(/^Step 1/, page.getByRole("list", { name: "Steps" })).click();
  await button("Fork from here").click();
  await sees("Forked from another thread");
  expect(await conversation.innerText()).not.toContain("Wrote twice.");
  await page.goto(`${page.url()}?panel=files&file=outputs/a.txt`);
  await page.getByRole("complementary").getByText("one", { exact: true }).waitFor();

  await page.goto(`/app/threads/${id}?panel=timeline&step=1`);
  await button("Rewind to here").click();
  await button("Rewind").click();
  await conversation.getByText("Rewound to step 1").waitFor();
  await button(/^Step 2.*\(rewound\)/, page.getByRole("list", { name: "Steps" })).waitFor();
  expect(await conversation.innerText()).not.toContain("Wrote twice.");
  await button("Go on").click();
  await conversation.getByText("Wrote twice.").waitFor();
});

test("an edited message runs again from before it, with the files as they were", async () => {
  const { page, button, conversation, api } = world;
  const id = await start("Write twice.");
  await isDone();
  await button("Edit and run again").click();
  await page.getByRole("dialog").getByRole("textbox").fill("Write once.");
  await button("Run again").click();
  await conversation.getByText("Wrote once.").waitFor();
  expect(await conversation.innerText()).not.toContain("twice");
  expect((await api(`GET /api/v1/threads/${id}/files`)).map(({ path }) => path)).toEqual(["outputs/b.txt"]);
});

test("no memory and a budget hold for a follow-up and a rerun", async () => {
  const { page, button, send, api } = world;
  await page.goto("/");
  await page.getByTitle("Model, mode and agent").click();
  await page.getByLabel("Recall from memory").uncheck();
  await page.getByLabel("Steps").fill("7");
  await button("Apply").click();
  await send("Write once.");
  await isDone();
  const starts = async () => {
    const events = await api(`GET /api/v1/threads/${page.url().split("/").pop()}/events`);
    return events.filter(({ type }) => type === "run_started").map(({ limits, memory }) => [limits.max_steps, memory]);
  };
  await page.reload();
  await page.getByText("No memory").waitFor();
  await send("Write once more.");
  await expect.poll(starts).toHaveLength(2);
  await button("Run again from here").first().click();
  await expect.poll(starts).toEqual(Array(3).fill([7, undefined]));
});

test("a run is steered, queued behind, watched while it prints, stopped and taken up again", async () => {
  const { button, sees, send, conversation, model } = world;
  await start("Hold on.");
  await button("Stop").waitFor();
  await send("Use metres.");
  await sees("The agent sees this at its next step");
  await send("Never mind.", "Alt+Enter");
  await button("Withdraw").click();
  await button("Withdraw").waitFor({ state: "detached" });
  await send("Print and wait.", "Alt+Enter");
  await sees("Queued");
  gates.held = false;
  await sees("early-42");
  expect(model.requests.some(({ last }) => JSON.stringify(last).includes("Use metres."))).toBe(true);
  await button("Stop").click();
  await button("Go on").click();
  await isDone();
  expect(await conversation.innerText()).not.toContain("Never mind.");
});

test("Enter during composition does not send, a slash offers skills, and files are pasted and dropped", async () => {
  const { page, context, button, sees } = world;
  await page.goto("/");
  const [box, session] = [page.getByRole("textbox", { name: "Message" }), await context.newCDPSession(page)];
  await box.focus();
  await session.send("Input.imeSetComposition", { text: "nihao", selectionStart: 5, selectionEnd: 5 });
  await session.send("Input.dispatchKeyEvent", {
    type: "rawKeyDown",
    key: "Enter",
    code: "Enter",
    windowsVirtualKeyCode: 229,
  });
  await session.send("Input.insertText", { text: "你好" });
  await page.reload();
  expect([await box.inputValue(), new URL(page.url()).pathname]).toEqual(["你好", "/"]);

  await box.fill("/deep");
  await page.getByRole("option", { name: /deep-research/ }).waitFor();
  await page.keyboard.press("Enter");
  expect(await box.inputValue()).toBe("/deep-research ");

  await box.evaluate(async (element) => {
    const holding = (name) => {
      const data = new DataTransfer();
      data.items.add(new File(["x"], name));
      return data;
    };
    element.dispatchEvent(new ClipboardEvent("paste", { clipboardData: holding("pasted.png"), bubbles: true }));
    await new Promise((resolve) => setTimeout(resolve, 100));
    document.body.dispatchEvent(new DragEvent("drop", { dataTransfer: holding("dropped.txt"), bubbles: true }));
  });
  await box.fill("/deep-research Look.");
  await button("Send").click();
  await sees("Loaded the skill deep-research");
  await Promise.all(["pasted.png", "dropped.txt"].map((name) => button(name).waitFor()));
});

test("a model's text never runs or loads anything, and its page runs with no way out", async () => {
  const { page, conversation, context } = world;
  const requested = [];
  page.on("request", (request) => requested.push(request.url()));
  await start("Be hostile.");
  await isDone();
  expect(await conversation.innerText()).toContain("<script>document.title='ran'</script>");
  expect(await conversation.locator("img, script, a[href^=javascript]").count()).toBe(0);
  expect([await page.title(), requested.filter((url) => url.includes("pixel"))]).toEqual(["Be hostile. · Chital", []]);

  await page.goto(`${page.url()}?panel=files&file=outputs/page.html`);
  const said = async () =>
    (await page.frameLocator("iframe").locator("body").innerText()).split(/\. ?/).filter(Boolean).sort();
  await expect.poll(said).toEqual(["api blocked", "own reached", "parent blocked", "uploads blocked"]);
  const [address, tab] = [await page.locator("iframe").getAttribute("src"), await context.newPage()];
  expect((await tab.goto(address)).status()).toBe(403);
  expect((await context.request.get(address.replace("page.html", "..%2Fworkspace%2Fprivate.key"))).status()).toBe(404);
  await tab.close();
});

test("a long thread opens at its end, has only the rows in view, and stays where the reader scrolls", async () => {
  const { page, run, conversation, button } = world;
  await run("far", "Go far.");
  await page.goto("/app/threads/far");
  const isInView = (text) =>
    conversation
      .getByText(text)
      .evaluate((element) => Math.abs(element.getBoundingClientRect().top - innerHeight / 2) < innerHeight / 2);
  await expect.poll(() => isInView("Step number 300.")).toBe(true);
  expect(await conversation.locator("[data-index]").count()).toBeLessThan(80);
  await conversation.hover();
  await expect
    .poll(async () => (await page.mouse.wheel(0, -20_000), conversation.getByText("Go far.").count()))
    .toBe(1);
  await button("To the newest").click();
  await expect.poll(() => isInView("Step number 300.")).toBe(true);
});

test("a receipt says how far the work was checked, and a blocked run says so", async () => {
  const { page, button, sees, send, run } = world;
  await run("unreviewed", "Sum it.");
  await page.goto("/app/threads/unreviewed");
  await Promise.all(["Checked, not reviewed", "Not reviewed: the review is off"].map(sees));

  await page.getByRole("link", { name: "New task" }).click();
  await button("Checks").click();
  await page.getByLabel("Review").selectOption("auto");
  await button("Apply").click();
  await send("Sum it.");
  await Promise.all(["Checked and reviewed", "The sum is right", "2 + 3 is 5.", "of that, the review"].map(sees));
  if (process.env.CHITAL_SCREENSHOTS) await page.screenshot({ path: `${process.env.CHITAL_SCREENSHOTS}/reviewed.png` });

  await send("Deploy it.");
  await Promise.all(["The agent could not do the job", "Nothing was checked", /^Blocked$/].map(sees));
  if (process.env.CHITAL_SCREENSHOTS) await page.screenshot({ path: `${process.env.CHITAL_SCREENSHOTS}/blocked.png` });
});
