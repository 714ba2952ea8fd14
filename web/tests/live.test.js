// Watching the agent's browser, signing in by taking it over, and keeping that sign-in for the project.

import { once } from "node:events";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, test } from "vitest";

import { PHONE, seriousFindings, startWorld } from "./browser.js";
import { call } from "./rig.js";

const [NAME, TYPED, PASTED, SESSION] = ["张伟明", "Tr0ub4dor&", "pasted-3f9a", "session-7c1e55d0b2"];
const at = (top) =>
  `style="position: absolute; left: 40px; top: ${top}px; width: 400px; height: 80px; font-size: 30px"`;
const FORM = `<title>Sign in</title><form method="post" action="/login">
  <input name="name" aria-label="Name" ${at(20)}><input name="password" type="password" aria-label="Password" ${at(120)}>
  <button ${at(220)}>Sign in</button></form>`;
const LONG = `<title>Long</title><body style="height: 5000px" onscroll="fetch('/note?scrolled')">
  <button ${at(20)} onclick="fetch('/note?' + prompt('Your code?'))">Ask</button>
  <a href="/" target="_blank" ${at(120)}>Another tab</a>`;

/** What the site's forms and scripts have sent to it. */
const received = [];
const site = createServer(async (request, response) => {
  const send = (html) => response.writeHead(200, { "content-type": "text/html; charset=utf-8" }).end(html);
  if (request.url === "/login") {
    received.push(Object.fromEntries(new URLSearchParams(String(Buffer.concat(await request.toArray())))));
    return response.writeHead(303, { location: "/", "set-cookie": `session=${SESSION}; HttpOnly` }).end();
  }
  if (request.url.startsWith("/note?")) return send(String(received.push(request.url.slice(6))));
  if (request.url === "/long") return send(LONG);
  const isSignedIn = request.headers.cookie?.includes(SESSION);
  send(isSignedIn ? "<title>Orders</title><h1>Three open orders</h1><a href='/'>Refresh the list</a>" : FORM);
});
let world, host;

/** The click takes its number from the page that the model was last shown. */
const clickOn = (name) => () =>
  call("browser_click", { ref: Number(new RegExp(`(\\d+): ${name}`).exec(lastResult())[1]) });
const lastResult = () => JSON.stringify(world.model.requests.at(-1).last.content);
const visit = (path) => () => call("browser_navigate", { url: `http://${host}${path}` });
const scripts = {
  "Count my orders": [visit("/"), call("browser_hand_over", { reason: "Please sign in to the shop." })],
  "handed the browser back": [call("browser_snapshot", {}), clickOn("Refresh the list"), { text: "You have three." }],
  "Look at the shop": [visit("/")],
  "Open the long page": [visit("/long")],
};

beforeAll(async () => {
  await once(site.listen(0, "127.0.0.1"), "listening");
  host = `127.0.0.1:${site.address().port}`;
  world = await startWorld(scripts, () => ({ permissions: { network: { allow: [host] } } }));
});
afterAll(() => Promise.all([world.stop(), site.close().closeAllConnections()]));

const pictureOf = (page) => page.locator("aside img");

/** Where a point of the agent's page is in the user's picture of it. */
async function pointAt(page, x, y) {
  const picture = pictureOf(page);
  const scale = (await picture.boundingBox()).width / Number(await picture.getAttribute("width"));
  return { position: { x: x * scale, y: y * scale } };
}

