// Chromium, on a server that is set up and has a model.

import { existsSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { afterEach, expect, vi } from "vitest";

import { EMAIL, KEY, PASSWORD, startModel, startServer } from "./rig.js";

export function launch() {
  const onPath = process.env.PATH.split(":").flatMap((folder) =>
    ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)),
  );
  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1, EXCLUDE *.localhost"];
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath.find(existsSync), args });
}

export const PHONE = { locale: "zh-CN", viewport: { width: 390, height: 780 }, isMobile: true, hasTouch: true };

const allFaults = [];
afterEach(() => expect(allFaults.flatMap((faults) => faults.splice(0))).toEqual([]));

/** `faults` collects what any tab throws or logs as an error, and requests outside `/api/v1`. A test that leaves one there fails. */
export async function openPage(browser, server, { notifies = false, ...options } = {}) {
  const context = await browser.newContext({
    baseURL: server.url,
    locale: "en",
    viewport: { width: 1440, height: 900 },
    ...options,
  });
  // The toasts of runs that end would cover the pages of the tests that are about something else.
  if (!notifies)
    await context.addInitScript((url) => origin === url && localStorage?.setItem("chital.notify", "off"), server.url);
  const [page, faults] = [await context.newPage(), []];
  allFaults.push(faults);
  context.on("weberror", (failure) => faults.push(failure.error().message));
  // An error that React catches at a boundary is only logged.
  context.on("console", (message) => {
    // Tests provoke refusals and outages. A preview is an agent's page, which is there to be refused.
    // Chromium's own PDF viewer logs an error when it asks for a password.
    const isExpected =
      /^(Failed to load resource|Blocked autofocusing)/.test(message.text()) ||
      /\/preview\/(?!probe)|\/\/p\d+-\w+\.localhost/.test(message.location().url + message.text());
    if (message.type() === "error" && !isExpected) faults.push(message.text());
  });
  context.on("request", (request) => {
    const { origin, pathname } = new URL(request.url());
    if (origin === server.url && /^\/api\/(?!v1\/)/.test(pathname))
      faults.push(`${pathname} is not Chital's own route`);
  });
  const api = async (route, data) => {
    const [[method, path], csrf] = [
      route.split(" "),
      (await context.cookies()).find(({ name }) => name === "csrf_token"),
    ];
    const response = await context.request.fetch(path, {
      method,
      data,
      headers: { "x-csrf-token": csrf?.value ?? "" },
    });
    expect(response.ok(), `${route}: ${await response.text()}`).toBe(true);
    return response.json().catch(() => null);
  };
  const button = (name, within = page) => within.getByRole("button", { name, exact: typeof name === "string" });
  const sees = (text) => page.getByText(text).filter({ visible: true }).first().waitFor();
  const send = async (text, key = "Enter") => {
    await page.getByRole("textbox", { name: "Message" }).fill(text);
    await page.keyboard.press(key);
    await expect.poll(() => page.getByRole("textbox", { name: "Message" }).inputValue()).toBe("");
  };
  /** Clicks the link to `path` in the main navigation, which on a phone is in a drawer. */
  const follow = async (path) => {
    if (page.url() === "about:blank") await page.goto("/");
    if (options.isMobile) await page.locator("header button:has(.lucide-menu)").click();
    await page.locator(`nav:has(input[type=search]) a[href="${path}"]:visible`).click();
    await page.waitForURL(path);
  };
  const openSettings = async (name) => {
    await follow("/app/settings");
    await page.locator(`main nav a[href="/app/settings/${name}"]`).click();
    await page.locator(".animate-pulse:visible").first().waitFor({ state: "detached" });
  };
  /** Opens a dialog, fills in its fields by their labels, and submits it. */
  const submit = async (opener, fields = {}, verb = "Save") => {
    const dialog = page.getByRole("dialog");
    await button(opener).click();
    for (const [label, value] of Object.entries(fields)) await dialog.getByLabel(label, { exact: true }).fill(value);
    await button(verb, dialog).click();
  };
  /** The same, and waits until the dialog has closed. */
  const save = (...words) => submit(...words).then(() => page.getByRole("dialog").waitFor({ state: "detached" }));
  const capture = async (name) =>
    process.env.CHITAL_SCREENSHOTS &&
    page.screenshot({ path: `${process.env.CHITAL_SCREENSHOTS}/${name}.png`, animations: "disabled" });
  return {
    follow,
    openSettings,
    submit,
    save,
    capture,
    page,
    context,
    faults,
    api,
    button,
    sees,
    send,
    conversation: page.getByRole("region", { name: "Conversation" }),
  };
}

export async function startWorld(scripts, config = () => ({})) {
  const [model, browser] = await Promise.all([startModel(scripts), launch()]);
  const pricing = { input_per_million: 3, output_per_million: 15 };
  const models = [
    { name: "main", model: "scripted", base_url: model.url, api_key: KEY, context_window: 128_000, pricing },
  ];
  const server = await startServer({ models, ...config(model) }, model.address);
  const user = await openPage(browser, server);
  await user.api("POST /api/v1/auth/initialize", {
    email: EMAIL,
    password: PASSWORD,
    token: new URL(server.setup_link).searchParams.get("token"),
  });
  /** Starts a thread through the API, and waits until it has this status. */
  const run = async (id, text, status = "done", more = {}) => {
    await user.api("POST /api/threads", { thread_id: id });
    await user.api(`POST /api/v1/threads/${id}/messages`, { text, ...more });
    const settled = async () => {
      const thread = await user.api(`GET /api/v1/threads/${id}`);
      return [status, "failed"].includes(thread.status) && thread;
    };
    const thread = await vi.waitUntil(settled, { timeout: 600_000 });
    expect(thread.status, JSON.stringify(thread)).toBe(status);
  };
  return {
    ...user,
    model,
    browser,
    server,
    run,
    /** Another window of the same user. */
    openWindow: async (options) =>
      openPage(browser, server, { ...options, storageState: await user.context.storageState() }),
    stop: () => Promise.all([browser.close(), server.stop(), model.stop()]),
  };
}

export async function seriousFindings(page) {
  await page.evaluate(axe.source);
  const { violations } = await page.evaluate(() => window.axe.run({ resultTypes: ["violations"], iframes: false }));
  const serious = violations.filter(({ impact }) => ["serious", "critical"].includes(impact));
  return serious.flatMap(({ id, nodes }) =>
    nodes.map(({ html, failureSummary }) => `${id}: ${html.slice(0, 200)} ${failureSummary}`),
  );
}
