// How a document differs from an earlier version or from an upload.

import { GitCompareArrows } from "lucide-react";
import { useState, type ReactNode } from "react";

import type { Source } from "../api/files";
import { t } from "../preferences";
import { Empty, Loaded } from "../ui/states";
import { Tabs } from "../ui/Tabs";
import { Passages } from "./Passages";
import { SideBySide } from "./SideBySide";
import { useBases, type Base } from "./versions";

const keyOf = ({ path, at, revision }: Base): string => `${at ?? revision ?? ""} ${path}`;

export function Changes({ source }: { source: Source }): ReactNode {
  const [chosen, choose] = useState<string>();
  const content = (bases: Base[]): ReactNode => {
    const base = bases.find((it) => keyOf(it) === chosen) ?? bases[0];
    if (!base)
      return (
        <Empty icon={GitCompareArrows} title={t("There is nothing to compare it with", "没有可对比的版本")}>
          {source.holder.kind === "project"
            ? t("It has no other version.", "此文件没有其他版本。")
            : t(
                "It has no earlier version, and no other file of its kind was uploaded.",
                "此文件没有更早的版本，也没有上传过其他同类文件。",
              )}
        </Empty>
      );
    const tabs = [
      { id: "text", name: t("Text", "文字"), content: <Passages key={keyOf(base)} {...{ source, base }} /> },
      {
        id: "pages",
        name: t("Side by side", "并排查看"),
        content: <SideBySide key={keyOf(base)} {...{ source, base }} />,
      },
    ];
    return (
      <>
        <label className="flex shrink-0 items-center gap-2 px-3 pt-2 sm:pl-5">
          <span className="shrink-0 text-dim">{t("Compare with", "对比对象")}</span>
          <select value={keyOf(base)} onChange={({ target }) => choose(target.value)} className="field max-w-md py-1.5">
            {bases.map((it) => (
              <option key={keyOf(it)} value={keyOf(it)}>
                {it.label}
              </option>
            ))}
          </select>
        </label>
        <Tabs label={t("Changes", "改动")} tabs={tabs} />
      </>
    );
  };
  return <Loaded from={useBases(source)}>{content}</Loaded>;
}
