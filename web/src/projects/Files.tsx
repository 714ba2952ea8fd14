// A project's files, a folder and a page at a time.

import { keepPreviousData } from "@tanstack/react-query";
import {
  ChevronLeft,
  ChevronRight,
  Download,
  Ellipsis,
  Folder,
  FolderInput,
  FolderOpen,
  FolderPlus,
  Pencil,
  SearchX,
  Trash2,
  X,
} from "lucide-react";
import { useRef, useState, type ReactNode } from "react";
import { Link, useSearchParams } from "wouter";

import { api, hasCode, query } from "../api/client";
import { escapedPath, projectFile, projectUrl, sourceUrl } from "../api/files";
import { refresh, useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { baseName, count, folderOf, size } from "../format";
import { language, t } from "../preferences";
import { projectPage } from "../shell/projects";
import { Button, ICON_BUTTON, IconButton, Input, Spinner, buttonStyle } from "../ui/controls";
import { FormDialog, Menu, useDialog } from "../ui/overlays";
import { Empty, Loaded, Notice } from "../ui/states";
import { useCitations } from "./citations";
import { FileIcon, SearchField, When, useSettled } from "./parts";
import { joined, mayWrite, typedPath, type FileVersion, type Project } from "./project";
import { UploadButtons } from "./Uploading";

const AT_ONCE = 200;
const { compare } = new Intl.Collator(language, { numeric: true });

/** A folder has no `file`. */
interface Entry {
  path: string;
  file?: FileVersion;
}

interface Deletion {
  path: string;
  at: string;
  files: number;
}

interface Acts {
  rename: (path: string) => void;
  move: (paths: string[]) => void;
  remove: (paths: string[]) => void;
}

export function Files({ project }: { project: Project }): ReactNode {
  const [parameters, setParameters] = useSearchParams();
  const folder = typedPath(parameters.get("folder") ?? "");
  const [filter, setFilter] = useState({ folder, text: "" });
  const typed = filter.folder === folder ? filter.text : "";
  const settled = useSettled(typed.trim());
  const words = typed && settled;
  const [dialog, open] = useDialog();
  const [deleted, setDeleted] = useState<Deletion[]>([]);
  const address = projectUrl(project.id);

  const remove = useAction(async (paths: string[]) => {
    const done: Deletion[] = [];
    try {
      for (const path of paths) {
        const versions = await api<FileVersion[]>(`DELETE ${address}/files/${escapedPath(path)}`);
        if (versions[0]) done.push({ path, at: versions[0].at, files: versions.length });
      }
    } finally {
      setDeleted(done);
    }
  });
  const undo = useAction(async () => {
    for (const [index, { path, at }] of deleted.entries()) {
      await api(`POST ${address}/restore`, { path, deleted_at: at });
      setDeleted(deleted.slice(index + 1));
    }
  });
  const moveTo = (from: string, to: string): Promise<unknown> =>
    api(`POST ${address}/move`, { from, to }).catch((error: Error) => {
      throw hasCode(error, "conflict")
        ? new Error(t(`That would replace a file at ${to}.`, `${to} 处已有同名文件。`))
        : error;
    });
  const history = t("Earlier versions stay in the trash, under the old name.", "历史版本仍以原名称保留在回收站中。");
  const acts: Acts = {
    remove: remove.mutate,
    rename: (path) =>
      open((onClose) => (
        <FormDialog
          title={t("Rename", "重命名")}
          onClose={onClose}
          submit={async (value) => {
            const to = joined(folderOf(path), typedPath(value("name")));
            if (to !== path) await moveTo(path, to);
          }}
        >
          <Input
            name="name"
            label={t("Name", "名称")}
            defaultValue={baseName(path)}
            hint={history}
            required
            autoComplete="off"
          />
        </FormDialog>
      )),
    move: (paths) => {
      // After a failure, a second try goes on with those that are left.
      const left = [...paths];
      const submit = async (into: string): Promise<void> => {
        for (let from; (from = left[0]); left.shift())
          if (into !== folderOf(from))
            await moveTo(from, joined(into, baseName(from))).catch((error) =>
              refresh().then(() => Promise.reject(error)),
            );
      };
      open((onClose) => (
        <FormDialog
          title={t(`Move ${nameOf(paths)}`, `移动 ${nameOf(paths)}`)}
          verb={t("Move", "移动")}
          onClose={onClose}
          submit={(value) => submit(typedPath(value("folder")))}
        >
          <FolderField project={project.id} initial={folder} />
        </FormDialog>
      ));
    },
  };
  const newFolder = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("New folder", "新建文件夹")}
      verb={t("Create", "创建")}
      onClose={onClose}
      submit={async (value) => {
        const path = joined(folder, typedPath(value("name")));
        // The server says what is wrong with a name.
        await api(`GET ${address}/files${query({ folder: path, limit: 1 })}`);
        setParameters({ folder: path });
      }}
    >
      <Input
        name="name"
        label={t("Name", "名称")}
        hint={t("It is kept once it has a file.", "放入文件后才会保留。")}
        required
        autoComplete="off"
      />
    </FormDialog>
  );
  const deletedFiles = deleted.reduce((sum, { files }) => sum + files, 0);
  const what = deletedFiles === 1 ? baseName(deleted[0]!.path) : count(deletedFiles, "file", "个文件");
  return (
    <>
      <div className="flex flex-wrap items-center gap-x-1 gap-y-2">
        <div className="mr-1 flex flex-1">
          <SearchField
            label={t("Filter by name", "按名称筛选")}
            value={typed}
            onChange={({ target }) => setFilter({ folder, text: target.value })}
          />
        </div>
        {mayWrite(project) && (
          <div className="flex flex-wrap gap-1 @max-4xl:order-last @max-4xl:basis-full @max-md:*:px-2">
            <UploadButtons project={project.id} folder={folder} />
            <Button kind="quiet" icon={FolderPlus} onClick={() => open(newFolder)}>
              {t("New folder", "新建文件夹")}
            </Button>
          </div>
        )}
        <Link href={`${projectPage(project.id)}?trash=1`} className={buttonStyle("quiet")}>
          <Trash2 size={15} />
          {t("Trash", "回收站")}
        </Link>
      </div>
      {project.folder_problem && (
        <Notice tone="bad">
          {t("No files arrive from the followed folder: ", "目前无法从同步的文件夹获取文件：")}
          {project.folder_problem}
        </Notice>
      )}
      {project.settings.follow && !project.folder_problem && !folder && (
        <Notice>
          {t(
            `This project takes over the files of ${project.settings.follow} as they change.`,
            `此项目会自动同步 ${project.settings.follow} 中的文件。`,
          )}
        </Notice>
      )}
      <Listing key={`${folder}\n${words}`} {...{ project, folder, words, acts }} />
      {remove.isPending && (
        <p role="status" className="card sticky bottom-3 z-10 flex items-center gap-2 p-3 shadow-lg">
          <Spinner />
          {t("Moving to the trash…", "正在移至回收站…")}
        </p>
      )}
      {!remove.isPending && deleted.length > 0 && (
        <div className="sticky bottom-3 rounded-xl border bg-page shadow-lg">
          <Notice
            action={
              <div className="flex items-center gap-1">
                <Button autoFocus isBusy={undo.isPending} onClick={() => undo.mutate()}>
                  {t("Undo", "撤销")}
                </Button>
                <IconButton icon={X} label={t("Dismiss", "关闭")} onClick={() => setDeleted([])} />
              </div>
            }
          >
            {t(`Moved ${what} to the trash.`, `已将 ${what} 移至回收站。`)}
          </Notice>
        </div>
      )}
      {dialog}
    </>
  );
}

