// A thread's files, now or after a step: the tree, or one of them.

import { ArrowLeft, Download, File as FileIcon, FileX, Folder as FolderIcon, FolderOpen } from "lucide-react";
import { useMemo, useState, type ReactNode } from "react";

import { query, threadUrl } from "../api/client";
import { threadFile } from "../api/files";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { baseName, count, size } from "../format";
import { t } from "../preferences";
import { KeepInProject } from "../projects/KeepInProject";
import { Chevron, useOpened } from "../thread/rows";
import { useThread } from "../thread/state";
import { Badge, Button, ICON_BUTTON, IconButton, buttonStyle } from "../ui/controls";
import { Empty, Loaded } from "../ui/states";
import { DownloadLink, Preview, ViewButtons, type View } from "./Preview";
import { treeOf, type Folder } from "./tree";

const AT_ONCE = 300;
const ROW = "flex h-8 pointer-coarse:h-11 min-w-0 flex-1 items-center gap-2 rounded-lg px-2 text-left hover:bg-hover";

interface Props {
  at?: string;
  /** It changes when the files do. */
  version?: string;
  file?: string;
  startsWithChanges?: boolean;
  open: (file?: string) => void;
}

export function Files({ at, version, file, startsWithChanges, open }: Props): ReactNode {
  const { id } = useThread();
  const files = useGet<Schema["FileInfo"][]>(`${threadUrl(id)}/files${query({ at })}`, { version });
  const root = useMemo(() => treeOf(files.data ?? []), [files.data]);
  const archive = (folder?: string): string => `${threadUrl(id)}/archive${query({ at, folder })}`;
  return (
    <Loaded from={files}>
      {(list) => {
        if (file)
          return (
            <OpenFile
              key={file}
              path={file}
              info={list.find(({ path }) => path === file)}
              {...{ at, version, startsWithChanges, open }}
            />
          );
        if (!list.length)
          return (
            <Empty icon={FolderOpen} title={t("No files", "暂无文件")}>
              {t("Uploads and all that the agent writes appear here.", "上传的文件和智能体写入的文件会显示在这里。")}
            </Empty>
          );
        return (
          <div className="p-2">
            <div className="flex items-center justify-between p-2">
              <p className="text-dim">{count(list.length, "file", "个文件")}</p>
              <a href={archive()} download className={buttonStyle()}>
                <Download size={15} />
                {t("Download all", "全部下载")}
              </a>
            </div>
            <Contents folder={root} {...{ open, archive }} />
          </div>
        );
      }}
    </Loaded>
  );
}

function OpenFile({
  path,
  info,
  at,
  version,
  startsWithChanges,
  open,
}: Props & { path: string; info?: Schema["FileInfo"] }): ReactNode {
  const { id } = useThread();
  const [view, setView] = useState<View>(startsWithChanges ? "changes" : "usual");
  const source = { ...threadFile(id, path, at), version };
  return (
    <>
      <div className="flex h-11 shrink-0 items-center gap-1 border-b px-2 max-sm:gap-0">
        <IconButton icon={ArrowLeft} label={t("All files", "全部文件")} onClick={() => open()} />
        <p className="truncate font-medium" title={path}>
          {path}
        </p>
        <p className="mr-auto ml-1 shrink-0 text-xs text-dim">{info?.size != null && size(info.size)}</p>
        {info && (
          <>
            <ViewButtons path={path} view={view} onChange={setView} />
            {!at && <KeepInProject thread={id} path={path} />}
            <DownloadLink source={source} />
          </>
        )}
      </div>
      {info ? (
        <Preview source={source} size={info.size} view={view} open={open} />
      ) : (
        <Empty icon={FileX} title={t("The file is not there", "文件不存在")}>
          {t("It was moved or deleted, or a rewind took it back.", "它已被移动、删除，或已随回退撤销。")}
        </Empty>
      )}
    </>
  );
}

interface FolderProps {
  folder: Folder;
  open: (file: string) => void;
  archive: (folder: string) => string;
}

function Contents({ folder, ...acts }: FolderProps): ReactNode {
  const [limit, setLimit] = useState(AT_ONCE);
  const entries = [...folder.folders.values(), ...folder.files];
  return (
    <ul className={folder.path ? "ml-3.5 border-l pl-1.5" : ""}>
      {entries.slice(0, limit).map((entry) =>
        "folders" in entry ? (
          <Branch key={entry.path} folder={entry} {...acts} />
        ) : (
          <li key={entry.path} className="flex">
            <button onClick={() => acts.open(entry.path)} className={ROW}>
              <FileIcon size={15} className="shrink-0 text-dim" />
              <span className="truncate">{baseName(entry.path)}</span>
              {entry.presented && <Badge tone="good">{t("Delivered", "已交付")}</Badge>}
              <span className="ml-auto shrink-0 text-xs text-dim tabular-nums">
                {entry.size == null ? t("Large", "大文件") : size(entry.size)}
              </span>
            </button>
          </li>
        ),
      )}
      {entries.length > limit && (
        <li>
          <Button kind="quiet" onClick={() => setLimit(limit + AT_ONCE)}>
            {t("Show more", "显示更多")}
          </Button>
        </li>
      )}
    </ul>
  );
}

function Branch({ folder, ...acts }: FolderProps): ReactNode {
  const [isOpen, toggle] = useOpened(
    `folder ${folder.path}`,
    ["outputs", "uploads", "workspace"].includes(folder.path),
  );
  return (
    <li>
      <div className="flex">
        <button aria-expanded={isOpen} onClick={toggle} className={`${ROW} font-medium`}>
          <Chevron isOpen={isOpen} />
          <FolderIcon size={15} className="shrink-0 text-accent" />
          <span className="truncate">{baseName(folder.path)}</span>
        </button>
        <a
          href={acts.archive(folder.path)}
          download
          aria-label={t("Download ", "下载 ") + folder.path}
          className={ICON_BUTTON}
        >
          <Download size={15} />
        </a>
      </div>
      {isOpen && <Contents folder={folder} {...acts} />}
    </li>
  );
}
