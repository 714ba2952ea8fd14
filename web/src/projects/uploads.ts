// Sending many files to a project. An upload goes on while the user looks at other pages.

import { useSyncExternalStore } from "react";

import { ApiError, capitalised, hasCode, uploadAll, type NamedFile } from "../api/client";
import { projectUrl } from "../api/files";
import { refresh } from "../api/queries";
import { t } from "../preferences";
import { joined, type FileVersion } from "./project";

/** The server takes no more in one request. */
const BATCH_FILES = 100;
/** Small batches keep below most proxies' limits, and lose little when one fails. */
const BATCH_BYTES = 20_000_000;
/** What file managers, Office and Git leave in a folder. */
const CLUTTER = /(^|\/)(\.DS_Store|Thumbs\.db|desktop\.ini|~\$[^/]*|\._[^/]*)$|(^|\/)(\.git|__MACOSX)\//;

export interface Upload {
  isRunning: boolean;
  files: number;
  bytes: number;
  sentFiles: number;
  sentBytes: number;
  added: number;
  replaced: number;
  unchanged: number;
  /** How many were left out as clutter. */
  skipped: number;
  failed: (NamedFile & { why: string })[];
  waiting: NamedFile[];
  stopping: AbortController;
}

const uploads = new Map<string, Upload>();
const listeners = new Set<() => void>();

function update(project: string, change: (upload: Upload) => Partial<Upload>): void {
  const upload = uploads.get(project)!;
  uploads.set(project, { ...upload, ...change(upload) });
  listeners.forEach((listener) => listener());
}

function subscribe(listener: () => void): () => void {
  listeners.add(listener);
  return () => listeners.delete(listener);
}

export function useUpload(project: string): Upload | undefined {
  return useSyncExternalStore(subscribe, () => uploads.get(project));
}

export function dismissUpload(project: string): void {
  uploads.delete(project);
  listeners.forEach((listener) => listener());
}

const bytesOf = (files: NamedFile[]): number => files.reduce((sum, { file }) => sum + file.size, 0);

/** The names may have folders. The files join an upload that is under way. */
export function startUpload(project: string, folder: string, given: NamedFile[], maxMb = Infinity): void {
  // A file that the user has picked by itself is wanted, whatever its name.
  const wanted = given.filter(({ name }) => !name.includes("/") || !CLUTTER.test(name));
  const files = wanted.map(({ name, file }) => ({ name: joined(folder, name), file }));
  const wasRunning = uploads.get(project)?.isRunning;
  if (!wasRunning) {
    const counts = { files: 0, bytes: 0, sentFiles: 0, sentBytes: 0, added: 0, replaced: 0, unchanged: 0, skipped: 0 };
    uploads.set(project, { ...counts, isRunning: true, failed: [], waiting: [], stopping: new AbortController() });
  }
  update(project, (upload) => ({
    files: upload.files + files.length,
    bytes: upload.bytes + bytesOf(files),
    skipped: upload.skipped + given.length - files.length,
    waiting: [...upload.waiting, ...files],
  }));
  if (!wasRunning) void sendAll(project, maxMb);
}

async function sendAll(project: string, maxMb: number): Promise<void> {
  const warn = (event: Event): void => event.preventDefault();
  addEventListener("beforeunload", warn);
  for (let waiting; (waiting = uploads.get(project)!.waiting).length;) {
    const batch = firstBatch(waiting, Math.min(BATCH_BYTES, maxMb * 1e6));
    update(project, () => ({ waiting: waiting!.slice(batch.length) }));
    await send(project, batch, maxMb);
  }
  removeEventListener("beforeunload", warn);
  update(project, () => ({ isRunning: false }));
  await refresh();
}

/** It has at least one file, however large. */
function firstBatch(files: NamedFile[], room: number): NamedFile[] {
  let bytes = 0;
  // Each file's name and headers count to a request's size too.
  return files
    .slice(0, BATCH_FILES)
    .filter(({ name, file }, index) => (bytes += file.size + 3 * name.length + 300) <= room || !index);
}

async function send(project: string, batch: NamedFile[], maxMb: number): Promise<void> {
  const { sentBytes, stopping } = uploads.get(project)!;
  const bytes = bytesOf(batch);
  const finish = (change: (upload: Upload) => Partial<Upload>): void =>
    update(project, (upload) => ({
      sentFiles: upload.sentFiles + batch.length,
      sentBytes: sentBytes + bytes,
      ...change(upload),
    }));
  const fail = (why: string): void =>
    finish(({ failed }) => ({ failed: [...failed, ...batch.map((it) => ({ ...it, why }))] }));
  const stopped = t("The upload was stopped.", "上传已停止。");
  if (stopping.signal.aborted) return fail(stopped);
  if (bytes > maxMb * 1e6) return fail(t(`It is larger than ${maxMb} MB.`, `文件超过 ${maxMb} MB。`));
  try {
    const onProgress = (sent: number): void =>
      update(project, () => ({ sentBytes: sentBytes + Math.min(sent, bytes) }));
    const saved = await uploadAll<FileVersion[]>(`${projectUrl(project)}/files`, batch, onProgress, stopping.signal);
    const added = saved.filter((version) => version.is_new).length;
    finish((upload) => ({
      added: upload.added + added,
      replaced: upload.replaced + saved.length - added,
      unchanged: upload.unchanged + batch.length - saved.length,
    }));
  } catch (error) {
    if (stopping.signal.aborted) return fail(stopped);
    // The server saves all of a request's files or none. Halving finds those that are at fault.
    const mayBeOneFile = !(error instanceof ApiError) || hasCode(error, "invalid", "too_large");
    if (batch.length === 1 || !mayBeOneFile)
      return fail(capitalised((error as Error).message.replace(/^`.*?` /, "it ")));
    update(project, () => ({ sentBytes }));
    await send(project, batch.slice(0, batch.length >> 1), maxMb);
    await send(project, batch.slice(batch.length >> 1), maxMb);
  }
}

/** All the files that were dropped, with those in folders. It has to be called during the event. */
export async function droppedFiles({ items }: DataTransfer): Promise<NamedFile[]> {
  const dropped = [...items].map((item) => ({ entry: item.webkitGetAsEntry(), file: item.getAsFile() }));
  const found: NamedFile[] = [];
  const walk = async (entry: FileSystemEntry): Promise<void> => {
    if (entry.isFile) {
      const file = await new Promise<File>((resolve, reject) => (entry as FileSystemFileEntry).file(resolve, reject));
      found.push({ name: entry.fullPath.slice(1), file });
      return;
    }
    const reader = (entry as FileSystemDirectoryEntry).createReader();
    const next = (): Promise<FileSystemEntry[]> =>
      new Promise((resolve, reject) => reader.readEntries(resolve, reject));
    // Chromium gives a hundred at a time.
    for (let entries; (entries = await next()).length;) await Promise.all(entries.map(walk));
  };
  for (const { entry, file } of dropped) {
    if (entry?.isDirectory) await walk(entry);
    else if (file) found.push({ name: file.name, file });
  }
  return found;
}
