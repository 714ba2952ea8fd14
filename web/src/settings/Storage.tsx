// What takes the user's room, and getting it back.

import { HardDrive, Scissors } from "lucide-react";
import { useState, type ReactNode } from "react";
import { Link } from "wouter";

import { api, threadUrl, url } from "../api/client";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { size } from "../format";
import { t } from "../preferences";
import { Button, IconButton, Input, buttonStyle } from "../ui/controls";
import { FormDialog, useDialog } from "../ui/overlays";
import { Empty, Loaded } from "../ui/states";
import { toast } from "../ui/toasts";
import { Item, List, Remove, Section } from "./parts";

const THREADS_AT_ONCE = 50;

export function Storage(): ReactNode {
  const storage = useGet<Schema["Storage"]>("/api/v1/storage");
  const free = useAction(() => api<Schema["Freed"]>("POST /api/v1/storage/free").then(report));
  const [shown, setShown] = useState(THREADS_AT_ONCE);
  return (
    <Section
      title={t("Storage", "存储空间")}
      about={t(
        "Each step keeps its files, so that it can be rewound. That history counts to your quota.",
        "每一步的文件都会保留，以便回退。这些历史版本也计入你的配额。",
      )}
      actions={
        <Button isBusy={free.isPending} onClick={() => free.mutate()}>
          {t("Clear scratch space", "清理临时文件")}
        </Button>
      }
    >
      <Loaded from={storage}>
        {({ threads, ...usage }) => (
          <>
            <Usage {...usage} />
            <ul className="card">
              <Item
                title={t("Projects", "项目")}
                detail={t(
                  "The files of those that you own, with old versions and the trash.",
                  "你拥有的项目中的文件，包括历史版本和回收站。",
                )}
              >
                <span className="mr-2 font-medium tabular-nums">{size(usage.projects)}</span>
                <Link href="/app/projects" className={buttonStyle("quiet")}>
                  {t("Show", "查看")}
                </Link>
              </Item>
            </ul>
            <List empty={<Empty icon={HardDrive} title={t("No threads", "暂无对话")} />}>
              {threads.slice(0, shown).map((thread) => (
                <ThreadItem key={thread.thread} {...thread} />
              ))}
            </List>
            {threads.length > shown && (
              <Button className="self-center" onClick={() => setShown(shown + THREADS_AT_ONCE)}>
                {t("Show more", "显示更多")}
              </Button>
            )}
          </>
        )}
      </Loaded>
    </Section>
  );
}

function report({ freed }: Schema["Freed"]): void {
  toast(
    freed
      ? t(`Freed ${size(freed)}.`, `已释放 ${size(freed)}。`)
      : t("There was nothing to free.", "没有可释放的空间。"),
  );
}

function Usage({ used, quota, disk_free }: Omit<Schema["Storage"], "threads">): ReactNode {
  const part = Math.min(1, used / quota);
  const words = t(`${size(used)} of ${size(quota)} used`, `已用 ${size(used)}，共 ${size(quota)}`);
  return (
    <div className="flex flex-col gap-2">
      <p className="flex flex-wrap justify-between gap-x-4 tabular-nums">
        <span className="font-medium">{words}</span>
        {disk_free != null && (
          <span className="text-dim">{t(`The disk has ${size(disk_free)} free`, `磁盘剩余 ${size(disk_free)}`)}</span>
        )}
      </p>
      <div aria-hidden className="h-2 overflow-hidden rounded-full bg-hover">
        <div className={`h-full min-w-1 ${part > 0.8 ? "bg-bad" : "bg-accent"}`} style={{ width: `${100 * part}%` }} />
      </div>
    </div>
  );
}

function ThreadItem({ thread, title, events, snapshots, folder }: Schema["ThreadSize"]): ReactNode {
  const [dialog, open] = useDialog();
  const name = title || thread;
  const parts = [
    t("Snapshots ", "快照 ") + size(snapshots),
    t("Working folder ", "工作目录 ") + size(folder),
    t("Conversation ", "对话 ") + size(events),
  ];
  return (
    <Item title={name} detail={parts.join(" · ")}>
      <span className="mr-2 font-medium tabular-nums">{size(events + snapshots + folder)}</span>
      <IconButton
        icon={Scissors}
        label={t("Thin the snapshots of ", "精简快照 ") + name}
        onClick={() => open((onClose) => <ThinningDialog thread={thread} onClose={onClose} />)}
      />
      <Remove name={name} verb={t("Delete", "删除")} remove={() => api(`DELETE ${url`/api/v1/threads/${thread}`}`)}>
        <p className="text-dim">{t("Its files and its history go too.", "其文件和历史记录将一并删除。")}</p>
      </Remove>
      {dialog}
    </Item>
  );
}

function ThinningDialog({ thread, onClose }: { thread: string; onClose: () => void }): ReactNode {
  return (
    <FormDialog
      title={t("Thin its snapshots?", "精简快照？")}
      verb={t("Thin", "精简")}
      isDangerous
      onClose={onClose}
      submit={(value) =>
        api<Schema["Freed"]>(`POST ${threadUrl(thread)}/thin`, { keep_steps: Number(value("steps")) }).then(report)
      }
    >
      <p className="text-dim">
        {t(
          "Old versions of large files are given up. The conversation, the files as they are now and all deliverables stay.",
          "将丢弃大文件的旧版本。对话、当前文件和所有交付物都会保留。",
        )}
      </p>
      <Input
        name="steps"
        type="number"
        required
        min={0}
        max={1_000_000}
        defaultValue={10}
        label={t("Newest steps that can still be rewound", "仍可回退的最近步数")}
      />
    </FormDialog>
  );
}
