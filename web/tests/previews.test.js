// An app that the agent serves, in the panel and in a tab of its own.

import { createSocket } from "node:dgram";
import { once } from "node:events";
import { readFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, test } from "vitest";

import { seriousFindings, startWorld } from "./browser.js";
import { call, write } from "./rig.js";

const APP = readFileSync("../crates/chital/tests/fixtures/preview_app.py", "utf8");
const stun = createSocket("udp4");
const reached = [];
const outside = createServer((request, response) => response.end(String(reached.push(request.url))));
let world;

const scripts = {
  "Serve it": [
    write("workspace/app.py", APP),
    call("preview", { command: "python3 app.py 127.0.0.1 8001", port: 8001 }),
    call("preview", { command: "python3 app.py 127.0.0.1 8000", port: 8000 }),
  ],
};

beforeAll(async () => {
  stun.on("message", () => reached.push("stun"));
  await Promise.all([once(stun.bind(0, "127.0.0.1"), "listening"), once(outside.listen(0, "127.0.0.1"), "listening")]);
  world = await startWorld(scripts);
  // The checks end the apps, so the first click has to start one again.
  await world.run("app", "Serve it.", "done", { contract: { checks: ["true"] } });
});
afterAll(() => Promise.all([world.stop(), stun.close(), outside.close()]));

async function openApp({ page, follow, button }, index = 1) {
  await follow("/app/threads/app");
  await button("Open the app").nth(index).click();
  return shownApp(page, 8001 - index);
}

async function shownApp(page, port) {
  await page.frameLocator("aside iframe").getByText(`"host": "localhost:${port}"`).waitFor();
  return (await page.locator("aside iframe").elementHandle()).contentFrame();
}

const shout = () =>
  new Promise((resolve, reject) => {
    const socket = Object.assign(new WebSocket("/socket"), { onerror: reject, onmessage: ({ data }) => resolve(data) });
    socket.onopen = () => socket.send("hello");
  });

test("a card opens the app, which has cookies and WebSockets, and comes back after a run's checks", async () => {
  const frame = await openApp(world);
  expect(await frame.evaluate(shout)).toBe("HELLO");
  await frame.evaluate(() => fetch("/?set-cookie=session%3D1"));
  const seen = await frame.evaluate(async () => (await fetch("/?status=302&location=/next")).json());
  expect(seen["the app saw"].cookie).toBe("session=1");
  expect(await seriousFindings(world.page)).toEqual([]);
  await world.capture("port-preview");

  await world.api("POST /api/v1/threads/app/messages", { text: "Again.", contract: { checks: ["true"] } });
  await expect.poll(() => frame.isDetached()).toBe(true);
  expect(await (await shownApp(world.page, 8000)).evaluate(shout)).toBe("HELLO");
});

test("in a tab of its own, its scripts reach neither Chital, nor another preview, nor another site", async () => {
  const user = await world.openWindow();
  const sibling = new URL((await openApp(user, 0)).url()).origin;
  await user.button("Open the app").nth(1).click();
  await shownApp(user.page, 8000);
  const [tab] = await Promise.all([user.context.waitForEvent("page"), user.button("Open in a new tab").click()]);
  await tab.getByText('"host": "localhost:8000"').waitFor();
  expect(await tab.evaluate(shout)).toBe("HELLO");
  const known = await tab.evaluate(() => [document.cookie, document.referrer, opener, navigation.activation.from?.url]);
  expect(known.filter(Boolean)).toEqual([new URL("/.chital/enter", tab.url()).href]);

  const site = `http://127.0.0.1:${outside.address().port}`;
  const tries = async ([urls, stunPort]) => {
    const connection = new RTCPeerConnection({ iceServers: [{ urls: `stun:127.0.0.1:${stunPort}` }] });
    connection.createDataChannel("x");
    await connection.setLocalDescription();
    const requests = urls.map((url) => fetch(url, { mode: "no-cors", credentials: "include" }));
    const worker = navigator.serviceWorker.register("/?content-type=text/javascript");
    return (await Promise.allSettled([...requests, worker])).map(({ status }) => status);
  };
  const urls = [`${world.server.url}/api/v1/auth/me`, sibling, site];
  expect(await tab.evaluate(tries, [urls, stun.address().port])).toEqual(Array(4).fill("rejected"));
  await tab.evaluate((url) => void (location.href = url), site);
  await expect.poll(() => tab.url()).toMatch(/^chrome-error:/);
  expect(reached).toEqual([]);
  // The browser logs what it has refused.
  user.faults.splice(0);
  await user.context.close();
});

test("a browser that cannot hold a page to the policy opens it only when the user says so", async () => {
  const user = await world.openWindow();
  await user.context.addInitScript(() => delete window.RTCPeerConnection);
  await user.follow("/app/threads/app");
  await user.button("Open the app").nth(1).click();
  const frame = user.page.frameLocator("aside iframe");
  await frame.getByText("cannot hold the app to the network policy").waitFor();
  await user.capture("port-preview-consent");
  await frame.getByRole("button", { name: "Open it anyway" }).click();
  await shownApp(user.page, 8000);
  await user.context.close();
});
