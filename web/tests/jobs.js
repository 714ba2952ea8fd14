// Jobs that between them use all that a thread's page can show.

import { createServer } from "node:http";

import { bash, call, write } from "./rig.js";

const todos = (...statuses) => [
  "write_todos",
  {
    todos: ["Collect the figures", "Compare the regions", "Write the report"].map((content, index) => ({
      content,
      status: statuses[index],
    })),
  },
];

const REPORT = `# Third-quarter sales

The North leads with **46%** of revenue, up by $r = \\frac{q_3 - q_2}{q_2} = 12\\%$.[^data]

| Region | Revenue | Change |
|---|--:|--:|
| North | $482,000 | +12% |
| South | $341,000 | −3% |
| East | $225,000 | +8% |

![Revenue by region](chart.svg)

\`\`\`mermaid
flowchart LR
  A[Orders] --> B[Cleaning] --> C{Region} --> D[Report]
\`\`\`

\`\`\`python
totals = orders.groupby("region").revenue.sum()  # in dollars
\`\`\`

\\[ \\bar{x} = \\frac{1}{n} \\sum_{i=1}^{n} x_i \\]

[^data]: From [sales.csv](/mnt/user-data/outputs/sales.csv).
`;

const CHART = `<svg xmlns="http://www.w3.org/2000/svg" width="420" height="130" font-family="sans-serif" font-size="13">${[
  ["North", 300],
  ["South", 212],
  ["East", 140],
]
  .map(
    ([name, width], row) =>
      `<text x="14" y="${35 + row * 36}">${name}</text><rect x="70" y="${18 + row * 36}" width="${width}" height="24" fill="#b4561b"/>`,
  )
  .join("")}</svg>`;

const MEDIA = `cd /mnt/user-data/outputs
python3 -c 'import wave; w = wave.open("note.wav", "w"); w.setparams((1, 1, 8000, 0, "NONE", "")); w.writeframes(bytes(16000))'
printf '%s\\n' '%PDF-1.1' '1 0 obj <</Type/Catalog/Pages 2 0 R>> endobj' '2 0 obj <</Type/Pages/Kids[3 0 R]/Count 1>> endobj' \\
  '3 0 obj <</Type/Page/Parent 2 0 R/MediaBox[0 0 200 200]>> endobj' 'trailer <</Root 1 0 R>>' startxref 0 '%%EOF' > blank.pdf
head -c 100 /dev/zero > data.bin; echo '<h1>A page</h1>' > page.html`;

const task = (id, description, after) => ({
  id,
  description,
  prompt: `Look into this: ${description}.`,
  subagent_type: "analyst",
  after,
});

export const JOBS = {
  "Compare our regions": [
    {
      reasoning: "Three regions can be looked at side by side.",
      text: "I'll check the market first, then split the work by region.",
      calls: [todos("in_progress", "pending", "pending"), ["web_search", { query: "retail sales third quarter" }]],
    },
    call("plan", {
      tasks: [
        task("n", "North"),
        task("s", "South"),
        task("e", "East"),
        task("c", "Compare them", ["n", "s", "e"]),
        task("r", "Check the figures", ["c"]),
      ],
    }),
    write("outputs/sales.csv", "region,revenue,change\nNorth,482000,0.12\nSouth,341000,-0.03\nEast,225000,0.08\n"),
    write("outputs/chart.svg", CHART),
    write("outputs/report.md", REPORT.replace("46%", "64%")),
    call("str_replace", { path: "/mnt/user-data/outputs/report.md", old_str: "**64%**", new_str: "**46%**" }),
    {
      calls: [
        todos("completed", "completed", "completed"),
        ["present_files", { filepaths: ["/mnt/user-data/outputs/report.md"] }],
      ],
    },
    {
      text: "The **North** leads with 46% of revenue, and grew fastest. The South shrank by 3%. The details are in [the report](/mnt/user-data/outputs/report.md).",
    },
  ],
  "Look into this": [bash("echo 482000"), { text: "Revenue was 482,000, and the figures agree with the ledger." }],
  "Make one of each": [bash(MEDIA), bash("ls /nowhere")],
  "Publish the site": [
    {
      text: "The build is ready.",
      calls: [todos("completed", "in_progress", "pending"), ["bash", { command: "git push origin main" }]],
    },
  ],
  整理上季度的客户反馈: [
    call("ask_clarification", { question: "报告要按**产品线**还是按地区汇总？", options: ["按产品线", "按地区"] }),
  ],
  "Run the test suite": [
    { text: "Running them now.", ...bash('for n in 1 2 3; do echo "test_orders_$n ... ok"; done; sleep 3600') },
  ],
};

/** Answers as SearXNG does. */
export function searchEngine() {
  const results = [1, 2].map((n) => ({
    title: `Retail figures, part ${n}`,
    url: `https://example.com/retail/${n}`,
    content: "Sales rose in the third quarter.",
  }));
  return createServer((_, response) =>
    response.writeHead(200, { "content-type": "application/json" }).end(JSON.stringify({ results })),
  );
}

/** As much of Telegram as the settings' pages need. `say` sends a text from the user 42. */
export function chatServer() {
  let [updates, id] = [[], 0];
  const server = createServer(async (request, response) => {
    let result = { id: 1, username: "chital_bot", message_id: ++id };
    if (request.url.includes("getUpdates")) {
      await new Promise((resolve) => setTimeout(resolve, 300));
      [result, updates] = [updates, []];
    }
    response.end(JSON.stringify({ ok: true, result }));
  });
  const from = { from: { id: 42, is_bot: false }, chat: { id: 42, type: "private" } };
  const say = (text) => updates.push({ update_id: ++id, message: { message_id: id, text, ...from } });
  return Object.assign(server, { say });
}
