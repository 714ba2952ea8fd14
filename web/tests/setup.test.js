import { readFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";

import { launch, openPage, seriousFindings } from "./browser.js";
import { EMAIL, KEY, PASSWORD, bash, call, startModel, startServer } from "./rig.js";

const scripts = {
  "Add up": [
    bash(
      "iconv -f gbk /mnt/user-data/uploads/销量.csv | awk -F';' 'NR > 1 { sum += $2 } END { print sum }' > /mnt/user-data/outputs/合计.txt",
    ),
    call("present_files", { filepaths: ["/mnt/user-data/outputs/合计.txt"] }),
    { text: "The total is in [the file](/mnt/user-data/outputs/合计.txt)." },
  ],
};
let model, browser, server, user;

beforeAll(async () => {
  [model, browser] = await Promise.all([startModel(scripts), launch()]);
  server = await startServer({}, model.address);
  user = await openPage(browser, server);
});
afterAll(() => Promise.all([browser.close(), server.stop(), model.stop()]));

test("a newcomer sets up the admin, plays the demo without a key, and connects a model", async () => {
  const { page, button, sees } = user;
  await page.goto(server.setup_link);
  await page.getByLabel("Email address").fill(EMAIL);
  await page.getByLabel("Password").fill(PASSWORD);
  expect(await seriousFindings(page)).toEqual([]);
  await button("Create the admin").click();

  await button("Play the demo").click();
  await page.getByRole("group", { name: "Receipt" }).getByText("report.md").first().waitFor();
  await page.getByRole("link", { name: "New task" }).click();

  await page.getByLabel("Provider").selectOption("other");
  await page.getByLabel("Model", { exact: true }).fill("scripted");
  await page.getByLabel("Address").fill(model.url);
  await page.getByLabel("API key").fill("sk-wrong");
  await button("Save and start").click();
  await sees("The provider refused the API key");
  expect(await user.api("GET /api/v1/settings/models")).toBe(null);
  await user.capture("wrong-key");
  await page.getByLabel("API key").fill(KEY);
  await button("Test the connection").click();
  await sees("It works");
  expect(await seriousFindings(page)).toEqual([]);
  await button("Save and start").click();
  await sees("What should get done?");
  expect(JSON.stringify(await user.api("GET /api/v1/settings/models"))).not.toContain(KEY);
});

test("an upload in GBK is previewed, worked on under a check, and the result downloaded", async () => {
  const { page, button, sees, send } = user;
  const gbk = Buffer.from("b5d8c7f83bcafdc1bf0d0ab1b1bea93b34300d0ac9cfbaa33b320d0a", "hex");
  await page.locator("input[type=file]").setInputFiles({ name: "销量.csv", mimeType: "text/csv", buffer: gbk });
  await button("Checks").click();
  await page.getByLabel("Commands that must succeed").fill("grep -x 42 /mnt/user-data/outputs/合计.txt");
  await button("Apply").click();
  await send("Add up the column.");
  const receipt = page.getByRole("group", { name: "Receipt" });
  await receipt.getByText("grep -x 42").waitFor();
  expect(await receipt.getByRole("img", { name: "Passed" }).count()).toBe(2);

  const download = async (link) => (await Promise.all([page.waitForEvent("download"), link.click()]))[0];
  const file = await download(receipt.getByRole("link"));
  expect([file.suggestedFilename(), readFileSync(await file.path(), "utf8")]).toEqual(["合计.txt", "42\n"]);

  await button("销量.csv").click();
  await page.getByRole("cell", { name: "上海" }).waitFor();
  await button("All files").click();
  const archive = readFileSync(await (await download(page.getByRole("link", { name: "Download all" }))).path());
  expect(["outputs/合计.txt", "uploads/销量.csv"].map((name) => archive.includes(name))).toEqual([true, true]);

  await button("Sign out").click();
  await page.getByLabel("Email address").fill(EMAIL);
  await page.getByLabel("Password").fill("not the password");
  await page.keyboard.press("Enter");
  await sees("The address or the password is wrong");
  await page.getByLabel("Password").fill(PASSWORD);
  await page.keyboard.press("Enter");
  await sees("What should get done?");
});

test("the first load is under 350 KB of script, all of it from the server itself", async () => {
  const { page } = await openPage(browser, server, { storageState: await user.context.storageState() });
  await page.goto("/", { waitUntil: "networkidle" });
  const loaded = await page.evaluate(() => performance.getEntriesByType("resource").map((entry) => entry.toJSON()));
  const bytes = loaded
    .filter(({ name }) => name.endsWith(".js"))
    .reduce((sum, entry) => sum + entry.encodedBodySize, 0);
  expect(bytes).toBeGreaterThan(50_000);
  expect(bytes).toBeLessThan(350_000);
  expect(loaded.filter(({ name }) => !name.startsWith(server.url))).toEqual([]);
});
