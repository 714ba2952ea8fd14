// A project's file beside the page, or over it on a narrow screen: a cited passage, the preview and the versions.

import * as Radix from "@radix-ui/react-dialog";
import { FileX, X } from "lucide-react";
import { use, useEffect, useRef, useState, useSyncExternalStore, type ReactNode } from "react";

import { hasCode } from "../api/client";
import { escapedPath, projectFile, projectUrl } from "../api/files";
import { useGet } from "../api/queries";
import type { Sought } from "../documents/locate";
import { ago, baseName, folderOf, moment } from "../format";
import { DownloadLink, Preview, ViewButtons, type View } from "../panel/Preview";
import { t } from "../preferences";
import { Button, IconButton } from "../ui/controls";
import { Boundary, Empty, Loaded, Notice } from "../ui/states";
import { Tabs } from "../ui/Tabs";
import { CitationContext, type Citation } from "./citations";
import { FileIcon } from "./parts";
import { Passage } from "./Passage";
import type { FileVersion } from "./project";
import { Versions } from "./Versions";

/** Tailwind's `xl`, from which a thread's panel stands beside the conversation too. */
const WIDE = "(min-width: 80rem)";

function onWidthChange(listener: () => void): () => void {
  const media = matchMedia(WIDE);
  media.addEventListener("change", listener);
  return () => media.removeEventListener("change", listener);
}

interface Props {
  project?: string;
  citation: Citation;
  onClose: () => void;
}

export default function FilePane(props: Props): ReactNode {
  const { citation, onClose } = props;
  const isWide = useSyncExternalStore(onWidthChange, () => matchMedia(WIDE).matches);
  const pane = useRef<HTMLDivElement>(null);
  // The link that was used last gets the focus back.
  const opener = useRef<Element>(null);
  useEffect(() => {
    if (!pane.current?.contains(document.activeElement)) opener.current = document.activeElement;
    pane.current?.focus();
  }, [citation]);
  useEffect(() => () => (opener.current instanceof HTMLElement ? opener.current.focus() : undefined), []);
  const content = (
    <Boundary key={JSON.stringify(citation)}>
      <Viewer {...props} />
    </Boundary>
  );
  if (isWide)
    return (
      <aside
        ref={pane}
        tabIndex={-1}
        aria-label={citation.path}
        onKeyDown={(event) => event.key === "Escape" && !event.defaultPrevented && onClose()}
        className="flex max-w-[46%] min-w-0 flex-1 flex-col border-l outline-none has-data-wide:max-w-none has-data-wide:flex-2"
      >
        {content}
      </aside>
    );
  return (
    <Radix.Root open onOpenChange={onClose}>
      <Radix.Portal>
        <Radix.Content
          ref={pane}
          aria-describedby={undefined}
          onInteractOutside={(event) => event.preventDefault()}
          onCloseAutoFocus={(event) => event.preventDefault()}
          className="fixed inset-0 z-30 flex flex-col bg-page outline-none"
        >
          <Radix.Title className="sr-only">{citation.path}</Radix.Title>
          {content}
        </Radix.Content>
      </Radix.Portal>
    </Radix.Root>
  );
}

