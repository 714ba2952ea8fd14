// Requests to the server.

import { t } from "../preferences";
import { reportConnection } from "./connection";
import type { Schema } from "./types";

type Route = `${"GET" | "POST" | "PUT" | "PATCH" | "DELETE"} ${string}`;

export const UNREACHABLE = t("The server cannot be reached.", "无法连接到服务器。");

/** The server's codes, and one for a request that got no answer. */
export type ErrorCode = Schema["ErrorCode"] | "unreachable";

export class ApiError extends Error {
  readonly code: ErrorCode;
  /** With a conflict over names, those that are taken. */
  readonly existing: string[];

  constructor(code: ErrorCode, message: string, existing: string[] = []) {
    super(message);
    this.code = code;
    this.existing = existing;
  }
}

/** The server's messages begin in lower case. A file's name keeps its case. */
export function capitalised(text: string): string {
  return /^\S+\.\w+: /.test(text) ? text : text.charAt(0).toUpperCase() + text.slice(1);
}

function errorOf(status: number, body: string): ApiError {
  try {
    const { code, detail, existing } = JSON.parse(body) as Schema["Error"];
    return new ApiError(code, capitalised(detail), existing);
  } catch {
    // A proxy in front of the server has answered.
    const message = t(`The server answered with status ${status}.`, `服务器返回了状态码 ${status}。`);
    return new ApiError(status === 401 ? "unauthenticated" : "unavailable", message);
  }
}

export function hasCode(error: unknown, ...codes: ErrorCode[]): boolean {
  return error instanceof ApiError && codes.includes(error.code);
}

/** A template whose values are escaped for a URL. */
export function url(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

export function query(parameters: Record<string, string | number | boolean | null | undefined>): string {
  const given = Object.entries(parameters).flatMap(([name, value]) => (value == null ? [] : [[name, String(value)]]));
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

export function threadUrl(thread: string): string {
  return url`/api/v1/threads/${thread}`;
}

function csrfToken(): string {
  // A previewed page on the same site can set a cookie of the plain name, and none with the prefix.
  const value = (name: string): string | undefined => new RegExp(`(?:^|; )${name}=([^;]*)`).exec(document.cookie)?.[1];
  return value("__Host-csrf_token") ?? value("csrf_token") ?? "";
}

/** `data` is the answer as JSON, or as text if that is what it is. */
export async function request<T>(
  route: Route,
  body?: unknown,
  { signal, headers }: { signal?: AbortSignal; headers?: Record<string, string> } = {},
): Promise<{ data: T; headers: Headers }> {
  const [method, address = ""] = route.split(" ");
  const sent = body === undefined || body instanceof URLSearchParams ? body : JSON.stringify(body);
  let response: Response, text: string;
  try {
    response = await fetch(address, {
      method,
      body: sent,
      signal,
      headers: { ...headers, "X-CSRF-Token": csrfToken() },
    });
    text = await response.text();
  } catch {
    if (!signal?.aborted) reportConnection(false);
    throw new ApiError("unreachable", UNREACHABLE);
  }
  const isJson = response.headers.get("Content-Type") === "application/json";
  // A proxy answers in the place of a server that is down, and not in JSON.
  const isDown = [502, 503, 504].includes(response.status) && !isJson;
  reportConnection(!isDown);
  if (!response.ok) throw isDown ? new ApiError("unreachable", UNREACHABLE) : errorOf(response.status, text);
  return { data: (isJson ? JSON.parse(text) : text) as T, headers: response.headers };
}

export async function api<T = unknown>(route: Route, body?: unknown, signal?: AbortSignal): Promise<T> {
  return (await request<T>(route, body, { signal })).data;
}

export function upload<T>(address: string, file: File, onProgress?: (bytes: number) => void): Promise<T> {
  const unsent = t(
    `${file.name} could not be sent. A folder has to be zipped first.`,
    `无法发送 ${file.name}。文件夹请先压缩。`,
  );
  return uploadAll<T>(address, [{ name: file.name, file }], onProgress).catch((error) =>
    Promise.reject(error instanceof ApiError ? error : new Error(unsent)),
  );
}

export interface NamedFile {
  name: string;
  file: File;
}

/** Not by `fetch`, which tells nothing of an upload's progress. Only a refusal by the server is an `ApiError`. */
export function uploadAll<T>(
  address: string,
  files: NamedFile[],
  onProgress?: (bytes: number) => void,
  signal?: AbortSignal,
): Promise<T> {
  return new Promise((resolve, reject) => {
    const [request, form] = [new XMLHttpRequest(), new FormData()];
    for (const { name, file } of files) form.append("files", file, name);
    request.open("POST", address);
    request.setRequestHeader("X-CSRF-Token", csrfToken());
    request.upload.onprogress = (event) => onProgress?.(event.loaded);
    request.onerror = request.onabort = () => reject(new Error(t("It could not be read or sent.", "无法读取或发送。")));
    signal?.addEventListener("abort", () => request.abort());
    request.onload = () =>
      request.status < 300
        ? resolve(JSON.parse(request.response) as T)
        : reject(errorOf(request.status, request.response));
    request.send(form);
  });
}
