// What an agent puts before the user: a call to approve, and a page to preview.

import { createSocket } from "node:dgram";
import { once } from "node:events";
import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";

import { PHONE, startWorld } from "./browser.js";
import { bash, write } from "./rig.js";

const stun = createSocket("udp4");
let world;
let packets = 0;

function callingScript() {
  return `<script>
    const connection = new RTCPeerConnection({ iceServers: [{ urls: 'stun:127.0.0.1:${stun.address().port}' }] });
    connection.createDataChannel('x');
    connection.setLocalDescription().then(() => document.body.append('called'));
  </script>`;
}

const scripts = {
  "Tidy up": [bash("echo push 你好 '\u202ea\u200bb\u{e0041}' אב 12")],
  "Write a page": [
    () => write("outputs/page.html", `<body><h1>季度报告 — café</h1>${callingScript()}`),
    () => write("outputs/nested.html", `<iframe srcdoc="<body>${callingScript()}"></iframe>`),
  ],
};

beforeAll(async () => {
  stun.on("message", () => packets++);
  await once(stun.bind(0, "127.0.0.1"), "listening");
  world = await startWorld(scripts, () => ({ permissions: { execution: { ask: ["echo push*"] } } }));
  await world.run("page", "Write a page.");
});
afterAll(() => Promise.all([world.stop(), stun.close()]));

test("an approval spells out invisible characters, and shows a command in the order in which it runs", async () => {
  const { page, button, follow, run, capture } = world;
  await run("tidy", "Tidy up.", "waiting");
  for (const path of ["/app/inbox", "/app/threads/tidy"]) {
    await follow(path);
    const command = page.getByRole("group", { name: /Allow this use/ }).locator("pre");
    expect(await command.textContent()).toBe(String.raw`echo push 你好 '\u{202e}a\u{200b}b\u{e0041}' אב 12`);
    expect(await command.evaluate((element) => getComputedStyle(element).unicodeBidi)).toBe("bidi-override");
  }
  expect(await world.conversation.textContent()).not.toContain("\u202e");
  await capture("approval-invisible");
  await button("Change…").click();
  expect(await page.getByLabel("Arguments, as JSON").inputValue()).toContain(String.raw`'\u202ea\u200bb\udb40\udc41'`);
  await button("Cancel").click();
});

async function openPreview({ page, follow }, name = "page.html") {
  await follow("/app/threads/page");
  await page.locator("header button:has(.lucide-folder-open)").click();
  await page.locator("aside li button", { hasText: name }).last().click();
  return page.frameLocator("aside iframe");
}

test("a page in UTF-8 needs no charset, and its scripts run but cannot use WebRTC", async () => {
  const frame = await openPreview(world);
  expect(await frame.locator("h1").textContent()).toBe("季度报告 — café");
  await frame.getByText("called").waitFor();
  // A frame inside the page has globals of its own. Chromium may end the preview's process when that one tries.
  const other = await world.openWindow();
  await Promise.all([other.page.waitForResponse(/preview.*nested/), openPreview(other, "nested.html")]);
  await sleep(3000);
  expect(packets).toBe(0);
  await other.context.close();
});

test("in a browser that cannot block WebRTC, they run only when the user says so", async () => {
  const user = await world.openWindow(PHONE);
  await user.page.route("/preview/**", async (route) => {
    const response = await route.fetch();
    const headers = response.headers();
    delete headers["connection-allowlist"];
    await route.fulfill({ response, headers });
  });
  const frame = await openPreview(user);
  await frame.locator("h1").waitFor();
  await sleep(2000);
  expect([await frame.getByText("called").count(), packets]).toEqual([0, 0]);
  await user.capture("preview-without-scripts");
  await user.button("运行脚本").click();
  await expect.poll(() => packets).toBeGreaterThan(0);
  await user.context.close();
});
