// How far a `for_each` call has come: a bar, what the rest will cost, and the items that have failed.

import { RotateCcw } from "lucide-react";
import type { ReactNode } from "react";

import type { Call, Schema } from "../api/types";
import { count, duration, money, short } from "../format";
import { pathInThread } from "../markdown/syntax";
import { language, t } from "../preferences";
import { Button } from "../ui/controls";
import { FileChip } from "./Receipt";
import { useThread } from "./state";

function estimateOf({ sample, items, tokens, costs, seconds }: Schema["BatchEstimate"]): string {
  const figures = [`${short(tokens)} ${t("tokens", "token")}`, ...costs.map(money), duration(seconds)].join(" · ");
  return t(
    `Going by the first ${sample}, the other ${items.toLocaleString(language)} take about ${figures}`,
    `按前 ${sample} 项估算，其余 ${items.toLocaleString(language)} 项约需 ${figures}`,
  );
}

export function Batch({ call, batch }: { call: Call; batch: Schema["BatchProgress"] }): ReactNode {
  const { show, addToDraft } = useThread();
  const { id, total, completed, failed, estimate, failures, output } = batch;
  const counts = [
    t(
      `${completed.toLocaleString(language)} of ${count(total, "item", "项")} done`,
      `已完成 ${completed.toLocaleString(language)} 项，共 ${count(total, "item", "项")}`,
    ),
    failed > 0 && t(`${failed.toLocaleString(language)} failed`, `${failed.toLocaleString(language)} 项失败`),
  ];
  const summary = counts.filter(Boolean).join(" · ");
  const file = call.result && pathInThread(output, "workspace");
  const redo = t(`Do the items of batch ${id} that have not completed.`, `请处理批次 ${id} 中尚未完成的项。`);
  const width = (part: number): { width: string } => ({ width: `${(100 * part) / total}%` });
  return (
    <div className="mb-1 ml-4 space-y-1.5 border-l py-1.5 pr-2 pl-4 text-[13px]">
      <div
        role="progressbar"
        aria-label={t("Items", "处理进度")}
        aria-valuemax={total}
        aria-valuenow={completed + failed}
        aria-valuetext={summary}
        className="flex h-1.5 overflow-hidden rounded-full bg-hover"
      >
        <div className="bg-good" style={width(completed)} />
        <div className="bg-bad" style={width(failed)} />
      </div>
      <p className="tabular-nums">{summary}</p>
      {estimate && completed + failed < total && <p className="text-xs text-dim">{estimateOf(estimate)}</p>}
      {failures.length > 0 && (
        <ul aria-label={t("Failed items", "失败的项")} className="max-h-48 overflow-y-auto">
          {failures.map(({ item, reason, agent }, index) => (
            <li key={index}>
              <button
                disabled={!agent}
                title={reason}
                onClick={() => agent && show({ panel: "plan", agent })}
                className="flex h-7 pointer-coarse:h-11 w-full items-center gap-2 rounded-lg text-left enabled:hover:bg-hover"
              >
                <span className="max-w-1/2 shrink-0 truncate text-bad">{item}</span>
                <span className="truncate text-xs text-dim">{reason}</span>
              </button>
            </li>
          ))}
        </ul>
      )}
      {failed > failures.length && (
        <p className="text-xs text-dim">{t("The table lists all that failed.", "所有失败的项都列在结果表中。")}</p>
      )}
      {call.result && (
        <div className="flex flex-wrap items-center gap-1.5">
          {file && <FileChip path={file} />}
          {completed < total && (
            <Button kind="quiet" icon={RotateCcw} onClick={() => addToDraft(redo)}>
              {completed + failed < total
                ? t("Do the rest", "处理其余的项")
                : t("Redo the failed ones", "重做失败的项")}
            </Button>
          )}
        </div>
      )}
    </div>
  );
}
