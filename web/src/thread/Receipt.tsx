// What a run delivered, which checks it passed, and what it took.

import { Download, File as FileIcon } from "lucide-react";
import { use, type ReactNode } from "react";

import { sourceUrl, threadFile } from "../api/files";
import type { Schema } from "../api/types";
import { baseName, count, duration, money, percent, short, size, tokensOf } from "../format";
import { t } from "../preferences";
import { CitationContext, pathInProject } from "../projects/citations";
import { ICON_BUTTON } from "../ui/controls";
import { Notice } from "../ui/states";
import { Assurance, Checks } from "./Checks";
import { useThread } from "./state";

const SHOWN_FILES = 12;

export function FileChip({ path }: { path: string }): ReactNode {
  const { show } = useThread();
  const [citations, inProject] = [use(CitationContext), pathInProject(path)];
  return (
    <button
      title={path}
      onClick={() => (inProject ? citations?.open({ path: inProject }) : show({ panel: "files", file: path }))}
      className="flex h-7 pointer-coarse:h-11 max-w-64 items-center gap-1.5 rounded-lg border bg-card px-2 text-xs hover:bg-hover"
    >
      <FileIcon size={13} className="shrink-0 text-dim" />
      <span className="truncate">{baseName(path)}</span>
    </button>
  );
}

export function Receipt({ receipt }: { receipt: Schema["Receipt"] }): ReactNode {
  const { id, show } = useThread();
  const { deliverables = [], unopened = [], costs = [], usage, steps = 0, seconds = 0, subagents } = receipt;
  const { checks = [], unchecked = [], review } = receipt;
  const reviewCost = review && [
    `${short(tokensOf(review))} ${t("tokens", "token")}`,
    ...(review.costs ?? []).map(money),
  ];
  const figures = [
    count(steps, "step", "步"),
    duration(seconds),
    subagents && count(subagents, "sub-agent", "个子智能体"),
    tokensOf(receipt) && `${short(tokensOf(receipt))} ${t("tokens", "token")}`,
    usage?.cached_tokens && `${percent(usage.cached_tokens, usage.input_tokens ?? 0)} ${t("cached", "缓存命中")}`,
    ...costs.map(money),
    reviewCost && t("of that, the review: ", "其中复核：") + reviewCost.join(", "),
  ];
  const summary = <p className="text-xs text-dim">{figures.filter(Boolean).join(" · ")}</p>;
  if (!deliverables.length && !checks.length && !unopened.length) {
    return (
      <div className="flex flex-wrap items-center gap-2">
        <Assurance checks={checks} />
        {summary}
      </div>
    );
  }
  return (
    <div role="group" aria-label={t("Receipt", "交付清单")} className="card divide-y overflow-hidden">
      <div className="flex flex-wrap items-baseline justify-between gap-x-4 bg-side px-3 py-2">
        <p className="flex items-center gap-2 font-medium">
          {t("Receipt", "交付清单")}
          <Assurance checks={checks} />
        </p>
        {summary}
      </div>
      {deliverables.length > 0 && (
        <ul className="p-1.5">
          {deliverables.slice(0, SHOWN_FILES).map(({ path, size: bytes, sha256 }) => (
            <li key={path} className="flex items-center">
              <button
                title={`SHA-256 ${sha256}`}
                onClick={() => show({ panel: "files", file: path })}
                className="flex h-8 pointer-coarse:h-11 min-w-0 flex-1 items-center gap-2 rounded-lg px-1.5 hover:bg-hover"
              >
                <FileIcon size={15} className="shrink-0 text-accent" />
                <span className="truncate font-medium">{path.replace(/^outputs\//, "")}</span>
                <span className="shrink-0 text-xs text-dim">{size(bytes)}</span>
              </button>
              <a
                href={sourceUrl(threadFile(id, path), { download: true })}
                download
                aria-label={t("Download ", "下载 ") + baseName(path)}
                className={ICON_BUTTON}
              >
                <Download size={16} />
              </a>
            </li>
          ))}
          {deliverables.length > SHOWN_FILES && (
            <li className="p-1.5">
              <button className="link" onClick={() => show({ panel: "files" })}>
                {t(`All ${deliverables.length} files`, `全部 ${deliverables.length} 个文件`)}
              </button>
            </li>
          )}
        </ul>
      )}
      {checks.length + unchecked.length > 0 && (
        <div className="p-3">
          <Checks checks={checks} unchecked={unchecked} />
        </div>
      )}
      {unopened.length > 0 && (
        <div className="p-2">
          <Notice tone="warn">
            {t("Cited, but no agent was seen to open them:", "以下内容被引用，但未见智能体打开过：")}
            {unopened.map((it) => `\n${it}`)}
          </Notice>
        </div>
      )}
    </div>
  );
}
