// The ways to upload files to a project, and how an upload stands.

import { FolderUp, Upload as UploadIcon, X } from "lucide-react";
import { useRef, useState, type DragEvent, type ReactNode } from "react";

import type { NamedFile } from "../api/client";
import { useChoices } from "../api/queries";
import { count, size } from "../format";
import { language, t } from "../preferences";
import { projectName } from "../shell/projects";
import { Button, IconButton } from "../ui/controls";
import { Notice } from "../ui/states";
import { toast } from "../ui/toasts";
import { mayWrite, type Project } from "./project";
import { dismissUpload, droppedFiles, startUpload, useUpload } from "./uploads";

const SHOWN_FAILURES = 100;

function useStart(project: string, folder: string): (files: NamedFile[]) => void {
  const maxMb = useChoices().data?.max_upload_mb;
  return (files) =>
    files.length ? startUpload(project, folder, files, maxMb) : toast(t("There are no files in it.", "其中没有文件。"));
}

export function UploadButtons({ project, folder }: { project: string; folder: string }): ReactNode {
  const start = useStart(project, folder);
  const [files, folders] = [useRef<HTMLInputElement>(null), useRef<HTMLInputElement>(null)];
  const take = ({ target }: { target: HTMLInputElement }): void => {
    start([...target.files!].map((file) => ({ name: file.webkitRelativePath || file.name, file })));
    target.value = "";
  };
  return (
    <>
      <input ref={files} type="file" hidden multiple onChange={take} />
      <input ref={folders} type="file" hidden onChange={take} {...{ webkitdirectory: "" }} />
      <Button icon={UploadIcon} onClick={() => files.current!.click()}>
        {t("Upload files", "上传文件")}
      </Button>
      <Button kind="quiet" icon={FolderUp} onClick={() => folders.current!.click()}>
        {t("Upload a folder", "上传文件夹")}
      </Button>
    </>
  );
}

/** The column of the project's page. What is dropped anywhere on it goes into `folder`. */
export function DropZone({
  project,
  folder,
  children,
}: {
  project: Project;
  folder: string;
  children: ReactNode;
}): ReactNode {
  const start = useStart(project.id, folder);
  const [isOver, setOver] = useState(false);
  const isWanted = (event: DragEvent): boolean => mayWrite(project) && event.dataTransfer.types.includes("Files");
  const place = folder || projectName(project);
  return (
    <div
      className="relative flex min-w-0 flex-1 flex-col"
      onDragOver={(event) => setOver(isWanted(event))}
      onDragLeave={({ currentTarget, relatedTarget }) =>
        setOver(isOver && currentTarget.contains(relatedTarget as Node))
      }
      onDrop={(event) => {
        setOver(false);
        if (!isWanted(event)) return;
        droppedFiles(event.dataTransfer).then(start, () =>
          toast(
            t("The folder could not be read, so nothing was uploaded.", "无法读取该文件夹，未上传任何文件。"),
            "bad",
          ),
        );
      }}
    >
      {children}
      {isOver && (
        <p className="pointer-events-none absolute inset-2 z-20 grid place-items-center rounded-2xl border-2 border-dashed border-accent bg-page/90 p-4 text-base font-medium wrap-anywhere">
          {t(`Drop to upload to ${place}`, `松开即可上传到 ${place}`)}
        </p>
      )}
    </div>
  );
}

export function UploadStatus({ project }: { project: string }): ReactNode {
  const [upload, start] = [useUpload(project), useStart(project, "")];
  if (!upload) return null;
  const { files, bytes, sentFiles, sentBytes, added, replaced, unchanged, skipped, failed } = upload;
  // Many small files take time too, so their number counts as much as their size.
  const part = (sentFiles / (files || 1) + sentBytes / (bytes || 1)) / 2;
  if (upload.isRunning)
    return (
      <div className="flex shrink-0 items-center gap-3 border-t px-4 py-2">
        <div className="flex min-w-0 flex-1 flex-col gap-1.5">
          <p className="flex flex-wrap justify-between gap-x-3 tabular-nums">
            {t(
              `Uploading: ${sentFiles.toLocaleString(language)} of ${count(files, "file", "")}`,
              `正在上传：${sentFiles.toLocaleString(language)} / ${count(files, "", "个文件")}`,
            )}
            <span className="text-dim">{`${size(sentBytes)} / ${size(bytes)}`}</span>
          </p>
          <div
            role="progressbar"
            aria-label={t("Upload", "上传")}
            aria-valuenow={Math.round(100 * part)}
            className="h-2 overflow-hidden rounded-full bg-hover"
          >
            <div className="h-full min-w-1 bg-accent" style={{ width: `${100 * part}%` }} />
          </div>
        </div>
        <Button onClick={() => upload.stopping.abort()}>{t("Stop", "停止")}</Button>
      </div>
    );
  const some = (amount: number): string => count(amount, "file", "个文件");
  const sentences = [
    added && t(`${some(added)} added.`, `已添加 ${some(added)}。`),
    replaced && t(`${some(replaced)} got a new version.`, `${some(replaced)}已更新为新版本。`),
    unchanged && t(`${some(unchanged)} had not changed.`, `${some(unchanged)}没有变化。`),
    skipped && t(`${count(skipped, "system file", "")} left out.`, `已跳过 ${skipped} 个系统文件。`),
    failed.length && t(`${some(failed.length)} not uploaded:`, `${some(failed.length)}未能上传：`),
  ];
  const actions = (
    <div className="flex items-center gap-1">
      {failed.length > 0 && <Button onClick={() => start(failed)}>{t("Try again", "重试")}</Button>}
      <IconButton icon={X} label={t("Dismiss", "关闭")} onClick={() => dismissUpload(project)} />
    </div>
  );
  return (
    <div className="shrink-0 border-t p-2">
      <Notice tone={failed.length ? "warn" : "good"} action={actions}>
        {sentences.filter(Boolean).join(t(" ", ""))}
        {failed.length > 0 && (
          <ul tabIndex={0} className="mt-1 max-h-28 overflow-y-auto text-[13px]">
            {failed.slice(0, SHOWN_FAILURES).map(({ name, why }, index) => (
              <li key={index}>
                {name} <span className="text-dim">{why}</span>
              </li>
            ))}
            {failed.length > SHOWN_FAILURES && <li>…</li>}
          </ul>
        )}
      </Notice>
    </div>
  );
}
