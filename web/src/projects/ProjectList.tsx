// The user's projects, and those that are shared with them.

import { Folder, Users } from "lucide-react";
import { useState, type ReactNode } from "react";
import { Link, useLocation } from "wouter";

import { api } from "../api/client";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { count, size } from "../format";
import { t } from "../preferences";
import { Add } from "../settings/parts";
import { projectName, projectPage } from "../shell/projects";
import { Page } from "../shell/Shell";
import { Badge, Input, TextArea } from "../ui/controls";
import { FormDialog } from "../ui/overlays";
import { Loaded } from "../ui/states";
import { NAME_FIELD, explainName } from "./names";
import { SearchField } from "./parts";
import { ROLES, type Project } from "./project";

const FILTERED_FROM = 10;

export default function ProjectList(): ReactNode {
  const [, navigate] = useLocation();
  const [words, setWords] = useState("");
  const projects = useGet<Schema["ProjectSummary"][]>("/api/v1/projects");
  const form = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("New project", "新建项目")}
      verb={t("Create", "创建")}
      onClose={onClose}
      submit={(value) =>
        api<Project>("POST /api/v1/projects", { name: value("name"), instructions: value("instructions") }).then(
          ({ id }) => navigate(projectPage(id)),
          explainName,
        )
      }
    >
      <Input {...NAME_FIELD} />
      <TextArea
        name="instructions"
        rows={4}
        label={t("Instructions", "项目指令")}
        hint={t(
          "Optional. The agent follows them in every thread of the project.",
          "可选。智能体在此项目的每个会话中都会遵循。",
        )}
      />
    </FormDialog>
  );
  const matches = (project: Schema["ProjectSummary"]): boolean =>
    projectName(project).toLowerCase().includes(words.trim().toLowerCase());
  return (
    <Page title={t("Projects", "项目")} actions={<Add label={t("New project", "新建项目")} dialog={form} />}>
      <div className="mx-auto flex w-full max-w-5xl flex-col gap-4 p-4 lg:p-6">
        <p className="text-dim">
          {t(
            "A project keeps files, instructions, memory and schedules for all its threads.",
            "项目为其中的所有会话保存文件、指令、记忆和定时任务。",
          )}
        </p>
        <Loaded from={projects}>
          {(all) => (
            <>
              {all.length >= FILTERED_FROM && (
                <div className="flex">
                  <SearchField
                    label={t("Filter by name", "按名称筛选")}
                    value={words}
                    onChange={({ target }) => setWords(target.value)}
                  />
                </div>
              )}
              <ul className="grid grid-cols-1 gap-3 sm:grid-cols-2 xl:grid-cols-3">
                {all.filter(matches).map((project) => (
                  <Card key={project.id} project={project} />
                ))}
              </ul>
              {!all.some(matches) && <p className="text-dim">{t("No project has this name.", "没有匹配的项目。")}</p>}
            </>
          )}
        </Loaded>
      </div>
    </Page>
  );
}

function Card({ project }: { project: Schema["ProjectSummary"] }): ReactNode {
  const { id, role, owner, files, bytes, stored_bytes: stored, is_default: isDefault } = project;
  const Icon = role === "owner" ? Folder : Users;
  const facts = [
    files ? `${count(files, "file", "个文件")} · ${size(bytes)}` : t("No files", "暂无文件"),
    role === "owner" && stored > 1.1 * bytes && t(`${size(stored)} with old versions`, `含历史版本共 ${size(stored)}`),
  ];
  return (
    <li className="flex">
      <Link href={projectPage(id)} className="card flex min-w-0 flex-1 flex-col gap-1 p-4 hover:bg-side">
        <span className="flex items-center gap-2 font-medium">
          <Icon size={17} className="shrink-0 text-accent" />
          <span className="mr-auto truncate">{projectName(project)}</span>
          {role !== "owner" && <Badge>{ROLES[role]}</Badge>}
        </span>
        <span className="text-[13px] text-dim">{facts.filter(Boolean).join(" · ")}</span>
        <span className="truncate text-[13px] text-dim empty:hidden">
          {isDefault && t("For tasks that name no project", "未指定项目的任务都在这里")}
          {role !== "owner" && t(`Shared by ${owner}`, `由 ${owner} 共享`)}
        </span>
      </Link>
    </li>
  );
}
