// What takes the room, and what the app tells the server of its user.

import { afterAll, beforeAll, expect, test } from "vitest";

import { startWorld } from "./browser.js";
import { bash } from "./rig.js";

const rewrite = (step) => bash(`head -c 2000000 /dev/urandom > data.bin # ${step}`);
const JOBS = {
  "Rework the data": [...[1, 2, 3].map(rewrite), bash("head -c 1000000 /dev/zero > /tmp/left"), { text: "Reworked." }],
};
let world;

beforeAll(async () => {
  world = await startWorld(JOBS, () => ({ storage: { max_user_mb: 100 } }));
});
afterAll(() => world.stop());

test("a thread's room is shown, and is given back by thinning, clearing and deleting", async () => {
  const { page, api, button, sees, openSettings, save, capture } = world;
  await world.run("t", "Rework the data.");
  await expect.poll(async () => (await api("GET /api/v1/threads/t")).runs).toEqual([]);
  await openSettings("storage");
  await sees(/^9\.\d+ MB of 100 MB used/);
  await capture("storage");

  await save(/^Thin the snapshots of/, { "Newest steps that can still be rewound": "0" }, "Thin");
  await sees("Freed 4 MB.");
  await button("Clear scratch space").click();
  await sees(/Freed 1(\.\d+)? MB\./);
  await sees(/^4\.\d+ MB of 100 MB used/);
  await save(/^Delete Rework/, {}, "Delete");
  await page.getByText("0 B of 100 MB used").waitFor();
});

test("the browser's time zone becomes that of the user's runs", async () => {
  const { page, context } = await world.openWindow({ timezoneId: "Pacific/Auckland" });
  await page.goto("/");
  await expect.poll(() => world.api("GET /api/v1/timezone")).toEqual({ timezone: "Pacific/Auckland" });
  await context.close();
});
