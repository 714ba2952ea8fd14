// Searching what a project's files say, and what the search cannot see yet.

import { SearchX, TextSearch } from "lucide-react";
import { use, useState, type ReactNode } from "react";
import { useSearchParams } from "wouter";

import { api, capitalised, query } from "../api/client";
import { projectUrl } from "../api/files";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { documentKind } from "../documents/kinds";
import { translatePlace } from "../documents/places";
import { baseName, count, folderOf } from "../format";
import { t } from "../preferences";
import { Button } from "../ui/controls";
import { valuesOf } from "../ui/overlays";
import { Empty, Loaded, Notice } from "../ui/states";
import { CitationContext, useCitations } from "./citations";
import { FileIcon, SearchField } from "./parts";
import { mayWrite, placeName, type Project } from "./project";
import { snippet } from "./snippet";

const [HITS_AT_ONCE, MAX_HITS] = [20, 100];
const UNREADABLE_AT_ONCE = 100;

export function Search({ project }: { project: Project }): ReactNode {
  const [parameters, setParameters] = useSearchParams();
  const words = parameters.get("words")?.trim() ?? "";
  const index = useGet<Schema["IndexState"]>(`${projectUrl(project.id)}/index`, {
    version: project.revision,
    refetchInterval: ({ state: { data } }) => (data?.waiting_files || data?.waiting_passages ? 1500 : 10_000),
  }).data;
  return (
    <>
      {/* A search may call a model, so it is made on Enter and not at every key. */}
      <form
        role="search"
        className="flex gap-2"
        onSubmit={(event) => {
          event.preventDefault();
          setParameters({ tab: "search", words: valuesOf(event.currentTarget)("words") });
        }}
      >
        <Field words={words} />
        <Button type="submit">{t("Search", "搜索")}</Button>
      </form>
      {index && <IndexNotes project={project} index={index} />}
      {words ? (
        <Hits
          key={words}
          {...{ project, words }}
          isIndexing={Boolean(index?.waiting_files || index?.waiting_passages)}
        />
      ) : (
        <Empty icon={TextSearch} title={t("Search what the files say", "搜索文件中的内容")}>
          {t(
            "Give words or a question, in English or Chinese. The agent uses the same search.",
            "输入关键词或问题，中英文均可。智能体使用的也是这个搜索。",
          )}
        </Empty>
      )}
    </>
  );
}

/** It follows the address when the user goes back, and keeps the focus when they search. */
function Field({ words }: { words: string }): ReactNode {
  const [typed, setTyped] = useState({ after: words, text: words });
  return (
    <SearchField
      name="words"
      label={t("Words or a question", "关键词或问题")}
      value={typed.after === words ? typed.text : words}
      onChange={({ target }) => setTyped({ after: words, text: target.value })}
    />
  );
}