test("the user signs in by taking over, unseen, and the project keeps that sign-in until it is forgotten", async () => {
  const { page, context, api, button, sees, follow, run, model, conversation, capture } = world;
  // The run begins before the UI has told the server the user's time zone.
  await run("orders", `Count my orders at http://${host}.`, "waiting");
  await follow("/app/threads/orders");
  await page.getByRole("link", { name: "Open the browser" }).click();
  await page.getByAltText("The browser's page: Sign in").waitFor();
  await button("Take over").click();
  await sees("You are in control");

  await pictureOf(page).click(await pointAt(page, 200, 60));
  const inputMethod = await context.newCDPSession(page);
  await inputMethod.send("Input.imeSetComposition", { text: "zhangweiming", selectionStart: 12, selectionEnd: 12 });
  await capture("live-composing");
  await inputMethod.send("Input.insertText", { text: NAME });
  await page.keyboard.press("Tab");
  await page.keyboard.type(`${TYPED}x`);
  await page.keyboard.press("Backspace");
  await context.grantPermissions(["clipboard-write"]);
  await page.evaluate((text) => navigator.clipboard.writeText(text), PASTED);
  await page.keyboard.press("Control+v");
  await page.keyboard.press("Enter");
  await page.getByAltText("The browser's page: Orders").waitFor();
  expect(received.splice(0)).toEqual([{ name: NAME, password: TYPED + PASTED }]);
  expect(await seriousFindings(page)).toEqual([]);

  await page.getByLabel("Keep this sign-in for the project").check();
  await capture("live-taken-over");
  await button("Hand back").click();
  await sees("Kept the sign-in at 127.0.0.1.");
  await conversation.getByText("You have three.").waitFor();
  await button(/^Click\s*Refresh the list/, conversation).waitFor();
  await capture("live-handed-back");
  const journal = JSON.stringify(await api("GET /api/v1/threads/orders/events"));
  const requests = model.requests.map(({ bytes }) => bytes).join();
  for (const record of [journal, requests]) {
    expect(record).toContain("Three open orders");
    for (const secret of [NAME, TYPED, PASTED, SESSION]) expect(record).not.toContain(secret);
  }
  const audit = await api("GET /api/v1/threads/orders/audit");
  expect(audit.filter(({ action }) => action === "attach")).toMatchObject([{ subject: "browser" }]);

  const look = `Look at the shop at http://${host}.`;
  await run("second", look);
  expect(lastResult()).toContain("Three open orders");

  await page.goto("/app/projects/default?tab=settings");
  await button("Forget 127.0.0.1").scrollIntoViewIfNeeded();
  await capture("live-sign-ins");
  await world.save("Forget 127.0.0.1", {}, "Forget");
  await sees("No kept sign-ins");
  // This thread's browser is still open.
  const asked = model.requests.length;
  await api("POST /api/v1/threads/second/messages", { text: look });
  await expect.poll(() => model.requests.length).toBe(asked + 2);
  expect(lastResult()).toContain("Password");
  await run("third", look);
  expect(lastResult()).toContain("Password");
});

test("the wheel, a dialog, tabs and the address work, and a reload or a lost connection leaves the user in control", async () => {
  const { page, button, sees, follow, run, capture } = world;
  await run("long", `Open the long page at http://${host}/long.`);
  await follow("/app/threads/long");
  await button("Live").click();
  await button("Take over").click();
  await sees("You are in control");
  const sockets = [];
  await page.routeWebSocket(/live/, (socket) => {
    socket.connectToServer();
    sockets.push(socket);
  });
  await page.reload();
  await sees("You are in control");
  await sockets[0].close({ code: 4000 });
  await expect.poll(() => sockets.length).toBe(2);
  await sees("You are in control");

  await pictureOf(page).click(await pointAt(page, 200, 60));
  await sees("Your code?");
  await capture("live-dialog");
  await page.locator("aside").getByLabel("Your answer").fill("4711");
  await page.keyboard.press("Enter");
  await expect.poll(() => received).toContain("4711");

  await pictureOf(page).click(await pointAt(page, 200, 160));
  await page.getByAltText("The browser's page: Sign in").waitFor();
  await page.keyboard.press("Escape");
  await page.keyboard.press("Escape");
  await expect.poll(() => page.evaluate(() => document.activeElement.tagName)).toBe("DIV");
  await button("Long").click();
  await page.getByAltText("The browser's page: Long").waitFor();
  await pictureOf(page).hover();
  await page.mouse.wheel(0, 300);
  await expect.poll(() => received).toContain("scrolled");

  await page.getByLabel("Address").fill(`${host}/`);
  await page.keyboard.press("Enter");
  await page.getByAltText("The browser's page: Sign in").waitFor();
  await button("Hand back").click();
  await sees("You are watching");
});

test("on a phone, a tap clicks and a button brings up the keyboard", async () => {
  await world.run("phone", `Look at the shop at http://${host}.`);
  const { page, button, sees, capture } = await world.openWindow(PHONE);
  await page.goto("/app/threads/phone");
  await button("实时").tap();
  await button("接管").tap();
  await sees("由你操作");
  await pictureOf(page).tap(await pointAt(page, 200, 60));
  await button("显示键盘").tap();
  await page.keyboard.insertText("小李");
  await capture("live-phone");
  expect(await page.evaluate(() => document.documentElement.scrollWidth)).toBe(PHONE.viewport.width);
  await pictureOf(page).tap(await pointAt(page, 200, 260));
  await expect.poll(() => received).toContainEqual({ name: "小李", password: "" });
});