function Viewer({ project, citation, onClose }: Props): ReactNode {
  const { path, revision } = citation;
  const citations = use(CitationContext)!;
  const history = useGet<FileVersion[]>(`${projectUrl(project ?? "")}/versions/${escapedPath(path)}`, {
    enabled: Boolean(project),
    refetchInterval: 5000,
    gcTime: 0,
  });
  const isGone = hasCode(history.error, "not_found");
  const versions = isGone ? [] : history.data;
  const newest = versions?.[0];
  // Only the newest versions are listed, so an old one that is cited is asked for by itself.
  const isUnlisted = revision !== undefined && revision < (versions?.at(-1)?.revision ?? 0);
  const older = useGet<FileVersion[]>(
    `${projectUrl(project ?? "")}/versions/${escapedPath(path)}?revision=${revision}`,
    { enabled: isUnlisted, gcTime: 0 },
  );
  const shown = (isUnlisted ? older.data : versions)?.find(
    (it) => it.content && (!revision || it.revision === revision),
  );
  const openCurrent = newest?.content && (
    <Button onClick={() => citations.open({ path })}>{t("Open the current version", "打开当前版本")}</Button>
  );
  const gone = (title: string, why: string): ReactNode => (
    <Empty icon={FileX} title={title} action={openCurrent}>
      {why}
    </Empty>
  );
  const body = (): ReactNode => {
    if (!project)
      return gone(
        t("This thread is in no project", "此会话不属于任何项目"),
        t("Its project was removed, or is no longer shared with you.", "其项目已被删除，或不再与你共享。"),
      );
    if (isGone)
      return gone(
        t("The project has no such file", "项目中没有这个文件"),
        t("It was removed for good, or the link is wrong.", "它已被永久删除，或链接有误。"),
      );
    if (!newest) return <Loaded from={history}>{() => null}</Loaded>;
    if (isUnlisted && older.isPending) return <Loaded from={older}>{() => null}</Loaded>;
    if (!shown)
      return gone(
        t("The project does not have this version", "项目中没有这个版本"),
        t("Earlier versions were removed, or the link is wrong.", "历史版本已被清除，或链接有误。"),
      );
    return (
      <>
        {shown.content?.hash !== newest.content?.hash && (
          <div className="border-b p-2">
            <Notice tone="warn" action={openCurrent}>
              {newest.content
                ? t(`The file was changed ${ago(newest.at)}. `, `此文件${ago(newest.at)}有改动。`)
                : t(`The file was deleted or moved ${ago(newest.at)}. `, `此文件${ago(newest.at)}被删除或移动。`)}
              {t(`This is the version of ${moment(shown.at)}.`, `这里显示的是 ${moment(shown.at)} 的版本。`)}
            </Notice>
          </div>
        )}
        <Views {...{ project, citation, shown }} versions={versions!} />
      </>
    );
  };
  return (
    <>
      <div className="flex h-13 shrink-0 items-center gap-2 border-b pr-2 pl-4">
        <FileIcon path={path} />
        <h2 title={path} className="min-w-0 flex-1 truncate font-medium">
          {baseName(path)} <span className="ml-1 text-xs font-normal text-dim">{folderOf(path)}</span>
        </h2>
        <div className="flex">
          {project && shown && <DownloadLink source={projectFile(project, path, shown.revision)} />}
          <IconButton icon={X} label={t("Close", "关闭")} onClick={onClose} />
        </div>
      </div>
      {body()}
    </>
  );
}

function Views({
  project,
  citation,
  shown,
  versions,
}: {
  project: string;
  citation: Citation;
  shown: FileVersion;
  versions: FileVersion[];
}): ReactNode {
  const hasPassage = Boolean(citation.lines ?? citation.page);
  const [tab, setTab] = useState(hasPassage ? "passage" : "preview");
  const [view, setView] = useState<View>("usual");
  const [sought, setSought] = useState<Sought | undefined>(citation.page ? { page: citation.page } : undefined);
  const source = projectFile(project, shown.path, shown.revision);
  const passage = (
    <Passage key={shown.revision} {...{ source, citation }} onRead={setSought} showPage={() => setTab("preview")} />
  );
  const tabs = [
    ...(hasPassage ? [{ id: "passage", name: t("Passage", "引文"), content: passage }] : []),
    {
      id: "preview",
      name: t("Preview", "预览"),
      content: <Preview key={shown.revision} size={shown.content?.size} {...{ source, view, sought }} />,
    },
    { id: "versions", name: t("Versions", "版本"), content: <Versions {...{ project, versions, shown }} /> },
  ];
  return (
    <Tabs
      label={t("Views of the file", "文件视图")}
      tabs={tabs}
      value={tab}
      onChange={setTab}
      beside={tab === "preview" && <ViewButtons path={shown.path} view={view} onChange={setView} />}
    />
  );
}
