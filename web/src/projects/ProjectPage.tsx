// One project: a tab for each thing that it holds, and beside them the file that is open.

import { Ellipsis, FolderX, LogOut, MessagesSquare, Pencil, SquarePen, Trash2 } from "lucide-react";
import { useEffect, useState, type ReactNode } from "react";
import { Link, useLocation, useSearchParams } from "wouter";

import { api, hasCode, query, url } from "../api/client";
import { projectUrl } from "../api/files";
import { THREADS_AT_ONCE, cache, useGet, useSignIn, useThreads } from "../api/queries";
import { count } from "../format";
import { t } from "../preferences";
import { Memory } from "../settings/Memory";
import { Schedules } from "../settings/Schedules";
import { projectName } from "../shell/projects";
import { Header, Page } from "../shell/Shell";
import { ShowMore, ThreadRows } from "../shell/Threads";
import { Badge, IconButton, Input, buttonStyle } from "../ui/controls";
import { FormDialog, Menu, useDialog } from "../ui/overlays";
import { Empty, Failure, Loaded, Loading } from "../ui/states";
import { Tabs } from "../ui/Tabs";
import { CitationContext, useCitations } from "./citations";
import FilePane from "./FilePane";
import { Files } from "./Files";
import { Instructions } from "./Instructions";
import { NAME_FIELD, explainName } from "./names";
import { ROLES, mayWrite, type Project } from "./project";
import { Search } from "./Search";
import { Settings } from "./Settings";
import { Sharing } from "./Sharing";
import { Trash } from "./Trash";
import { DropZone, UploadStatus } from "./Uploading";

export default function ProjectPage({ id }: { id: string }): ReactNode {
  // Agents and other members change it too. Its lists are read again when its revision has risen.
  const details = useGet<Project>(projectUrl(id), { refetchInterval: 3000 });
  if (hasCode(details.error, "not_found", "forbidden"))
    return (
      <Page title={t("Not found", "未找到")}>
        <Empty
          icon={FolderX}
          title={t("There is no such project", "没有这个项目")}
          action={
            <Link href="/app/projects" className={buttonStyle()}>
              {t("All projects", "全部项目")}
            </Link>
          }
        >
          {t("It was removed, or it is not shared with you.", "它已被删除，或未与你共享。")}
        </Empty>
      </Page>
    );
  if (details.data) return <Opened project={details.data} />;
  return (
    <Page title={t("Project", "项目")}>
      {details.error ? <Failure error={details.error} retry={() => details.refetch()} /> : <Loading />}
    </Page>
  );
}

function Opened({ project }: { project: Project }): ReactNode {
  const { id, role, is_default: isDefault } = project;
  const [parameters, setParameters] = useSearchParams();
  const { citations, cited, close } = useCitations(id);
  const files = parameters.has("trash") ? <Trash project={project} /> : <Files project={project} />;
  const parts: [id: string, name: string, content: ReactNode][] = [
    ["files", t("Files", "文件"), files],
    ["search", t("Search", "搜索"), <Search project={project} />],
    ["threads", t("Threads", "会话"), <Threads project={project} />],
    ["instructions", t("Instructions", "指令"), <Instructions project={project} />],
    // What is learned in the default project is the user's personal memory.
    ["memory", t("Memory", "记忆"), <Memory project={isDefault ? undefined : id} mayWrite={mayWrite(project)} />],
    ["schedules", t("Schedules", "定时任务"), <Schedules project={id} />],
    ["sharing", t("Sharing", "共享"), !isDefault && <Sharing project={project} />],
    ["settings", t("Settings", "设置"), <Settings project={project} />],
  ];
  const tabs = parts
    .filter(([, , content]) => content)
    .map(([id, name, content]) => ({
      id,
      name,
      content: (
        <div className="@container mx-auto flex w-full max-w-5xl flex-1 flex-col gap-4 p-4 lg:p-6">{content}</div>
      ),
    }));
  const tab = tabs.find(({ id }) => id === parameters.get("tab"))?.id ?? "files";
  useEffect(() => {
    document
      .querySelector("main [role=tab][aria-selected=true]")
      ?.scrollIntoView({ block: "nearest", inline: "center" });
  }, [tab]);
  return (
    <CitationContext value={citations}>
      <DropZone project={project} folder={parameters.get("folder") ?? ""}>
        <Header title={projectName(project)} status={role !== "owner" && <Badge>{ROLES[role]}</Badge>}>
          <NewTask project={project} />
          {!isDefault && <Actions project={project} />}
        </Header>
        <Tabs
          label={t("Project", "项目")}
          tabs={tabs}
          value={tab}
          onChange={(tab) => setParameters(tab === "files" ? {} : { tab })}
        />
        <UploadStatus project={id} />
      </DropZone>
      {cited && <FilePane project={id} citation={cited} onClose={close} />}
    </CitationContext>
  );
}

