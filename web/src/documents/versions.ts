// What a document can be compared with: its earlier versions, and uploads of its kind.

import { useQuery, type UseQueryResult } from "@tanstack/react-query";

import { api, query } from "../api/client";
import { escapedPath, holderUrl, type Source } from "../api/files";
import type { Item, Schema } from "../api/types";
import { baseName, moment } from "../format";
import { t } from "../preferences";
import { LEAD, within } from "../thread/items";
import { documentKind } from "./kinds";

const STEPS_AT_ONCE = 500;

export interface Base extends Source {
  label: string;
}

interface Version {
  step: string;
  seq: number;
  time: string;
  /** It is undefined where the step deleted the file. */
  hash?: string;
}

type Entry = Schema["TimelineEntry"];
type Get = <T>(route: string) => Promise<T>;

async function readTranscript(get: Get, agent: string, before?: number): Promise<Item[]> {
  const page = await get<{ items: Item[]; earlier?: number }>(
    `transcript${query({ agent, before, steps: STEPS_AT_ONCE })}`,
  );
  return page.earlier ? [...(await readTranscript(get, agent, page.earlier)), ...page.items] : page.items;
}

/** The file as each of an agent's steps that touched it left it. A change between two steps counts to the first. */
function versionsIn(items: Item[], path: string): Version[] {
  const versions = new Map<string, Version>();
  let current = { step: within(items[0]?.agent, 0), seq: 0 };
  for (const item of items) {
    if (item.kind === "call" || item.kind === "reply") current = { step: item.step, seq: item.seq };
    const event = item.kind === "event" ? item.event : undefined;
    const changes = item.kind === "call" ? item.changes : event?.type === "files_changed" ? event.changes : [];
    for (const { entry } of changes.filter((change) => change.path === path))
      versions.set(current.step, { ...current, time: item.at, hash: entry?.kind === "file" ? entry.hash : undefined });
  }
  return [...versions.values()];
}

/** The versions up to the event `last` whose content differs from the one before, the oldest first. */
async function readVersions(get: Get, timeline: Entry[], path: string, last: number): Promise<Version[]> {
  const writers = timeline.filter((entry) => entry.kind === "step" && entry.changes > 0 && !entry.is_rewound);
  const versions: Version[] = [];
  for (const agent of new Set([LEAD, ...writers.map((entry) => entry.agent)]))
    versions.push(...versionsIn(await readTranscript(get, agent), path));
  return versions
    .filter(({ seq, hash }) => hash && seq <= last)
    .sort((a, b) => a.seq - b.seq)
    .filter(({ hash }, index, all) => hash !== all[index - 1]?.hash);
}

/** Transcripts leave out a step that was rewound, so it is compared with the step that it followed. */
function stepBefore(timeline: Entry[], { seq }: Entry): string {
  for (const entry of timeline.filter((it) => it.seq < seq).reverse()) {
    if (entry.kind === "step") return entry.step;
    if (entry.kind === "event" && entry.event.type === "rewound") return within(entry.event.of, entry.event.to_step);
  }
  return "0";
}

/** Those whose names begin most like the document's come first. */
function uploadsLike({ holder, path, at }: Source, files: Schema["FileInfo"][]): Base[] {
  const name = baseName(path);
  const likeness = (other: string): number =>
    `${baseName(other)}/`.split("").findIndex((it, index) => it !== name[index]);
  return files
    .map((file) => file.path)
    .filter((other) => other.startsWith("uploads/") && other !== path && documentKind(other) === documentKind(path))
    .sort((a, b) => likeness(b) - likeness(a))
    .map((other) => ({ holder, path: other, at, label: t("Upload: ", "上传的文件：") + baseName(other) }));
}

/**
 * The most useful base comes first. For a step, that is the version which it replaced. Otherwise it is what the user
 * had before asking for the newest change, then an upload, and only then one of the agent's own drafts.
 */
async function readBases(get: Get, source: Source): Promise<Base[]> {
  const { holder, path, at } = source;
  const [timeline, files] = await Promise.all([
    get<Entry[]>("timeline"),
    get<Schema["FileInfo"][]>(`files${query({ at })}`),
  ]);
  const uploads = uploadsLike(source, files);
  const shown = timeline.find((entry) => entry.kind === "step" && entry.step === at);
  if (shown?.is_rewound)
    return [{ holder, path, at: stepBefore(timeline, shown), label: t("Before this step", "这一步之前") }, ...uploads];

  const [newest, ...earlier] = (await readVersions(get, timeline, path, shown?.seq ?? Infinity)).reverse();
  const request = timeline.findLast((it) => it.kind === "message" && !it.is_rewound && it.seq < (newest?.seq ?? 0));
  const seen = at ? earlier[0] : earlier.find(({ seq }) => seq < (request?.seq ?? 0));
  const baseOf = ({ step, time }: Version): Base => ({
    holder,
    path,
    at: step,
    label: `${t(`The version of step ${step}`, `第 ${step} 步的版本`)} · ${moment(time)}`,
  });
  const others = earlier.filter((version) => version !== seen).map(baseOf);
  return seen ? [baseOf(seen), ...others, ...uploads] : [...uploads, ...others];
}

/** The earlier versions of a project's file come first, the newest of them at the top. */
async function readProjectBases(get: Get, { holder, path, revision = Infinity }: Source): Promise<Base[]> {
  const versions = await get<Schema["FileVersion"][]>(`versions/${escapedPath(path)}`);
  return versions
    .filter((version) => version.content && version.revision !== revision)
    .sort((a, b) => Number(a.revision > revision) - Number(b.revision > revision))
    .map(({ revision, at }) => ({
      holder,
      path,
      revision,
      label: `${t(`Revision ${revision}`, `修订 ${revision}`)} · ${moment(at)}`,
    }));
}

export function useBases(source: Source): UseQueryResult<Base[]> {
  const read = source.holder.kind === "thread" ? readBases : readProjectBases;
  return useQuery({
    queryKey: ["bases", source],
    queryFn: ({ signal }) =>
      read((route) => api(`GET ${holderUrl(source.holder)}/${route}`, undefined, signal), source),
    placeholderData: (before) => before,
    refetchOnWindowFocus: false,
    gcTime: 0,
  });
}
