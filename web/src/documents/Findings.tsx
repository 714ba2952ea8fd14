// The faults that the server has found in a document's layout.

import type { ReactNode } from "react";

import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Notice } from "../ui/states";

const KINDS: Record<Schema["FindingKind"], string> = {
  overflow: t("Text runs out of its box", "文字超出文本框"),
  clipped: t("Content is cut off", "内容被截断"),
  overlap: t("Content overlaps", "内容相互重叠"),
  missing_glyphs: t("The font lacks characters", "字体缺少字符"),
  empty_placeholder: t("A placeholder is empty", "占位符未填写"),
  narrow_column: t("A column is too narrow for its numbers", "列宽不足，数字显示为 ###"),
  error_value: t("A cell has an error", "单元格含错误值"),
  stale_result: t("A formula's result is out of date", "公式结果已过期"),
  missing_result: t("A formula has no saved result", "公式没有保存的结果"),
};

/** The English message has the affected texts in quotes, and those need no translation. */
function affected({ message }: Schema["LayoutFinding"]): string {
  return message.match(/“.*?”(?=,? [a-z]|$)/g)?.join(" ") ?? "";
}

export function Findings({ findings }: { findings: Schema["LayoutFinding"][] }): ReactNode {
  if (!findings.length) return null;
  return (
    <Notice tone="warn">
      <ul className="space-y-1 text-[13px]">
        {findings.map((finding, index) => (
          <li key={index} title={finding.message}>
            <span className="mr-1 font-medium">{KINDS[finding.kind]}</span>{" "}
            <span className="text-dim">{affected(finding)}</span>
          </li>
        ))}
      </ul>
    </Notice>
  );
}