function NewTask({ project }: { project: Project }): ReactNode {
  return (
    <Link href={`/${query({ project: project.id })}`} className={buttonStyle("primary")}>
      <SquarePen size={15} />
      {t("Start a task", "开始任务")}
    </Link>
  );
}

function Threads({ project }: { project: Project }): ReactNode {
  const [limit, setLimit] = useState(THREADS_AT_ONCE);
  return (
    <Loaded from={useThreads({ project: project.id, limit })}>
      {(threads) =>
        threads.length ? (
          <>
            {project.members.length > 0 && (
              <p className="text-dim">
                {t("These are yours. No member sees another's threads.", "这里只列出你的会话，成员之间互不可见。")}
              </p>
            )}
            <div className="card p-1.5">
              <ThreadRows
                label={t("The project's threads", "项目中的会话")}
                threads={threads.map((it) => ({ ...it, project: null }))}
              />
              {threads.length === limit && <ShowMore onClick={() => setLimit(limit + THREADS_AT_ONCE)} />}
            </div>
          </>
        ) : (
          <Empty
            icon={MessagesSquare}
            title={t("You have no threads here", "你在此项目中还没有会话")}
            action={<NewTask project={project} />}
          >
            {t(
              "A task that you start here gets the project's files, instructions and memory.",
              "在这里开始的任务可以使用项目的文件、指令和记忆。",
            )}
          </Empty>
        )
      }
    </Loaded>
  );
}

function Actions({ project }: { project: Project }): ReactNode {
  const [, navigate] = useLocation();
  const [dialog, open] = useDialog();
  const me = useSignIn().data?.email ?? "";
  const { id, name, files, members } = project;
  const address = projectUrl(id);
  const depart = (): void => {
    navigate("/app/projects");
    cache.removeQueries({ queryKey: [address] });
  };
  const rename = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Rename the project", "重命名项目")}
      onClose={onClose}
      submit={(value) => api(`PATCH ${address}`, { name: value("name") }).catch(explainName)}
    >
      <Input {...NAME_FIELD} defaultValue={name} />
    </FormDialog>
  );
  const remove = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t(`Remove “${name}”?`, `删除“${name}”？`)}
      verb={t("Remove for good", "永久删除")}
      isDangerous
      onClose={onClose}
      submit={async (value) => {
        if (files && value("name").trim() !== name)
          throw new Error(t("That is not the project's name.", "与项目名称不一致。"));
        await api(`DELETE ${address}`);
        depart();
      }}
    >
      <p>
        {t(
          `Its ${count(files, "file", "")} with all versions, its instructions, its memory and its schedules go for good. Its threads stay, without a project.`,
          `其中的 ${count(files, "", "个文件")}及全部历史版本、指令、记忆和定时任务将被永久删除。会话会保留，但不再属于任何项目。`,
        )}
        {members.length > 0 && t(" The other members lose it too.", "其他成员也将失去此项目。")}
      </p>
      {files > 0 && (
        <Input name="name" required autoComplete="off" label={t("Type its name to confirm", "输入项目名称以确认")} />
      )}
    </FormDialog>
  );
  const leave = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t(`Leave “${name}”?`, `退出“${name}”？`)}
      verb={t("Leave", "退出")}
      isDangerous
      onClose={onClose}
      submit={() => api(`DELETE ${address}${url`/members/${me}`}`).then(depart)}
    >
      <p>
        {t(
          "You lose its files until its owner shares it again. Your threads stay, without a project.",
          "在所有者重新共享之前，你将无法访问其中的文件。你的会话会保留，但不再属于任何项目。",
        )}
      </p>
    </FormDialog>
  );
  const items =
    project.role === "owner"
      ? [
          { icon: Pencil, label: t("Rename", "重命名"), act: () => open(rename) },
          { icon: Trash2, label: t("Remove the project", "删除项目"), act: () => open(remove) },
        ]
      : [{ icon: LogOut, label: t("Leave the project", "退出项目"), act: () => open(leave) }];
  return (
    <>
      <Menu trigger={<IconButton icon={Ellipsis} label={t("More", "更多")} />} items={items} />
      {dialog}
    </>
  );
}
