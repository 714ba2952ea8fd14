// Copying a thread's file into a project, where it outlives the thread.

import { FolderInput } from "lucide-react";
import { use, useState, type ReactNode } from "react";

import { api } from "../api/client";
import { escapedPath, projectUrl } from "../api/files";
import { useGet } from "../api/queries";
import { baseName } from "../format";
import { t } from "../preferences";
import { projectName, useProjects } from "../shell/projects";
import { Button, Input, Select } from "../ui/controls";
import { FormDialog, useDialog } from "../ui/overlays";
import { Notice } from "../ui/states";
import { toast } from "../ui/toasts";
import { CitationContext, citationPage } from "./citations";
import { useSettled } from "./parts";
import { mayWrite, typedPath, type FileVersion } from "./project";

interface Props {
  thread: string;
  path: string;
}

export function KeepInProject(props: Props): ReactNode {
  const [dialog, open] = useDialog();
  const label = t("Keep in project", "保存到项目");
  return (
    <>
      <Button
        kind="quiet"
        icon={FolderInput}
        title={label}
        onClick={() => open((onClose) => <Keeping {...props} onClose={onClose} />)}
      >
        <span className="max-sm:sr-only">{label}</span>
      </Button>
      {dialog}
    </>
  );
}

function Keeping({ thread, path, onClose }: Props & { onClose: () => void }): ReactNode {
  const projects = useProjects().data?.filter(mayWrite) ?? [];
  const [chosen, choose] = useState(use(CitationContext)?.project);
  const project = projects.find(({ id }) => id === chosen) ?? projects[0];
  const [typed, setTyped] = useState(/^(?:outputs|uploads|workspace)\/(.+)/.exec(path)?.[1] ?? baseName(path));
  const address = projectUrl(project?.id ?? "default");
  const settled = typedPath(useSettled(typed));
  const existing = useGet<FileVersion[]>(`${address}/versions/${escapedPath(settled)}`, {
    enabled: Boolean(settled),
    gcTime: 0,
  });
  const submit = async (): Promise<void> => {
    const to = typed.trim().endsWith("/") ? typedPath(`${typed.trim()}${baseName(path)}`) : typedPath(typed);
    await api(`POST ${address}/copy`, { thread_id: thread, path, to });
    toast(
      t(`Kept in the project as ${to}`, `已保存到项目：${to}`),
      "plain",
      citationPage(project?.id ?? "default", { path: to }),
    );
  };
  return (
    <FormDialog title={t("Keep in project", "保存到项目")} verb={t("Keep", "保存")} onClose={onClose} submit={submit}>
      <Select
        label={t("Project", "项目")}
        value={project?.id ?? ""}
        onChange={({ target }) => choose(target.value)}
        options={projects.map((it) => [it.id, projectName(it)])}
      />
      <Input
        label={t("Its path there", "在项目中的路径")}
        hint={t("It may have folders, as in templates/report.docx.", "可以包含文件夹，例如 模板/报告.docx。")}
        required
        autoComplete="off"
        value={typed}
        onChange={({ target }) => setTyped(target.value)}
      />
      {existing.data?.[0]?.content && (
        <Notice tone="warn">
          {t(
            "The project has a file there. This becomes its newest version.",
            "项目中已有同名文件，此文件将成为它的最新版本。",
          )}
        </Notice>
      )}
    </FormDialog>
  );
}