const nameOf = (paths: string[]): string =>
  paths.length === 1 ? baseName(paths[0]!) : count(paths.length, "item", "项");

/** It suggests the folders that there are, as a shell completes a path. */
function FolderField({ project, initial }: { project: string; initial: string }): ReactNode {
  const [typed, setTyped] = useState(initial);
  const parent = typedPath(folderOf(typed));
  const listing = useGet<Schema["Listing"]>(`${projectUrl(project)}/files${query({ folder: parent, limit: 1000 })}`);
  return (
    <>
      <Input
        name="folder"
        list="project-folders"
        autoComplete="off"
        label={t("To the folder", "目标文件夹")}
        hint={t(
          "Such as contracts/2026. It may be a new one. Leave it empty for the top.",
          "例如 合同/2026，可以是新文件夹。留空表示最顶层。",
        )}
        value={typed}
        onChange={({ target }) => setTyped(target.value)}
      />
      <datalist id="project-folders">
        {listing.data?.folders.map((path) => (
          <option key={path} value={path} />
        ))}
      </datalist>
    </>
  );
}

function Breadcrumbs({ project, folder }: { project: string; folder: string }): ReactNode {
  const names = folder ? folder.split("/") : [];
  const crumb = (name: string, depth: number): ReactNode => (
    <li key={depth} className="flex min-w-0 items-center gap-1">
      {depth > 0 && <ChevronRight size={14} className="shrink-0 text-dim" />}
      <Link
        href={projectPage(project) + query({ folder: names.slice(0, depth).join("/") || null })}
        aria-current={depth === names.length ? "location" : undefined}
        className="truncate py-1.5 text-dim hover:text-ink aria-[current]:font-medium aria-[current]:text-ink pointer-coarse:py-3"
      >
        {name}
      </Link>
    </li>
  );
  return (
    <nav aria-label={t("Folder", "文件夹")} className="min-w-0 flex-1">
      <ol className="flex flex-wrap gap-x-1">{[t("All files", "全部文件"), ...names].map(crumb)}</ol>
    </nav>
  );
}

