// One step: what it changed, the files after it, and the request that led to it.

import { Download, FileCheck, GitCompareArrows, GitFork, Undo2 } from "lucide-react";
import { useState, type ReactNode } from "react";
import { useLocation } from "wouter";

import { api, query, threadUrl } from "../api/client";
import { useAction, useGet } from "../api/queries";
import type { Schema, Status } from "../api/types";
import { documentKind } from "../documents/kinds";
import { listedPath } from "../documents/places";
import { Code } from "../markdown/Code";
import { t } from "../preferences";
import { rewind } from "../thread/Rewind";
import { Chevron, useOpened } from "../thread/rows";
import { useThread } from "../thread/state";
import { Badge, Button, buttonStyle, type Tone } from "../ui/controls";
import { FormDialog, useDialog } from "../ui/overlays";
import { Patch } from "../ui/Patch";
import { Empty, Loaded } from "../ui/states";
import { Tabs } from "../ui/Tabs";
import { Files } from "./Files";

const [OPEN_AT_FIRST, AT_ONCE] = [5, 200];

/** `changes` is how many the step has made so far. */
export function StepDetails({ step, changes, status }: { step: string; changes?: number; status: Status }): ReactNode {
  const { id, show } = useThread();
  const [, navigate] = useLocation();
  const [dialog, open] = useDialog();
  const [tab, setTab] = useState("changes");
  const [opened, setOpened] = useState<{ file?: string; startsWithChanges?: boolean }>({});
  const compare = (path: string): void => {
    setOpened({ file: listedPath(path), startsWithChanges: true });
    setTab("files");
  };
  const fork = useAction(async () =>
    navigate(`/app/threads/${(await api<Schema["Position"]>(`POST ${threadUrl(id)}/fork`, { at: step })).thread_id}`),
  );
  const confirm = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t(`Rewind to step ${step}?`, `回退到第 ${step} 步？`)}
      verb={t("Rewind", "回退")}
      onClose={onClose}
      submit={() => rewind(id, { to: step }).then(() => show({ panel: "timeline" }))}
    >
      <p>
        {t(
          "The conversation and the files become as they were after it. Later steps stay in the timeline, and you can return to them. What was done to the project's files, or outside the thread, is not undone.",
          "对话和文件会恢复到这一步完成时的状态。之后的步骤仍保留在时间线中，可以随时返回。对项目文件的改动以及会话之外的操作不会被撤销。",
        )}
      </p>
    </FormDialog>
  );
  // A step that is still going on has more to come.
  const version = `${changes} ${status}`;
  const tabs = [
    { id: "changes", name: t("Changes", "改动"), content: <Changes {...{ step, version, compare }} /> },
    {
      id: "files",
      name: t("Files then", "当时的文件"),
      content: <Files at={step} version={version} {...opened} open={(file) => setOpened({ file })} />,
    },
    { id: "request", name: t("Request", "请求"), content: <Request step={step} /> },
  ];
  return (
    <>
      <div className="flex flex-wrap items-center gap-2 px-4 pt-3">
        <h2 className="flex-1 font-semibold">{t(`Step ${step}`, `第 ${step} 步`)}</h2>
        <Button
          icon={Undo2}
          disabled={status === "running"}
          title={status === "running" ? t("Stop the run first", "请先停止运行") : undefined}
          onClick={() => open(confirm)}
        >
          {t("Rewind to here", "回退到这里")}
        </Button>
        <Button icon={GitFork} isBusy={fork.isPending} onClick={() => fork.mutate()}>
          {t("Fork from here", "从这里分叉")}
        </Button>
      </div>
      <Tabs label={t(`Step ${step}`, `第 ${step} 步`)} tabs={tabs} value={tab} onChange={setTab} />
      {dialog}
    </>
  );
}

const CHANGES: Record<Schema["ChangeKind"], [string, Tone]> = {
  added: [t("Added", "新增"), "good"],
  changed: [t("Changed", "修改"), "info"],
  deleted: [t("Deleted", "删除"), "bad"],
};

type Compare = (path: string) => void;

function Changes({ step, version, compare }: { step: string; version: string; compare: Compare }): ReactNode {
  const diffs = useGet<Schema["FileDiff"][]>(`${threadUrl(useThread().id)}/diff${query({ at: step })}`, { version });
  const [limit, setLimit] = useState(AT_ONCE);
  return (
    <Loaded from={diffs}>
      {(all) =>
        !all.length ? (
          <Empty icon={FileCheck} title={t("This step changed no file", "这一步没有改动文件")} />
        ) : (
          <div className="space-y-2 p-3">
            {all.slice(0, limit).map((diff, index) => (
              <Change
                key={diff.path}
                diff={diff}
                id={`${step} ${diff.path}`}
                isEarly={index < OPEN_AT_FIRST}
                compare={compare}
              />
            ))}
            {all.length > limit && (
              <Button onClick={() => setLimit(limit + AT_ONCE)}>{t("Show more", "显示更多")}</Button>
            )}
          </div>
        )
      }
    </Loaded>
  );
}

function Change({
  diff,
  id,
  isEarly,
  compare,
}: {
  diff: Schema["FileDiff"];
  id: string;
  isEarly: boolean;
  compare: Compare;
}): ReactNode {
  const { path, change } = diff;
  const patch = diff.patch ?? diff.text_patch;
  const isComparable = change === "changed" && documentKind(path) !== undefined;
  // The patch of a document's text is Markdown, so it starts closed in favour of the comparison.
  const [isOpen, toggle] = useOpened(id, isEarly && !isComparable);
  const [name, tone] = CHANGES[change];
  return (
    <div className="card overflow-hidden">
      <div className="flex items-center">
        <button
          disabled={!patch}
          aria-expanded={patch ? isOpen : undefined}
          onClick={toggle}
          className="flex h-9 pointer-coarse:h-11 min-w-0 flex-1 items-center gap-2 px-3 text-left"
        >
          {patch && <Chevron isOpen={isOpen} />}
          <span className="flex-1 truncate font-mono text-xs">{path}</span>
          <Badge tone={tone}>{name}</Badge>
        </button>
        {isComparable && (
          <Button kind="quiet" icon={GitCompareArrows} className="mr-0.5 text-[13px]" onClick={() => compare(path)}>
            {t("Compare", "对比")}
          </Button>
        )}
      </div>
      {patch && isOpen && <Patch patch={patch.slice(patch.indexOf("\n@@") + 1)} className="border-t" />}
    </div>
  );
}

function Request({ step }: { step: string }): ReactNode {
  const address = `${threadUrl(useThread().id)}/steps/${encodeURIComponent(step)}/request`;
  return (
    <Loaded from={useGet<unknown>(address, { staleTime: "static", gcTime: 0 })}>
      {(body) => (
        <>
          <div className="flex items-center justify-between gap-3 px-4 pt-3">
            <p className="text-dim">
              {t(
                "What the model was sent. The download has its exact bytes.",
                "发送给模型的内容。下载可得到原始字节。",
              )}
            </p>
            <a href={address} download={`request-${step}.json`} className={buttonStyle()}>
              <Download size={15} />
              {t("Download", "下载")}
            </a>
          </div>
          <Code text={JSON.stringify(body, null, 2)} language="json" className="shrink-0" />
        </>
      )}
    </Loaded>
  );
}
