// Chromium, on a server that is set up and has a model.

import { existsSync } from "node:fs";
import { join } from "node:path";
import axe from "axe-core";
import { chromium } from "playwright-core";
import { expect, vi } from "vitest";

import { EMAIL, KEY, PASSWORD, startModel, startServer } from "./rig.js";

export function launch() {
  const onPath = process.env.PATH.split(":").flatMap((folder) =>
    ["chromium", "chromium-browser", "google-chrome"].map((name) => join(folder, name)),
  );
  const args = ["--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"];
  return chromium.launch({ executablePath: process.env.CHROMIUM ?? onPath.find(existsSync), args });
}

/** `faults` collects what the page throws, and whatever it tries to load against its policy. */
export async function openPage(browser, server, options = {}) {
  const context = await browser.newContext({
    baseURL: server.url,
    locale: "en",
    viewport: { width: 1440, height: 900 },
    ...options,
  });
  const [page, faults] = [await context.newPage(), []];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (message) => {
    // A preview is an agent's page, which is there to be refused.
    if (message.text().includes("Content Security Policy") && !message.location().url.includes("/preview/"))
      faults.push(message.text());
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
  return {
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
