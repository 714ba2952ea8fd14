// A run that waits, and a schedule that a file fires.

import { createHmac } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";

import { PHONE, seriousFindings, startWorld } from "./browser.js";
import { call } from "./rig.js";

let world;
beforeAll(async () => {
  world = await startWorld({
    "Watch the build": [
      call("wait", { new_webhook: "ci" }),
      call("wait", { webhook: "ci", reason: "The release needs a green build." }),
      call("wait", { seconds: 86_400, reason: "A day for the release to settle." }),
      { text: "Released." },
    ],
    "Book the invoices": [call("routine", { notes: "Booked through March." }), { text: "BLOCKED: no ledger." }],
  });
});
afterAll(() => world.stop());

test("a sleeping run shows what it waits for, with its webhook's secret, and can be sent on", async () => {
  const { page, run, sees, button, capture } = world;
  await run("build", "Watch the build", "sleeping");
  await page.goto("/app/threads/build");
  await sees("The release needs a green build.");
  await button("Show the secret").click();
  await sees("Signing secret");
  const [address, secret] = await page.locator("details code").allTextContents();
  await capture("wait-webhook");
  expect(await seriousFindings(page)).toEqual([]);
  const phone = await world.openWindow(PHONE);
  await phone.page.goto("/app/threads/build");
  await phone.sees("等待 Webhook ci");
  await phone.capture("wait-phone");
  await phone.context.close();

  const headers = { "x-hub-signature-256": `sha256=${createHmac("sha256", secret).update("green").digest("hex")}` };
  expect((await fetch(address, { method: "POST", headers, body: "green" })).status).toBe(202);
  await sees("A day for the release to settle.");
  await button("Go on now").click();
  await sees("Released.");
});

test("a schedule for files is made, and shows how its firing really ended", async () => {
  const { page, context, api, sees, button, openSettings, capture } = world;
  await openSettings("schedules");
  await button("Add a schedule").click();
  await page.getByLabel("How often").selectOption("file");
  const fields = { Title: "Books", Task: "Book the invoices", "Files in the project": "*.pdf", "Runs at most": "1" };
  for (const [label, value] of Object.entries(fields)) await page.getByLabel(label, { exact: true }).fill(value);
  await capture("schedule-form");
  await button("Save").click();
  await sees("When a file arrives: *.pdf · 0 of 1 runs");

  const csrf = (await context.cookies()).find(({ name }) => name === "csrf_token").value;
  await context.request.post("/api/v1/projects/default/files", {
    headers: { "x-csrf-token": csrf },
    multipart: { files: { name: "march.pdf", mimeType: "application/pdf", buffer: Buffer.from("%PDF") } },
  });
  await page.locator("main li").getByText("Blocked", { exact: true }).waitFor();
  await capture("schedule-blocked");
  await button("Details and runs: Books").click();
  await sees("new: march.pdf");
  await sees("Booked through March.");
  await capture("schedule-firings");
  expect(await seriousFindings(page)).toEqual([]);
  await button("Close").click();

  await world.save("Edit Books", { "Runs at most": "" });
  expect((await api("GET /api/v1/schedules"))[0]).toMatchObject({ status: "enabled", notes: "Booked through March." });
});
