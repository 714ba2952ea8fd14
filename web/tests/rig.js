// The real binary with a home of its own, a scripted model for it, and a browser.

import { spawn } from "node:child_process";
import { once } from "node:events";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { createInterface } from "node:readline";

export const BINARY = resolve(process.env.CHITAL_BIN ?? "../target/debug/chital");
export const [EMAIL, PASSWORD, KEY] = ["ann@example.com", "correct horse", "sk-scripted"];

export const call = (name, input) => ({ calls: [[name, input]] });
export const bash = (command) => call("bash", { command });
export const write = (path, content) => call("write_file", { path: `/mnt/user-data/${path}`, content });

/**
 * `scripts` has the replies for each job, under words that its message holds. A reply has `text`, `reasoning` and
 * `calls`, or is a function that gives one. Its `text` may be an async iterable of pieces.
 */
export async function startModel(scripts) {
  const requests = [];
  const server = createServer(async (request, response) => {
    const bytes = Buffer.concat(await request.toArray());
    if (!request.url.endsWith("/chat/completions")) return response.writeHead(404).end();
    if (request.headers.authorization !== `Bearer ${KEY}`)
      return response.writeHead(401).end('{"error":{"message":"Wrong key."}}');
    const { messages, tools = [] } = JSON.parse(bytes);
    const jobOf = ({ role, content }) =>
      role === "user" && Object.keys(scripts).find((words) => JSON.stringify(content).includes(words));
    const start = messages.findLastIndex(jobOf);
    const step = messages.slice(start).filter(({ role }) => role === "assistant").length;
    let reply = { text: "[]" };
    if (tools.length === 1) reply = call("echo", { word: "ok" });
    if (tools.length > 1) {
      requests.push({ bytes: messages.length < 100 ? String(bytes) : "", last: messages.at(-1) });
      reply = (start >= 0 && scripts[jobOf(messages[start])][step]) || { text: "Done." };
    }
    const { text = "", reasoning, calls = [] } = typeof reply === "function" ? await reply() : reply;
    const send = (delta, more) =>
      response.write(`data: ${JSON.stringify({ choices: [{ index: 0, delta, ...more }] })}\n\n`);
    response.writeHead(200, { "content-type": "text/event-stream" });
    if (reasoning) send({ reasoning_content: reasoning });
    for await (const content of typeof text === "string" ? [text] : text) send({ content });
    calls.forEach(([name, input], index) =>
      send({
        tool_calls: [
          {
            index,
            id: `call_${messages.length}_${index}`,
            type: "function",
            function: { name, arguments: JSON.stringify(input) },
          },
        ],
      }),
    );
    send({}, { finish_reason: calls.length ? "tool_calls" : "stop" });
    const tokens = Math.ceil(bytes.length / 4);
    const usage = {
      prompt_tokens: tokens,
      completion_tokens: 40,
      prompt_tokens_details: { cached_tokens: step ? tokens >> 1 : 0 },
    };
    response.end(`data: ${JSON.stringify({ choices: [], usage })}\n\ndata: [DONE]\n\n`);
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  const address = `127.0.0.1:${server.address().port}`;
  return { address, url: `http://${address}/v1`, requests, stop: () => server.close().closeAllConnections() };
}

/** It looks for local model servers at `nowhere`, and at no port of this machine's. */
export async function startServer(config = {}, nowhere = "") {
  const folder = mkdtempSync(join(tmpdir(), "chital-web-"));
  writeFileSync(join(folder, "test.json"), JSON.stringify({ memory: { embeddings: { enabled: false } }, ...config }));
  const env = {
    PATH: process.env.PATH,
    HOME: folder,
    CHITAL_HOME: join(folder, "home"),
    CHITAL_REVIEW: "off",
    HF_HUB_OFFLINE: "1",
    OLLAMA_HOST: nowhere,
    LLAMA_ARG_HOST: nowhere,
    DOCKER_HOST: `unix://${folder}/no-engine`,
  };
  let child;
  const server = {
    async start() {
      const port = server.url ? new URL(server.url).port : "0";
      child = spawn(BINARY, ["serve", "--port", port, "--json", "--config", "test.json"], { cwd: folder, env });
      let log = "";
      child.stderr.on("data", (text) => (log = (log + text).slice(-4000)));
      const ended = once(child, "close").then(() => Promise.reject(new Error(`the server ended: ${log}`)));
      Object.assign(server, JSON.parse((await Promise.race([once(createInterface(child.stdout), "line"), ended]))[0]));
    },
    async kill() {
      if (child.kill("SIGKILL")) await once(child, "exit");
    },
    async stop() {
      await server.kill();
      rmSync(folder, { recursive: true, force: true, maxRetries: 5 });
    },
  };
  await server.start();
  return server;
}
