import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";

import { seriousFindings, startWorld } from "./browser.js";
import { call, write } from "./rig.js";

const gate = { isHeld: true };
const answer = { text: JSON.stringify({ size: 3 }) };
const names = Array.from({ length: 12 }, (_, n) => (n === 6 ? "Odd Ltd" : n > 8 ? `Slow ${n}` : `Firm ${n}`));

async function afterHold() {
  while (gate.isHeld) await sleep(10);
  return answer;
}

const scripts = {
  "Odd Ltd": [{ text: "BLOCKED: there is no such firm." }],
  "Slow ": [afterHold],
  "Firm ": [answer],
  "Size them up": [
    write("workspace/firms.csv", ["name", ...names].join("\n")),
    call("for_each", { prompt: "Guess.", table: "firms.csv", schema: { properties: { size: { type: "number" } } } }),
    { text: "One is missing." },
  ],
};

let world;
beforeAll(async () => (world = await startWorld(scripts)));
afterAll(() => world.stop());

test("a batch shows its progress, its estimate and its failures, and survives a kill", async () => {
  const { page, sees, button, server } = world;
  await world.run("firms", "Size them up", "running");
  await page.goto("/app/threads/firms");
  await sees("8 of 12 items done · 1 failed");
  await sees(/Going by the first 5, the other 7 take about .*\$/);

  await server.kill();
  gate.isHeld = false;
  await server.start();
  await sees("11 of 12 items done · 1 failed");
  await sees("One is missing.");
  expect(await seriousFindings(page)).toEqual([]);

  await button("Redo the failed ones").click();
  await expect.poll(() => page.getByRole("textbox", { name: "Message" }).inputValue()).toContain("batch b1");
  await button(/row 8 there is no such firm/).click();
  await page
    .getByRole("region", { name: /^a\d+$/ })
    .getByText("BLOCKED: there is no such firm.")
    .waitFor();
});
