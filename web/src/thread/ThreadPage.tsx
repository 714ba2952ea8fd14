import {
  Ban,
  Download,
  Ellipsis,
  Folder,
  FolderInput,
  FolderOpen,
  History,
  MessageSquareOff,
  MonitorPlay,
  Pencil,
  ScrollText,
  Shrink,
  Trash2,
  Workflow,
  X,
} from "lucide-react";
import { Suspense, lazy, useEffect, useMemo, useRef, useState, type ReactNode } from "react";
import { flushSync } from "react-dom";
import { Link, useLocation } from "wouter";

import { api, threadUrl } from "../api/client";
import { useIsReachable } from "../api/connection";
import { refresh, useAction } from "../api/queries";
import { OriginContext } from "../markdown/Markdown";
import { t } from "../preferences";
import { CitationContext, useCitations } from "../projects/citations";
import { projectName, projectPage, useProjects } from "../shell/projects";
import { Header, Page } from "../shell/Shell";
import { listActions } from "../shell/Threads";
import { IconButton, Input, Select, buttonStyle } from "../ui/controls";
import { FormDialog, Menu, useDialog } from "../ui/overlays";
import { Boundary, Empty, Loading } from "../ui/states";
import { StatusBadge } from "../ui/status";
import { toast } from "../ui/toasts";
import type { ComposerHandle } from "./Composer";
import { Conversation, Disconnected } from "./Conversation";
import { forgetDraft, useDraftName } from "./drafts";
import { Gauge } from "./Gauge";
import { lastLimits } from "./sending";
import { ThreadContext, usePlace, useSituation, useThread, type Place, type Situation } from "./state";
import { useTerms } from "./Terms";

const FilePane = lazy(() => import("../projects/FilePane"));
const Panel = lazy(() => import("../panel/Panel"));

export function ThreadPage({ id }: { id: string }): ReactNode {
  const { situation, isGone } = useSituation(id);
  const { details, status } = situation ?? {};
  const isReachable = useIsReachable();
  const [place, setPlace] = usePlace();
  const { citations, cited, close } = useCitations(details?.project?.id);
  const [opened] = useState(() => new Map<string, boolean>());
  const [dialog, openDialog] = useDialog();
  const terms = useTerms(id, { choice: details?.choice, no_memory: details?.no_memory, limits: lastLimits(id) });
  const composer = useRef<ComposerHandle>(null);
  const newest = useRef({ setPlace, terms });
  useEffect(() => void (newest.current = { setPlace, terms }));
  const context = useMemo(() => {
    const show = (wanted: Place): void => newest.current.setPlace(wanted);
    const addToDraft = (text: string): void => {
      // On a narrow screen the panel hides the composer. A phone shows its keyboard only for a focus during the tap.
      if (!composer.current?.isShown()) flushSync(() => show({}));
      composer.current?.add(text);
    };
    return { id, opened, openDialog, show, addToDraft, terms: () => newest.current.terms.body };
  }, [id, opened, openDialog]);
  const origin = useMemo(
    () => ({ thread: id, folder: "outputs", open: (file: string) => context.show({ panel: "files", file }) }),
    [id, context],
  );
  // The list and the inbox learn of it now, and not at their next look.
  const known = useRef<string>(undefined);
  useEffect(() => {
    if (isGone || (known.current ?? status) !== status) void refresh();
    known.current = status;
  }, [status, isGone]);

  if (isGone) {
    return (
      <Page title={t("Not found", "未找到")}>
        <Empty
          icon={MessageSquareOff}
          title={t("There is no such thread", "没有这个会话")}
          action={
            <Link href="/" className={buttonStyle()}>
              {t("New task", "新任务")}
            </Link>
          }
        >
          {t("It was deleted, or it belongs to someone else.", "它已被删除，或属于其他用户。")}
        </Empty>
      </Page>
    );
  }
  const toggle = (panel: string, icon: typeof X, label: string): ReactNode => (
    <IconButton
      icon={icon}
      label={label}
      aria-pressed={place.panel === panel}
      onClick={() => setPlace(place.panel === panel ? {} : { panel })}
    />
  );
  return (
    <ThreadContext value={context}>
      <OriginContext value={origin}>
        <CitationContext value={citations}>
          <div className={`min-w-0 flex-1 flex-col ${place.panel ? "hidden xl:flex" : "flex"}`}>
            <Header
              title={details ? details.title || t("Untitled", "未命名") : t("Thread", "会话")}
              // Beside a panel, the title needs the room.
              status={
                situation &&
                (place.panel || cited ? <StatusBadge status={situation.status} /> : <Standing situation={situation} />)
              }
            >
              {details && <Gauge details={details} />}
              {Boolean(situation?.live.offers?.length || situation?.live.error) && (
                <div className="relative flex">
                  {toggle("live", MonitorPlay, t("Live", "实时"))}
                  <span
                    className={`pointer-events-none absolute top-1 right-0.5 size-2 rounded-full ${situation?.live.error ? "bg-bad" : "bg-good"}`}
                  />
                </div>
              )}
              {toggle("files", FolderOpen, t("Files", "文件"))}
              {/* There is no room for these two on a phone, or beside the live view. The panel has them as tabs. */}
              <div className={place.panel === "live" ? "hidden" : "contents max-sm:hidden"}>
                {toggle("plan", Workflow, t("Plan", "计划"))}
                {toggle("timeline", History, t("Timeline", "时间线"))}
              </div>
              {situation && <Actions situation={situation} />}
            </Header>
            {situation ? (
              <Conversation situation={situation} terms={terms} composer={composer} />
            ) : (
              <div className="mx-auto w-full max-w-3xl flex-1">
                <Loading />
                {!isReachable && <Disconnected />}
              </div>
            )}
            {dialog}
          </div>
          {place.panel && (
            <aside
              aria-label={t("Details", "详情")}
              // It stays under a citation, so that the reader comes back to the same place in a deliverable.
              className={`flex min-w-0 flex-1 flex-col xl:max-w-[46%] xl:border-l xl:has-data-wide:max-w-none xl:has-data-wide:flex-2 ${cited ? "xl:hidden" : ""}`}
            >
              <Boundary>
                <Suspense fallback={<Loading />}>
                  {situation ? <Panel situation={situation} place={place} /> : <Loading />}
                </Suspense>
              </Boundary>
            </aside>
          )}
          {cited && details && (
            <Boundary>
              <Suspense>
                <FilePane project={citations.project} citation={cited} onClose={close} />
              </Suspense>
            </Boundary>
          )}
        </CitationContext>
      </OriginContext>
    </ThreadContext>
  );
}