interface ListingProps {
  project: Project;
  folder: string;
  words: string;
  acts: Acts;
}

function Listing({ project, folder, words, acts }: ListingProps): ReactNode {
  const top = useRef<HTMLDivElement>(null);
  // Where each page after the first begins, up to the one that is shown.
  const [starts, setStarts] = useState<string[]>([]);
  const [ticked, setTicked] = useState<string[]>([]);
  const { cited, citations } = useCitations(project.id);
  const listing = useGet<Schema["Listing"]>(
    `${projectUrl(project.id)}/files${query({ folder, query: words || null, after: starts.at(-1), limit: AT_ONCE })}`,
    { version: project.revision, placeholderData: keepPreviousData, gcTime: 0 },
  );
  const { folders = [], files = [], next } = listing.data ?? {};
  const isPaged = Boolean(next) || starts.length > 0;
  // The server pages in the order of bytes. A list that is whole can have 2 before 10.
  const sorted = (entries: Entry[]): Entry[] =>
    isPaged ? entries : entries.toSorted((a, b) => compare(a.path, b.path));
  const entries = [
    ...sorted(folders.map((path) => ({ path }))),
    ...sorted(files.map((file) => ({ path: file.path, file }))),
  ];
  const chosen = entries.map(({ path }) => path).filter((path) => ticked.includes(path));
  const canWrite = mayWrite(project);
  const turn = (to: string[]): void => {
    setStarts(to);
    setTicked([]);
    top.current!.scrollIntoView({ block: "nearest" });
  };
  const inContent = (
    <Link href={projectPage(project.id) + query({ tab: "search", words })} className="link">
      {t("Search in the files' content", "搜索文件内容")}
    </Link>
  );
  const empty = words ? (
    <Empty icon={SearchX} title={t("No file has such a name", "没有名称匹配的文件")} action={inContent} />
  ) : (
    <Empty icon={FolderOpen} title={folder ? t("This folder is empty", "此文件夹为空") : t("No files yet", "暂无文件")}>
      {canWrite &&
        t(
          "Drop files or a folder here. The agent can read and search them in every thread of the project.",
          "把文件或文件夹拖到这里。智能体在此项目的每个会话中都能读取和搜索它们。",
        )}
    </Empty>
  );
  const row = (entry: Entry): ReactNode => {
    const { path, file } = entry;
    const name = folder ? path.slice(folder.length + 1) : path;
    const cells = "flex h-10 min-w-0 flex-1 items-center gap-2.5 px-2 text-left pointer-coarse:h-12";
    return (
      <li key={path} className={`flex items-center px-1.5 hover:bg-side ${cited?.path === path ? "bg-hover" : ""}`}>
        {canWrite && (
          <Tick
            label={t("Select ", "选择 ") + name}
            isOn={chosen.includes(path)}
            onChange={(isOn) => setTicked(isOn ? [...chosen, path] : chosen.filter((it) => it !== path))}
          />
        )}
        {file ? (
          <button
            title={path}
            aria-current={cited?.path === path || undefined}
            onClick={() => citations.open({ path })}
            className={cells}
          >
            <FileIcon path={path} />
            <span className="flex-1 truncate">
              {baseName(name)} <span className="ml-1 text-xs text-dim">{folderOf(name)}</span>
            </span>
            <When at={file.at} className="hidden shrink-0 text-xs text-dim @md:block" />
            <span className="w-14 shrink-0 text-right text-xs text-dim tabular-nums">
              {size(file.content?.size ?? 0)}
            </span>
          </button>
        ) : (
          <Link href={projectPage(project.id) + query({ folder: path })} className={`${cells} font-medium`}>
            <Folder size={16} className="shrink-0 text-accent" />
            <span className="truncate">{name}</span>
          </Link>
        )}
        <RowActions {...{ project, entry, acts }} />
      </li>
    );
  };
  return (
    <div ref={top} className="card">
      <div className="sticky top-0 z-10 flex min-h-11 items-center gap-x-2 rounded-t-xl border-b bg-card pr-2 pl-1.5">
        {canWrite && entries.length > 0 ? (
          <Tick
            label={t("Select all", "全选")}
            isOn={chosen.length === entries.length}
            onChange={(isOn) => setTicked(isOn ? entries.map(({ path }) => path) : [])}
          />
        ) : (
          <span />
        )}
        {chosen.length ? (
          <>
            <p className="flex-1 font-medium">{t(`${chosen.length} selected`, `已选 ${chosen.length} 项`)}</p>
            <Button kind="quiet" icon={FolderInput} onClick={() => acts.move(chosen)}>
              {t("Move", "移动")}
            </Button>
            <Button kind="quiet" icon={Trash2} onClick={() => acts.remove(chosen)}>
              {t("Delete", "删除")}
            </Button>
          </>
        ) : (
          <>
            <Breadcrumbs project={project.id} folder={folder} />
            <p className="shrink-0 pr-2 text-xs text-dim">
              {words
                ? entries.length > 0 && inContent
                : !folder && project.files > 0 && `${count(project.files, "file", "个文件")} · ${size(project.bytes)}`}
            </p>
          </>
        )}
      </div>
      <Loaded from={listing}>
        {() =>
          entries.length ? (
            <ul aria-label={t("Files", "文件")} className="divide-y overflow-hidden last:rounded-b-xl">
              {entries.map(row)}
            </ul>
          ) : (
            empty
          )
        }
      </Loaded>
      {isPaged && (
        <div className="sticky bottom-0 flex items-center justify-between rounded-b-xl border-t bg-card p-1.5">
          <Button kind="quiet" icon={ChevronLeft} disabled={!starts.length} onClick={() => turn(starts.slice(0, -1))}>
            {t("Previous", "上一页")}
          </Button>
          <p role="status" className="text-xs text-dim">
            {t(`Page ${starts.length + 1}`, `第 ${starts.length + 1} 页`)}
          </p>
          <Button kind="quiet" disabled={!next} onClick={() => next !== starts.at(-1) && turn([...starts, next!])}>
            {t("Next", "下一页")}
            <ChevronRight size={15} />
          </Button>
        </div>
      )}
    </div>
  );
}

