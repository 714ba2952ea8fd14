// A workbook: a tab for each sheet, with its cells or its picture.

import { EyeOff } from "lucide-react";
import { useMemo, useState, type ReactNode } from "react";

import type { Source } from "../api/files";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Switch, isComposing } from "../ui/controls";
import { Notice } from "../ui/states";
import { Tabs } from "../ui/Tabs";
import { AskButton, useAsk } from "./AskButton";
import {
  arrange,
  cellArea,
  clamped,
  cornerOf,
  fullRangeName,
  parseRange,
  quoteCells,
  rangeName,
  selectedArea,
  type CellSelection,
} from "./cells";
import { Converted } from "./Converted";
import { Grid } from "./Grid";
import { CellText } from "./Marks";
import { Pages } from "./Pages";
import { reference } from "./places";
import { useConversion } from "./requests";

const FIRST_CELL = { row: 0, column: 0 };

/** It opens at `firstSheet`, if it has a sheet of that name. */
export function Workbook({ source, firstSheet }: { source: Source; firstSheet?: string }): ReactNode {
  const grid = useConversion<Schema["Grid"]>("cells", source);
  const [chosen, choose] = useState(firstSheet && encodeURIComponent(firstSheet));
  const [isDrawn, setDrawn] = useState(false);
  const tabOf = (sheet: Schema["GridSheet"]): { id: string; name: ReactNode; content: ReactNode } => ({
    // The name becomes part of an element's id, which can have no spaces.
    id: encodeURIComponent(sheet.name),
    name: (
      <span className="flex items-center gap-1.5">
        {sheet.name}
        {sheet.is_hidden && (
          <span className="flex items-center gap-1 text-xs font-normal text-dim">
            <EyeOff size={13} />
            {t("Hidden", "已隐藏")}
          </span>
        )}
      </span>
    ),
    content: isDrawn ? <Pages source={source} sheet={sheet.name} /> : <Cells source={source} given={sheet} />,
  });
  return (
    <Converted from={grid} source={source}>
      {({ sheets }) => {
        const tabs = sheets.map(tabOf);
        const shown = tabs.find(({ id }) => id === chosen) ?? tabs.find((_, index) => !sheets[index]!.is_hidden);
        return (
          <Tabs
            label={t("Sheets", "工作表")}
            tabs={tabs}
            value={(shown ?? tabs[0])?.id}
            onChange={choose}
            beside={
              <div className="ml-1 border-l pl-2 text-[13px]">
                <Switch label={t("Charts and formats", "图表与格式")} showsLabel isOn={isDrawn} onChange={setDrawn} />
              </div>
            }
          />
        );
      }}
    </Converted>
  );
}

function Cells({ source, given }: { source: Source; given: Schema["GridSheet"] }): ReactNode {
  const ask = useAsk(source);
  const sheet = useMemo(() => arrange(given), [given]);
  const [wanted, select] = useState<CellSelection>({ anchor: FIRST_CELL, focus: FIRST_CELL });
  // A typed address may lie outside the sheet, and a new version may be smaller.
  const selection = { anchor: clamped(sheet, wanted.anchor), focus: clamped(sheet, wanted.focus) };
  const area = selectedArea(sheet, selection);
  const cell = sheet.cellAt(cornerOf(cellArea(sheet, selection.anchor)));
  const toCells = (): string => reference(source, fullRangeName(sheet, area), quoteCells(sheet, area));
  return (
    <>
      <div className="flex h-12 shrink-0 items-center gap-2 border-b px-2 text-[13px] pointer-coarse:h-13">
        <AddressField address={rangeName(area)} select={select} />
        <output
          tabIndex={0}
          aria-label={t("Cell content", "单元格内容")}
          className={`max-h-full min-w-0 flex-1 overflow-y-auto py-1 wrap-anywhere whitespace-pre-wrap ${cell?.formula ? "font-mono text-xs" : ""}`}
        >
          {cell?.formula ?? <CellText text={cell?.text ?? ""} />}
        </output>
        <AskButton source={source} reference={toCells} />
      </div>
      <Grid {...{ sheet, selection, select }} onEnter={() => ask?.(toCells())} />
      {given.is_cut && (
        <div className="border-t p-2 text-[13px]">
          <Notice>
            {t(
              "This sheet has more cells than are shown. Download the file to see them all.",
              "此工作表仅显示了部分单元格，完整内容请下载文件查看。",
            )}
          </Notice>
        </div>
      )}
    </>
  );
}

/** A range can be typed here, which is how a finger selects one. */
function AddressField({ address, select }: { address: string; select: (range: CellSelection) => void }): ReactNode {
  const [typed, setTyped] = useState<string>();
  return (
    <input
      value={typed ?? address}
      aria-label={t("Cell or range", "单元格或区域")}
      autoCapitalize="characters"
      spellCheck={false}
      onFocus={({ target }) => target.select()}
      onChange={({ target }) => {
        setTyped(target.value);
        const range = parseRange(target.value);
        if (range) select(range);
      }}
      onBlur={() => setTyped(undefined)}
      onKeyDown={(event) => event.key === "Enter" && !isComposing(event) && setTyped(undefined)}
      className="field w-22 shrink-0 px-1 py-1 text-center tabular-nums"
    />
  );
}
