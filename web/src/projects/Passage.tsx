// A cited passage, marked in the text around it.

import { useInfiniteQuery } from "@tanstack/react-query";
import { BookOpenText, FileWarning } from "lucide-react";
import { memo, useEffect, useLayoutEffect, useMemo, useRef, type ReactNode } from "react";

import { api, query } from "../api/client";
import { escapedPath, holderUrl, type Source } from "../api/files";
import type { Schema } from "../api/types";
import { documentKind } from "../documents/kinds";
import { FOR_THE_MODEL, cellsOf } from "../documents/lines";
import type { Sought } from "../documents/locate";
import { isTableRow } from "../documents/markup";
import { Runs } from "../documents/Passages";
import { t } from "../preferences";
import { Button } from "../ui/controls";
import { Empty, Loading, Notice } from "../ui/states";
import type { Citation } from "./citations";
import { placeName } from "./project";

const [LINES_AROUND, LINES_AT_ONCE] = [60, 300];
const MARKED = "bg-yellow-400/20 [--color-dim:var(--ink)]";

type Excerpt = Schema["TextExcerpt"];

type Window = Record<string, number | undefined>;

interface Line {
  number: number;
  text: string;
}

interface Props {
  source: Source;
  citation: Citation;
  /** Is told what to look for on the document's pages. */
  onRead: (sought: Sought) => void;
  showPage: () => void;
}

export function Passage({ source, citation, onRead, showPage }: Props): ReactNode {
  const { holder, path, revision } = source;
  const [first, last] = citation.lines ?? [];
  const limit = LINES_AROUND + (first && last ? last - first + 1 : LINES_AROUND);
  const text = useInfiniteQuery({
    queryKey: ["passage", source, citation],
    queryFn: ({ pageParam, signal }) =>
      api<Excerpt>(
        `GET ${holderUrl(holder)}/text/${escapedPath(path)}${query({ revision, ...pageParam })}`,
        undefined,
        signal,
      ),
    initialPageParam: { line: first, page: citation.page, before: LINES_AROUND, limit } as Window,
    getPreviousPageParam: ({ first_line: line }): Window | null =>
      line > 1 ? { line, before: LINES_AT_ONCE, limit: 0 } : null,
    getNextPageParam: ({ first_line: line, lines, line_count: count }): Window | null =>
      line + lines.length <= count ? { line: line + lines.length, limit: LINES_AT_ONCE } : null,
    staleTime: "static",
    gcTime: 0,
  });
  const { pages: parts, pageParams } = text.data ?? {};
  const cited = parts?.[pageParams!.findIndex((it) => "page" in (it as object))];
  const lines = useMemo(
    () =>
      parts?.flatMap(({ first_line: start, lines, cut_lines: cut }) =>
        lines.map((text, index) => ({
          number: start + index,
          text: cut.includes(start + index) ? `${text} […]` : text,
        })),
      ) ?? [],
    [parts],
  );
  const [from, to] = cited?.line ? [cited.line, Math.min(last ?? cited.line, cited.line_count)] : [0, 0];
  useEffect(() => {
    if (!cited?.line) return;
    const passage = cited.lines.slice(from - cited.first_line, to - cited.first_line + 1).join("\n");
    const headings = cited.lines
      .slice(0, from - cited.first_line + 1)
      .map((line) => /^## Sheet(?: \(hidden\))?: (.+)/.exec(line)?.[1]);
    onRead({ page: cited.page ?? undefined, text: first ? passage : undefined, sheet: headings.findLast(Boolean) });
  }, [cited, first, from, to, onRead]);

  const scroller = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const [box, mark] = [scroller.current, scroller.current?.querySelector("[data-cited]")];
    // Some of what comes before it stays in view.
    if (box && mark)
      box.scrollTop += mark.getBoundingClientRect().top - box.getBoundingClientRect().top - box.clientHeight / 5;
  }, [cited]);
  // Earlier lines are added above the reader, who must stay where they are.
  const fromBottom = useRef<number>(undefined);
  const start = lines[0]?.number;
  useLayoutEffect(() => {
    if (fromBottom.current) scroller.current!.scrollTop = scroller.current!.scrollHeight - fromBottom.current;
  }, [start]);
  const showEarlier = (): void => {
    fromBottom.current = scroller.current!.scrollHeight - scroller.current!.scrollTop;
    void text.fetchPreviousPage();
  };

  const kind = documentKind(path);
  if (!cited)
    return text.error ? (
      <Empty
        icon={FileWarning}
        title={t("The file's text cannot be read", "无法读取此文件的文字")}
        action={<Button onClick={showPage}>{t("Show the file", "查看文件")}</Button>}
      >
        {text.error.message}
      </Empty>
    ) : (
      <Loading />
    );
  const wanted = placeName(path, citation);
  return (
    <>
      {!cited.line && (
        <div className="border-b p-2">
          <Notice tone="warn">
            {t(
              `The link names a place that this text does not have: ${wanted}.`,
              `文中没有链接所指的位置：${wanted}。`,
            )}
          </Notice>
        </div>
      )}
      <div
        ref={scroller}
        tabIndex={0}
        className="min-h-0 flex-1 overflow-auto py-3 leading-relaxed [overflow-anchor:none]"
      >
        {text.hasPreviousPage && (
          <Button kind="quiet" className="mb-1 ml-11" isBusy={text.isFetchingPreviousPage} onClick={showEarlier}>
            {t("Show earlier lines", "显示前面的内容")}
          </Button>
        )}
        <Lines {...{ lines, from, to }} isConverted={Boolean(kind)} />
        {text.hasNextPage && (
          <Button
            kind="quiet"
            className="mt-1 ml-11"
            isBusy={text.isFetchingNextPage}
            onClick={() => text.fetchNextPage()}
          >
            {t("Show later lines", "显示后面的内容")}
          </Button>
        )}
        {text.error && <Notice tone="bad">{text.error.message}</Notice>}
      </div>
      <div className="flex min-h-11 shrink-0 items-center gap-2 border-t py-1 pr-2 pl-4 text-[13px]">
        <p className="flex-1 text-dim">
          {cited.line && placeName(path, { page: kind && cited.page, lines: first ? [from, to] : undefined })}
        </p>
        {kind && (
          <Button icon={BookOpenText} onClick={showPage}>
            {kind === "workbook"
              ? t("Show the workbook", "查看工作簿")
              : kind === "slides"
                ? t("Show the slide", "查看幻灯片")
                : t("Show the page", "查看原页面")}
          </Button>
        )}
      </div>
    </>
  );
}