function Tick({
  label,
  isOn,
  onChange,
}: {
  label: string;
  isOn: boolean;
  onChange: (isOn: boolean) => void;
}): ReactNode {
  return (
    <label className="grid size-8 shrink-0 place-items-center pointer-coarse:h-11 pointer-coarse:w-10">
      <input
        type="checkbox"
        aria-label={label}
        checked={isOn}
        onChange={({ target }) => onChange(target.checked)}
        className="size-4"
      />
    </label>
  );
}

function RowActions({
  project,
  entry: { path, file },
  acts,
}: {
  project: Project;
  entry: Entry;
  acts: Acts;
}): ReactNode {
  const href = sourceUrl(projectFile(project.id, path), { download: true });
  if (!mayWrite(project))
    return (
      file && (
        <a href={href} download aria-label={t("Download ", "下载 ") + baseName(path)} className={ICON_BUTTON}>
          <Download size={16} />
        </a>
      )
    );
  const download = (): void => Object.assign(document.createElement("a"), { href, download: "" }).click();
  const items = [
    ...(file ? [{ icon: Download, label: t("Download", "下载"), act: download }] : []),
    { icon: Pencil, label: t("Rename", "重命名"), act: () => acts.rename(path) },
    { icon: FolderInput, label: t("Move", "移动"), act: () => acts.move([path]) },
    { icon: Trash2, label: t("Delete", "删除"), act: () => acts.remove([path]) },
  ];
  return (
    <Menu
      trigger={<IconButton icon={Ellipsis} label={t("More for ", "更多操作：") + baseName(path)} />}
      items={items}
    />
  );
}
