// A project's deleted files.

import { keepPreviousData } from "@tanstack/react-query";
import { ArrowLeft, Trash2, Undo2 } from "lucide-react";
import { use, useState, type ReactNode } from "react";
import { Link } from "wouter";

import { api, query } from "../api/client";
import { projectUrl } from "../api/files";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { count, size } from "../format";
import { t } from "../preferences";
import { List, Section } from "../settings/parts";
import { projectPage } from "../shell/projects";
import { Button, Checkbox, buttonStyle } from "../ui/controls";
import { FormDialog, useDialog } from "../ui/overlays";
import { Empty, Loaded, Notice } from "../ui/states";
import { toast } from "../ui/toasts";
import { CitationContext } from "./citations";
import { Author, FileIcon, SearchField, When, useSettled } from "./parts";
import { commonFolder, mayWrite, type FileVersion, type Project } from "./project";

/** The server lists no more. */
const MAX_LISTED = 1000;

/** Files that were deleted together with their folder stay together. */
function groupsOf(deleted: FileVersion[]): FileVersion[][] {
  const groups = new Map<string, FileVersion[]>();
  for (const file of deleted) {
    const key = `${file.at} ${file.path.split("/")[0]}`;
    groups.set(key, [...(groups.get(key) ?? []), file]);
  }
  return [...groups.values()];
}

export function Trash({ project }: { project: Project }): ReactNode {
  const address = projectUrl(project.id);
  const [typed, setTyped] = useState("");
  const words = useSettled(typed.trim());
  const [dialog, open] = useDialog();
  const citations = use(CitationContext)!;
  const trash = useGet<FileVersion[]>(`${address}/trash${query({ query: words || null })}`, {
    version: project.revision,
    placeholderData: keepPreviousData,
    gcTime: 0,
  });
  const restore = useAction(async (wanted: { path: string; deleted_at: string }) => {
    const restored = await api<FileVersion[]>(`POST ${address}/restore`, wanted);
    const what = restored.length === 1 ? restored[0]!.path : count(restored.length, "file", "个文件");
    toast(t(`Restored ${what}.`, `已恢复 ${what}。`));
  });
  const empty = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Empty the trash?", "清空回收站？")}
      verb={t("Empty", "清空")}
      isDangerous
      onClose={onClose}
      submit={async (value) => {
        const parameters = query({ old_versions: Boolean(value("old")) });
        const { freed } = await api<Schema["Emptied"]>(`DELETE ${address}/trash${parameters}`);
        toast(t(`Freed ${size(freed)}.`, `已释放 ${size(freed)}。`));
      }}
    >
      <p>
        {t(
          "All its files go for good, and citations of them no longer open.",
          "其中的所有文件将被永久删除，指向它们的引用也将无法打开。",
        )}
      </p>
      <Checkbox
        name="old"
        label={t("Also remove the earlier versions of all other files", "同时删除其他所有文件的历史版本")}
      />
    </FormDialog>
  );
  const restoreButton = (path: string, at: string): ReactNode =>
    mayWrite(project) && (
      <Button
        kind="quiet"
        icon={Undo2}
        aria-label={t("Restore ", "恢复 ") + path}
        disabled={restore.isPending}
        isBusy={restore.isPending && restore.variables.path === path && restore.variables.deleted_at === at}
        onClick={() => restore.mutate({ path, deleted_at: at })}
      >
        {t("Restore", "恢复")}
      </Button>
    );
  const name = ({ path }: FileVersion): ReactNode => (
    <button
      title={path}
      onClick={() => citations.open({ path })}
      className="flex min-h-7 max-w-full items-center gap-2 text-left hover:underline pointer-coarse:min-h-11"
    >
      <FileIcon path={path} />
      <span className="truncate">{path}</span>
    </button>
  );
  const item = (group: FileVersion[]): ReactNode => {
    const first = group[0]!;
    // The list may end in the middle of a group, whose other files can lie further up.
    const isCut =
      !words && trash.data?.length === MAX_LISTED && group.at(-1) === trash.data.at(-1) && first.path.includes("/");
    const path = isCut
      ? first.path.split("/")[0]!
      : group.length > 1
        ? commonFolder(group.map((it) => it.path))
        : first.path;
    const amount = count(group.length, "file", "个文件");
    return (
      <li key={first.revision} className="flex items-start gap-2 py-2 pr-2 pl-4">
        <div className="min-w-0 flex-1">
          {path === first.path ? (
            name(first)
          ) : (
            <details>
              <summary className="py-1 wrap-anywhere pointer-coarse:py-3">
                {path}/ <span className="text-dim">{isCut ? t(`${amount} or more`, `至少 ${amount}`) : amount}</span>
              </summary>
              <ul className="pl-4">
                {group.map((file) => (
                  <li key={file.revision} className="flex items-center">
                    <div className="min-w-0 flex-1">{name(file)}</div>
                    {restoreButton(file.path, file.at)}
                  </li>
                ))}
              </ul>
            </details>
          )}
          <p className="text-xs wrap-anywhere text-dim">
            <When at={first.at} /> · <Author version={first} />
          </p>
        </div>
        {restoreButton(path, first.at)}
      </li>
    );
  };
  return (
    <>
      <Link href={projectPage(project.id)} className={`${buttonStyle("quiet")} -my-1 -ml-3 self-start`}>
        <ArrowLeft size={15} />
        {t("All files", "全部文件")}
      </Link>
      <Section
        title={t("Trash", "回收站")}
        about={t(
          "Deleted files, and the old names of moved ones, stay here with their versions until the owner empties it.",
          "已删除的文件以及移动前的旧路径会连同历史版本保留在这里，直到所有者清空。",
        )}
        actions={
          project.role === "owner" && <Button onClick={() => open(empty)}>{t("Empty the trash", "清空回收站")}</Button>
        }
      >
        <div className="flex">
          <SearchField
            label={t("Filter by name", "按名称筛选")}
            value={typed}
            onChange={({ target }) => setTyped(target.value)}
          />
        </div>
        <Loaded from={trash}>
          {(deleted) => (
            <>
              {deleted.length === MAX_LISTED && (
                <Notice>
                  {t(
                    "These are the 1,000 that were deleted last. The filter finds the others.",
                    "仅显示最近删除的 1,000 个文件，其余可通过筛选查找。",
                  )}
                </Notice>
              )}
              <List
                empty={
                  <Empty
                    icon={Trash2}
                    title={
                      words ? t("No file has such a name", "没有名称匹配的文件") : t("The trash is empty", "回收站为空")
                    }
                  />
                }
              >
                {(words ? deleted.map((file) => [file]) : groupsOf(deleted)).map(item)}
              </List>
            </>
          )}
        </Loaded>
        {dialog}
      </Section>
    </>
  );
}
