// The passages in which two documents differ, with the removed and the added words.

import { FileCheck } from "lucide-react";
import { Fragment, useMemo, useState, type ReactNode } from "react";

import type { Source } from "../api/files";
import type { Schema } from "../api/types";
import { count } from "../format";
import { t } from "../preferences";
import { Button } from "../ui/controls";
import { Empty, Notice } from "../ui/states";
import { Converted } from "./Converted";
import { cellsOf, changeOf, isRow, sectionsOf, type Change, type Line, type Run, type Section } from "./lines";
import { marked } from "./Marks";
import { useConversion } from "./requests";

const [SECTIONS_AT_ONCE, LINES_AT_ONCE] = [50, 100];
const ROW_TINTS: Record<Change, string> = { same: "", removed: "bg-bad/6", added: "bg-good/6" };

export function Passages({ source, base }: { source: Source; base: Source }): ReactNode {
  const comparison = useConversion<Schema["Comparison"]>("changes", source, {
    base: base.path,
    base_at: base.at,
    base_revision: base.revision,
  });
  const sections = useMemo(() => comparison.data?.passages.flatMap(sectionsOf) ?? [], [comparison.data]);
  const [limit, setLimit] = useState(SECTIONS_AT_ONCE);
  return (
    <Converted from={comparison} source={source}>
      {({ is_cut: isCut }) =>
        !sections.length ? (
          <Empty icon={FileCheck} title={t("The text is the same", "文字内容相同")}>
            {t("Formats and pictures may still differ. See them side by side.", "格式和图片仍可能不同，可并排查看。")}
          </Empty>
        ) : (
          <div className="space-y-3 p-3">
            <p className="flex items-center gap-2 px-1 text-[13px]">
              <span className="mr-auto text-dim">{count(sections.length, "changed passage", "处改动")}</span>
              {changed(t("Removed", "删除的内容"), "removed")}
              {changed(t("Added", "新增的内容"), "added")}
            </p>
            {sections.slice(0, limit).map((section, index) => (
              <Passage key={index} {...section} />
            ))}
            {sections.length > limit && <More onClick={() => setLimit(limit + SECTIONS_AT_ONCE)} />}
            {isCut && <Notice>{t("There are more changes than can be shown.", "改动过多，未能全部显示。")}</Notice>}
          </div>
        )
      }
    </Converted>
  );
}

function More({ onClick }: { onClick: () => void }): ReactNode {
  return <Button onClick={onClick}>{t("Show more", "显示更多")}</Button>;
}

function Passage({ heading, lines }: Section): ReactNode {
  const [limit, setLimit] = useState(LINES_AT_ONCE);
  // The rows of a table stay together, and any other line stands alone.
  const blocks: Line[][] = [];
  for (const line of lines.slice(0, limit)) {
    const last = blocks.at(-1);
    if (last && isRow(last[0]!) && isRow(line)) last.push(line);
    else blocks.push([line]);
  }
  return (
    <section className="card overflow-hidden">
      {heading.length > 0 && (
        <h3 className="-mb-px border-b bg-side px-3 py-2 text-[13px] wrap-anywhere">
          <Runs runs={cellsOf(heading)[0]!} />
        </h3>
      )}
      <div className="space-y-2 p-3 leading-relaxed empty:hidden">
        {blocks.map((block, index) =>
          isRow(block[0]!) ? (
            <Table key={index} rows={block} />
          ) : (
            <p key={index} className="wrap-anywhere whitespace-pre-wrap">
              <Runs runs={cellsOf(block[0]!)[0]!} />
            </p>
          ),
        )}
        {lines.length > limit && <More onClick={() => setLimit(limit + LINES_AT_ONCE)} />}
      </div>
    </section>
  );
}

function Table({ rows }: { rows: Line[] }): ReactNode {
  return (
    <div tabIndex={0} className="overflow-x-auto">
      <table className="text-[13px]">
        <tbody>
          {rows.map((row, index) => (
            <tr key={index} className={ROW_TINTS[changeOf(row)]}>
              {cellsOf(row).map((runs, column) => (
                <td key={column} className="border px-2.5 py-1 align-top">
                  <div className="w-max max-w-64 wrap-anywhere whitespace-pre-line">
                    <Runs runs={runs} />
                  </div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

export function Runs({ runs }: { runs: Run[] }): ReactNode {
  return runs.map(({ text, change, marks }, index) => (
    <Fragment key={index}>{changed(marks.reduceRight<ReactNode>(marked, text), change)}</Fragment>
  ));
}

function changed(content: ReactNode, change: Change): ReactNode {
  if (change === "removed") return <del className="rounded-sm bg-bad/12 px-0.5 text-bad">{content}</del>;
  if (change === "same") return content;
  return <ins className="rounded-sm bg-good/12 px-0.5 text-good underline-offset-3">{content}</ins>;
}