/** The thread's project and its status. */
function Standing({ situation: { details, status } }: { situation: Situation }): ReactNode {
  const { project } = details;
  return (
    <div className="flex max-w-full shrink-0 items-center gap-2 text-xs text-dim max-sm:flex-row-reverse">
      {project ? (
        <Link href={projectPage(project.id)} className="flex min-w-0 items-center gap-1 hover:text-ink sm:max-w-36">
          <Folder size={13} className="shrink-0" />
          <span className="truncate">{projectName(project)}</span>
        </Link>
      ) : (
        <span className="truncate">{t("No project", "不属于任何项目")}</span>
      )}
      <StatusBadge status={status} />
    </div>
  );
}

function Actions({ situation: { details, status } }: { situation: Situation }): ReactNode {
  const { id, show } = useThread();
  const [, navigate] = useLocation();
  const [dialog, open] = useDialog();
  const address = threadUrl(id);
  const draft = useDraftName(id);
  const others = useProjects().data?.filter((project) => project.id !== details.project?.id) ?? [];
  const cancel = useAction(() => api(`POST ${address}/cancel`));
  const compact = useAction(async () => {
    toast(t("Summarising…", "正在压缩…"));
    const { compacted } = await api<{ compacted: boolean }>(`POST ${address}/compact`);
    if (!compacted) toast(t("It is too short to be made smaller.", "内容太少，无需压缩。"));
  });
  const rename = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Rename the thread", "重命名会话")}
      onClose={onClose}
      submit={(value) => api(`PATCH ${address}`, { title: value("title") })}
    >
      <Input name="title" label={t("Title", "标题")} defaultValue={details.title} required maxLength={200} />
    </FormDialog>
  );
  const move = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Move to project", "移至项目")}
      verb={t("Move", "移动")}
      onClose={onClose}
      submit={(value) => api(`PATCH ${address}`, { project: value("project") })}
    >
      <Select
        name="project"
        label={t("Project", "项目")}
        options={others.map((project) => [project.id, projectName(project)])}
        hint={t(
          "Its next runs get that project's files, instructions and settings. What it has saved in a project stays there.",
          "之后的运行将使用该项目的文件、指令和设置。已保存到原项目的内容仍留在原项目中。",
        )}
      />
    </FormDialog>
  );
  const download = (): void =>
    Object.assign(document.createElement("a"), { href: `${address}/export?format=markdown`, download: "" }).click();
  const remove = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Delete this thread?", "删除这个会话？")}
      verb={t("Delete", "删除")}
      isDangerous
      onClose={onClose}
      submit={() =>
        api(`DELETE ${address}`)
          .then(() => forgetDraft(draft))
          .then(() => navigate("/"))
      }
    >
      <p>{t("Its conversation and its files go for good.", "其中的对话和文件将被永久删除。")}</p>
    </FormDialog>
  );
  const items = [
    { icon: Pencil, label: t("Rename", "重命名"), act: () => open(rename) },
    ...listActions({ ...details, status }),
    others.length > 0 &&
      status !== "running" && { icon: FolderInput, label: t("Move to project", "移至项目"), act: () => open(move) },
    { icon: Download, label: t("Export as Markdown", "导出为 Markdown"), act: download },
    { icon: ScrollText, label: t("Audit log", "审计日志"), act: () => show({ panel: "audit" }) },
    status !== "running" && {
      icon: Shrink,
      label: t("Summarise the context", "压缩上下文"),
      act: () => compact.mutate(),
    },
    !["done", "cancelled", "idle"].includes(status) && {
      icon: Ban,
      label: t("Cancel the run for good", "彻底取消本次运行"),
      act: () => cancel.mutate(),
    },
    { icon: Trash2, label: t("Delete", "删除"), act: () => open(remove) },
  ];
  return (
    <>
      <Menu
        trigger={<IconButton icon={Ellipsis} label={t("More", "更多")} />}
        items={items.filter((item) => item !== false)}
      />
      {dialog}
    </>
  );
}