function Hits({ project, words, isIndexing }: { project: Project; words: string; isIndexing: boolean }): ReactNode {
  const [limit, setLimit] = useState(HITS_AT_ONCE);
  const { cited, citations } = useCitations(project.id);
  const found = useGet<Schema["ProjectHits"]>(`${projectUrl(project.id)}/search${query({ query: words, limit })}`, {
    version: [project.revision, isIndexing],
    placeholderData: (before) => before,
    refetchOnWindowFocus: false,
  });
  const item = ({ path, revision, text, lines, page, heading }: Schema["ProjectHit"], index: number): ReactNode => {
    const [first, last] = lines as [number, number];
    // A passage that begins with its heading need not say it twice.
    const body = heading ? text.replace(/^(#{1,6} .*\s+)+/, "") : text;
    const isOpen = cited?.path === path && cited.lines?.[0] === first;
    return (
      <li key={index}>
        <button
          aria-current={isOpen || undefined}
          onClick={() => citations.open({ path, revision, lines: [first, last] })}
          className="flex w-full flex-col gap-1 px-4 py-3 text-left hover:bg-side aria-[current]:bg-side"
        >
          <span className="flex w-full items-center gap-2">
            <FileIcon path={path} />
            <span className="flex-1 truncate font-medium">
              {baseName(path)} <span className="ml-1 text-xs font-normal text-dim">{folderOf(path)}</span>
            </span>
            <span className="shrink-0 text-xs text-dim">{placeName(path, page ? { page } : { lines })}</span>
          </span>
          {heading && (
            <span className="w-full truncate text-xs text-dim">
              {highlighted(snippet(translatePlace(heading).replaceAll(" > ", " › "), words, false))}
            </span>
          )}
          <span className="line-clamp-4 text-[13px] wrap-anywhere">
            {highlighted(snippet(body, words, Boolean(documentKind(path)) || /\.md$/i.test(path)))}
          </span>
        </button>
      </li>
    );
  };
  return (
    <Loaded from={found}>
      {({ hits }) =>
        hits.length ? (
          <>
            <ol aria-label={t("Passages", "段落")} className="card divide-y overflow-hidden">
              {hits.map(item)}
            </ol>
            {hits.length === limit && limit < MAX_HITS && (
              <Button className="self-center" onClick={() => setLimit(limit + HITS_AT_ONCE)}>
                {t("Show more", "显示更多")}
              </Button>
            )}
          </>
        ) : (
          <Empty icon={SearchX} title={t("Nothing was found", "没有找到相关内容")} />
        )
      }
    </Loaded>
  );
}

function highlighted(parts: string[]): ReactNode {
  return parts.map((part, index) =>
    index % 2 ? (
      <mark key={index} className="rounded-sm bg-yellow-400/30 text-ink">
        {part}
      </mark>
    ) : (
      part
    ),
  );
}

function IndexNotes({ project, index }: { project: Project; index: Schema["IndexState"] }): ReactNode {
  const { waiting_files: files, waiting_passages: passages, unreadable_files: unreadable } = index;
  const [isOpen, setOpen] = useState(false);
  const retry = useAction(() => api(`POST ${projectUrl(project.id)}/index/retry`));
  const [waiting, broken] = [count(files, "file", "个文件"), count(unreadable, "file", "个文件")];
  const shallow = count(passages, "passage", "个段落");
  return (
    <>
      {files + passages > 0 && (
        <Notice tone="info">
          {files
            ? t(`Not indexed yet, and so not searched: ${waiting}.`, `还有 ${waiting}尚未建立索引，暂时搜索不到。`)
            : t(
                `Found only by keywords so far, and not yet by meaning: ${shallow}.`,
                `还有 ${shallow}暂时只能按关键词搜索，语义索引尚未完成。`,
              )}
        </Notice>
      )}
      {unreadable > 0 && (
        <Notice tone="warn">
          <details onToggle={({ currentTarget }) => setOpen(currentTarget.open)}>
            <summary>
              {t(`Could not be read, and so not searched: ${broken}`, `有 ${broken}无法读取，搜索不到其内容`)}
            </summary>
            {isOpen && <Unreadable project={project.id} version={[project.revision, unreadable]} />}
            {mayWrite(project) && (
              <Button className="mt-2" isBusy={retry.isPending} onClick={() => retry.mutate()}>
                {t("Read them again", "重新读取")}
              </Button>
            )}
          </details>
        </Notice>
      )}
    </>
  );
}

function Unreadable({ project, version, after }: { project: string; version: unknown; after?: string }): ReactNode {
  const citations = use(CitationContext)!;
  const [isContinued, setContinued] = useState(false);
  const address = `${projectUrl(project)}/index/unreadable${query({ after, limit: UNREADABLE_AT_ONCE })}`;
  return (
    <Loaded from={useGet<Schema["UnreadableFile"][]>(address, { version })}>
      {(files) => (
        <>
          <ul className="text-[13px]">
            {files.map(({ path, reason }) => (
              <li key={path} className="mt-1.5">
                <button className="link text-left" onClick={() => citations.open({ path })}>
                  {path}
                </button>{" "}
                <span className="text-dim">{capitalised(reason)}</span>
              </li>
            ))}
          </ul>
          {files.length === UNREADABLE_AT_ONCE &&
            (isContinued ? (
              <Unreadable {...{ project, version }} after={files.at(-1)!.path} />
            ) : (
              <Button className="mt-2 mr-2" onClick={() => setContinued(true)}>
                {t("Show more", "显示更多")}
              </Button>
            ))}
        </>
      )}
    </Loaded>
  );
}
