// Sending a message so that it arrives once, however often it has to be tried.

import { ApiError, api, hasCode, request, threadUrl, upload, url } from "../api/client";
import type { Question, Schema } from "../api/types";
import { recall, remember } from "../preferences";

type Body = Schema["NewMessage"];

/** `crypto.randomUUID` is missing on a page that is served over plain HTTP. */
const newKey = (): string => crypto.getRandomValues(new Uint32Array(4)).join("-");

async function post<T>(address: string, body: unknown, key: string): Promise<T> {
  return (await request<T>(`POST ${address}`, body, { headers: { "Idempotency-Key": key } })).data;
}

/** The server has answered, and has not carried the request out. After any other error it may have. */
function isRefusal(error: unknown): boolean {
  return error instanceof ApiError && !hasCode(error, "unreachable", "internal", "unavailable", "conflict");
}

/** The keys of the requests that have not succeeded yet. */
const keys = new Map<string, string>();

/** For what is sent by a button or a form. If it fails, the same request has the same key the next time. */
export async function sendOnce(
  thread: string,
  route: "messages" | "steer",
  body: Body | Schema["Steer"],
): Promise<void> {
  const name = JSON.stringify([thread, route, body]);
  const key = keys.get(name) ?? newKey();
  keys.set(name, key);
  await post(`${threadUrl(thread)}/${route}`, body, key);
  keys.delete(name);
  rememberLimits(thread, body);
}

/** A sub-agent's question is answered by steering it, and the lead's by a message. */
export function answerQuestion({ thread, seq, from }: Question, text: string): Promise<void> {
  return from ? sendOnce(thread, "steer", { text, agent: from }) : sendOnce(thread, "messages", { text, answers: seq });
}

export interface Draft {
  /** The name under which this browser keeps it. */
  name: string;
  /** Without one, a thread is made for it. */
  thread?: string;
  /** The project of the thread that is made. Without one, it is the default project. */
  project?: string;
  body: Body;
  files: File[];
  isSteering: boolean;
}

/** How far the sending of a draft has come. It is kept with the draft, so a retry after a reload is safe too. */
interface Attempt {
  key: string;
  thread?: string;
  project?: string;
  /** The names that files have got on the server, by `idOf` each. */
  uploads: Record<string, string>;
  /** What was sent under the key, if it may have arrived. */
  sent?: { content: string; isSteering: boolean };
}

const recallAttempt = (draft: string): Attempt | null => JSON.parse(recall(`${draft}.attempt`) ?? "null");
const rememberAttempt = (draft: string, attempt?: Attempt): void =>
  remember(`${draft}.attempt`, attempt ? JSON.stringify(attempt) : "");

const idOf = ({ name, size, lastModified }: File): string => `${name} ${size} ${lastModified}`;

/** The server gives the next message all uploads that wait, so those of files that were taken out have to go. */
async function removeUploads(attempt: Attempt, except: File[]): Promise<void> {
  for (const [id, name] of Object.entries(attempt.uploads)) {
    if (except.some((file) => idOf(file) === id)) continue;
    // The server refuses if a message has taken it.
    await api(`DELETE ${url`/api/v1/threads/${attempt.thread!}/uploads/${name}`}`).catch((error) => {
      if (!hasCode(error, "conflict", "not_found")) throw error;
    });
    delete attempt.uploads[id];
  }
}

/** Returns whether it is gone. */
function deleteThread(thread: string): Promise<boolean> {
  return api(`DELETE ${threadUrl(thread)}`).then(
    () => true,
    (error) => hasCode(error, "not_found"),
  );
}

/** Once a draft has been emptied, the same words are a new message and not a retry. */
export function endRetries(draft: string): void {
  const attempt = recallAttempt(draft);
  if (attempt?.sent) rememberAttempt(draft, { ...attempt, sent: { ...attempt.sent, content: "" } });
}

/** Returns the thread. `onProgress` is told which part of the files has been sent, from 0 to 1. */
export async function sendDraft(draft: Draft, onProgress: (part: number) => void): Promise<string> {
  const { body, files, project } = draft;
  const content = JSON.stringify([body.text, files.map(idOf)]);
  const fresh: Attempt = { key: newKey(), thread: draft.thread, uploads: {} };
  let attempt = recallAttempt(draft.name) ?? fresh;
  if (attempt.sent && attempt.sent.content !== content) {
    // The draft has been changed since, so it is another message.
    await removeUploads(attempt, []);
    attempt = fresh;
  }
  const save = (): void => rememberAttempt(draft.name, attempt);
  const earlier = attempt.sent;

  try {
    // The same key gives the same thread, which moves if the user has chosen another project since the last try.
    if (!attempt.thread || (!draft.thread && attempt.project !== project)) {
      attempt.thread = (await post<Schema["CreatedThread"]>("/api/v1/threads", { project }, attempt.key)).thread_id;
      attempt.project = project;
    }
    const address = threadUrl(attempt.thread);
    await removeUploads(attempt, files);
    const total = files.reduce((sum, file) => sum + file.size, 1);
    let done = 0;
    for (const file of files) {
      const report = (bytes: number): void => onProgress(Math.min(1, (done + bytes) / total));
      const send = (): Promise<Schema["Uploaded"]> => upload(`${address}/uploads`, file, report);
      attempt.uploads[idOf(file)] ??= (await send()).files[0]!.filename;
      done += file.size;
      save();
    }
    // A message that did arrive has started a run, and its retry must not steer that run.
    attempt.sent ??= { content, isSteering: draft.isSteering };
    save();
    if (attempt.sent.isSteering) await post(`${address}/steer`, { text: body.text }, attempt.key);
    else await post(`${address}/messages`, body, attempt.key);
  } catch (error) {
    // This means that an earlier try has arrived, with other terms.
    if (!hasCode(error, "key_reused")) {
      if (isRefusal(error)) attempt.sent = earlier;
      const isUnused = !attempt.sent && (isRefusal(error) || !Object.keys(attempt.uploads).length);
      const mustGo = !draft.thread && (isUnused || hasCode(error, "not_found"));
      // A thread that was made for a message that it will not get is not left in the list.
      if (mustGo && attempt.thread && (await deleteThread(attempt.thread))) attempt = { key: newKey(), uploads: {} };
      save();
      throw error;
    }
  }
  rememberAttempt(draft.name);
  if (!attempt.sent?.isSteering) rememberLimits(attempt.thread!, body);
  return attempt.thread!;
}

function rememberLimits(thread: string, { limits }: Body): void {
  if (limits) remember(`limits.${thread}`, Object.values(limits).some(Boolean) ? JSON.stringify(limits) : "");
}

/** The limits that the user gave. The server's are mixed with the configuration's, which may change. */
export function lastLimits(thread: string): Schema["Limits"] {
  return JSON.parse(recall(`limits.${thread}`) ?? "{}");
}
