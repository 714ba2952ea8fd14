// The project's instructions. What is typed is kept in this browser until it is saved, whoever else changes them.

import { applyPatch, structuredPatch } from "diff";
import { ScrollText } from "lucide-react";
import { useState, type ReactNode } from "react";

import { api, hasCode } from "../api/client";
import { projectUrl } from "../api/files";
import { refresh, useAction } from "../api/queries";
import { size } from "../format";
import { recall, remember, t } from "../preferences";
import { Section } from "../settings/parts";
import { useDraftName } from "../thread/drafts";
import { Button } from "../ui/controls";
import { Replacement } from "../ui/Patch";
import { RequestProblem } from "../ui/Problem";
import { Empty, Notice } from "../ui/states";
import { toast } from "../ui/toasts";
import { mayWrite, type Project } from "./project";

const MAX_BYTES = 20_000;

interface Draft {
  /** The instructions that the user began from. */
  base: string;
  text: string;
}

/** The draft with the other change in it, or false if both have changed the same lines. */
function merged({ base, text }: Draft, theirs: string): string | false {
  // An agent adds its rule at the end, which is where a person adds one too.
  if (`${theirs}\n`.startsWith(`${base}\n`) || !base) return `${text.trimEnd()}\n${theirs.slice(base.length).trim()}`;
  const result = applyPatch(`${text}\n`, structuredPatch("", "", `${base}\n`, `${theirs}\n`, "", "", { context: 1 }));
  return result && result.trimEnd();
}

export function Instructions({ project }: { project: Project }): ReactNode {
  return (
    <Section
      title={t("Instructions", "项目指令")}
      about={t(
        "The agent follows them in every thread of the project, and asks before it changes them.",
        "智能体在此项目的每个会话中都会遵循这些指令，修改前会先征求同意。",
      )}
    >
      {mayWrite(project) ? (
        <Editor project={project} />
      ) : project.instructions ? (
        <p className="card p-4 wrap-anywhere whitespace-pre-wrap">{project.instructions}</p>
      ) : (
        <div className="card">
          <Empty icon={ScrollText} title={t("No instructions", "暂无指令")} />
        </div>
      )}
    </Section>
  );
}

function Editor({ project: { id, instructions: saved } }: { project: Project }): ReactNode {
  const name = useDraftName(`project.${id}`);
  const [draft, setDraft] = useState<Draft | undefined>(() => JSON.parse(recall(name) ?? "null") ?? undefined);
  const keep = (newer?: Draft): void => {
    setDraft(newer);
    remember(name, newer ? JSON.stringify(newer) : "");
  };
  const { base, text } = draft ?? { base: saved, text: saved };
  const save = useAction(
    async () => {
      try {
        await api(`PATCH ${projectUrl(id)}`, { instructions: text, previous_instructions: saved });
        await refresh();
        keep();
        toast(t("Saved. It holds for runs that start from now on.", "已保存，对之后开始的运行生效。"));
      } catch (error) {
        if (!hasCode(error, "outdated")) throw error;
      }
    },
    { showsError: true },
  );
  const isEdited = text.trim() !== saved;
  const hasConflict = isEdited && base !== saved;
  const both = hasConflict && merged({ base, text }, saved);
  const bytes = new TextEncoder().encode(text).length;
  return (
    <>
      <textarea
        aria-label={t("Instructions", "项目指令")}
        placeholder={t(
          "For example: Write reports with templates/report.docx. Give amounts in euros, and cite the contract for each.",
          "例如：报告一律使用 模板/报告.docx。金额以万元为单位，并注明出自哪份合同。",
        )}
        rows={12}
        className="field leading-relaxed"
        value={text}
        readOnly={save.isPending}
        onChange={({ target: { value } }) =>
          keep(value === saved ? undefined : { base: isEdited ? base : saved, text: value })
        }
      />
      {hasConflict && (
        <>
          <Notice tone="warn">
            {t(
              "Someone has changed the instructions since you began. Your text is not saved yet. This is their change:",
              "在你编辑期间，有人修改了项目指令。你的内容尚未保存。对方的改动如下：",
            )}
          </Notice>
          <div className="card overflow-hidden">
            <Replacement before={base} after={saved} />
          </div>
        </>
      )}
      {save.error && <RequestProblem error={save.error} />}
      <div className="flex flex-wrap items-center justify-end gap-2">
        <p className={`mr-auto text-xs ${bytes > MAX_BYTES ? "text-bad" : "text-dim"}`}>
          {bytes > MAX_BYTES
            ? t(
                `${size(bytes)} is more than the ${size(MAX_BYTES)} allowed. Put longer material into a file, and name it here.`,
                `已有 ${size(bytes)}，超过了 ${size(MAX_BYTES)} 的上限。较长的材料请放入文件，并在这里注明文件名。`,
              )
            : isEdited && t("Not saved yet", "尚未保存")}
        </p>
        {isEdited && <Button onClick={() => keep()}>{t("Discard my changes", "放弃我的修改")}</Button>}
        {both && (
          <Button kind="primary" onClick={() => keep({ base: saved, text: both })}>
            {t("Add their change to my text", "把对方的改动并入我的内容")}
          </Button>
        )}
        <Button
          kind={hasConflict ? "plain" : "primary"}
          disabled={!isEdited || bytes > MAX_BYTES}
          isBusy={save.isPending}
          onClick={() => save.mutate()}
        >
          {hasConflict ? t("Save mine over theirs", "用我的内容覆盖") : t("Save", "保存")}
        </Button>
      </div>
    </>
  );
}
