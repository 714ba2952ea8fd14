import { afterAll, beforeAll, expect, test } from "vitest";

import { PHONE, seriousFindings, startWorld } from "./browser.js";
import { call } from "./rig.js";

const [TOKEN, TYPED] = ["tok-0123456789abcdefghij", "only-mine-42"];
const SIGN_IN = `seq 40; echo $TOKEN | fold -w 9; read -p '用户名: ' name; read -sp 'Password: ' word; echo
echo "$name gave \${#word} characters"; read; stty size; read; exit 3`;

const scripts = {
  "Sign me in": [
    call("bash", { command: SIGN_IN, terminal: true, secrets: ["TOKEN"] }),
    call("terminal", { id: "job-1.1", text: "安娜" }),
    call("ask_clarification", { question: "Please type your password into the terminal." }),
    call("terminal", { id: "job-1.1", text: "typed blindly" }),
    { text: "You are signed in." },
  ],
};

let world;
const config = () => ({ secrets: { TOKEN }, permissions: { secrets: { allow: ["TOKEN"] } } });
beforeAll(async () => (world = await startWorld(scripts, config)));
afterAll(() => world.stop());

test("the user types a password into the agent's terminal, and it stays theirs", async () => {
  const { page, sees, button, api, model, capture } = world;
  const screenOf = (page) => page.locator(".xterm-rows").innerText();
  // The first visit sets the user's time zone, which would give the thread a new sandbox.
  await Promise.all([page.waitForResponse((it) => it.request().method() === "PUT"), page.goto("/")]);
  await world.run("login", "Sign me in", "waiting");
  await page.goto("/app/threads/login");
  await button(/^Type 安娜/).waitFor();
  await button(/^Open the terminal/).click();
  await sees("It waits for input.");
  await expect.poll(() => screenOf(page)).toMatch(/40\n\*{9}\n\*{9}\n\*{6}\n用户名:\s安娜\nPassword:/);
  expect(await seriousFindings(page)).toEqual([]);

  await page.locator(".xterm-screen").click();
  await page.keyboard.type(`${TYPED}\n`);
  await expect.poll(() => screenOf(page)).toContain("gave 12 characters");
  await capture("terminal");
  await api("POST /api/v1/threads/login/messages", { text: "I have." });
  await sees("You are signed in.");
  const told = model.requests.at(-1);
  expect(told.last.content).toMatch(/安娜 gave 12 characters\n\[The user has typed.*\n\[Not sent.*typed blindly/);
  const journal = JSON.stringify(await api("GET /api/v1/threads/login/events"));
  expect(journal).toContain("gave 12 characters");
  for (const hidden of [TYPED, TOKEN]) expect(told.bytes + journal).not.toContain(hidden);

  const phone = await world.openWindow(PHONE);
  await phone.page.goto(page.url());
  await expect.poll(() => screenOf(phone.page)).toContain("gave 12 characters");
  await phone.capture("terminal-phone");

  const width = () => page.locator(".xterm-screen").evaluate((screen) => screen.clientWidth);
  const before = await width();
  await button("Fit to the panel").click();
  await expect.poll(width).not.toBe(before);
  await page.keyboard.press("Enter");
  const rows = await page.locator(".xterm-rows > div").count();
  await expect.poll(() => screenOf(phone.page)).toMatch(new RegExp(`\n${rows}\\s\\d+`));
  await page.keyboard.press("Enter");
  await sees("It has ended with exit code 3.");
  await phone.sees("已结束，退出码为 3。");
});