/** A document's text is Markdown that was made for a model, and is shown without its marks. Any other is shown as it is. */
const Lines = memo(function Lines({
  lines,
  from,
  to,
  isConverted,
}: {
  lines: Line[];
  from: number;
  to: number;
  isConverted: boolean;
}): ReactNode {
  const isCited = ({ number }: Line): boolean => from <= number && number <= to;
  const isRow = (line?: Line): boolean => isConverted && isTableRow(line?.text ?? "");
  // The rows of a table stay together, and any other line stands alone.
  const blocks: Line[][] = [];
  for (const line of lines) {
    if (isConverted && FOR_THE_MODEL.test(line.text) && (isRow(line) || !isCited(line))) continue;
    if (isRow(line) && isRow(blocks.at(-1)?.[0])) blocks.at(-1)!.push(line);
    else blocks.push([line]);
  }
  const numberStyle =
    "w-14 min-w-14 shrink-0 pt-0.5 pr-3 text-right align-top text-xs/relaxed text-dim tabular-nums select-none";
  const marking = (line: Line): object => ({ "data-cited": isCited(line) || undefined });
  const said = (line: Line, content: ReactNode): ReactNode =>
    isCited(line) ? <mark className="bg-transparent text-inherit">{content}</mark> : content;
  const cells = ({ text }: Line): ReactNode[] =>
    cellsOf([{ change: "same", text }]).map((runs) => <Runs runs={runs} />);
  const paragraph = (line: Line): ReactNode => (
    <div key={line.number} {...marking(line)} className={`flex pr-4 ${isCited(line) ? MARKED : ""}`}>
      <span aria-hidden className={numberStyle}>
        {line.text.trim() && line.number}
      </span>
      <p dir="auto" className="min-h-2.5 min-w-0 wrap-anywhere whitespace-pre-wrap">
        {said(line, isConverted ? cells(line)[0] : line.text)}
      </p>
    </div>
  );
  const row = (line: Line): ReactNode => (
    <tr key={line.number} {...marking(line)} className={isCited(line) ? MARKED : ""}>
      <td aria-hidden className={numberStyle}>
        {line.number}
      </td>
      {cells(line).map((cell, column) => (
        <td key={column} className="border px-2 py-0.5 align-top">
          <div className="w-max max-w-64 wrap-anywhere whitespace-pre-line">{said(line, cell)}</div>
        </td>
      ))}
    </tr>
  );
  return blocks.map((block) =>
    isRow(block[0]) ? (
      <div key={block[0]!.number} tabIndex={0} className="overflow-x-auto">
        <table className="min-w-full text-[13px]">
          <tbody>{block.map(row)}</tbody>
        </table>
      </div>
    ) : (
      paragraph(block[0]!)
    ),
  );
});
