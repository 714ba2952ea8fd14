// Rewinding, and the notice after it: what it has not undone, and the way back.

import { skipToken, useQuery } from "@tanstack/react-query";
import { Redo2 } from "lucide-react";
import type { ReactNode } from "react";
import { Link } from "wouter";

import { api, threadUrl } from "../api/client";
import { cache, useAction } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { projectPage } from "../shell/projects";
import { Button } from "../ui/controls";
import { Notice } from "../ui/states";
import { visible, within } from "./items";
import { useThread, type Situation } from "./state";

const LISTED_FILES = 8;

type Reply = Schema["Position"] & { wasUndo: boolean };

/** Only the reply names the project's files, so it is kept for the notice. */
export async function rewind(thread: string, target: Schema["Rewind"]): Promise<void> {
  const position = await api<Schema["Position"]>(`POST ${threadUrl(thread)}/rewind`, target);
  cache.setQueryData<Reply>(["rewind", thread], { ...position, wasUndo: Boolean(target.undo) });
}

/** It is shown until something else happens in the thread. */
export function RewindNotice({ situation: { followed, details, status } }: { situation: Situation }): ReactNode {
  const { id } = useThread();
  const kept = useQuery<Reply>({ queryKey: ["rewind", id], queryFn: skipToken }).data;
  const undo = useAction(() => rewind(id, { undo: true }));
  const last = visible(followed.items.slice(-20)).at(-1);
  if (last?.kind !== "event" || last.event.type !== "rewound" || status === "running") return null;
  const step = within(last.event.of, last.event.to_step);
  const reply = kept?.step === step ? kept : undefined;
  const files = reply?.project_changes ?? [];
  const paths = [...new Set(files.map(({ path }) => path))];
  const button = (
    <Button icon={Redo2} isBusy={undo.isPending} onClick={() => undo.mutate()}>
      {reply?.wasUndo ? t("Rewind again", "再次回退") : t("Undo", "撤销回退")}
    </Button>
  );
  return (
    <Notice tone={paths.length ? "warn" : "info"} action={button}>
      {reply?.wasUndo
        ? t("The rewind is undone.", "已撤销回退。")
        : t(`The thread is as it was after step ${step}.`, `会话已恢复到第 ${step} 步完成时的状态。`)}
      {paths.length > 0 && (
        <>
          <p className="mt-1">
            {t(
              "These files of the project keep the rewound steps' changes:",
              "项目中的以下文件仍保留被回退步骤所做的改动：",
            )}
          </p>
          <ul className="my-1 font-mono text-xs">
            {paths.slice(0, LISTED_FILES).map((path) => (
              <li key={path}>{path}</li>
            ))}
            {paths.length > LISTED_FILES && (
              <li>{t(`and ${paths.length - LISTED_FILES} more`, `另有 ${paths.length - LISTED_FILES} 个`)}</li>
            )}
          </ul>
          {details.project && (
            <Link href={projectPage(details.project.id)} className="link">
              {t("Restore their earlier versions in the project", "前往项目恢复较早的版本")}
            </Link>
          )}
        </>
      )}
    </Notice>
  );
}
