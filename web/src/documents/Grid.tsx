// A sheet's cells, in which one cell or a range is selected. Only the rows in view are in the page.

import { useVirtualizer } from "@tanstack/react-virtual";
import { useEffect, useId, useRef, type CSSProperties, type KeyboardEvent, type ReactNode } from "react";

import {
  cellArea,
  clamped,
  columnName,
  contains,
  cornerOf,
  selectedArea,
  type Area,
  type CellSelection,
  type Position,
  type Sheet,
} from "./cells";
import { CellText } from "./Marks";

const ROW_HEIGHT = matchMedia("(pointer: coarse)").matches ? 36 : 28;
const GUTTER = 44;
const ROWS_IN_A_LEAP = 15;
const HEADER = "flex shrink-0 cursor-default items-center justify-center border-r border-b text-xs tabular-nums";
const ERROR_VALUE = /^#(DIV\/0!|N\/A|[A-Z]+[!?])$/;

interface Props {
  sheet: Sheet;
  selection: CellSelection;
  select: (selection: CellSelection) => void;
  onEnter: () => void;
}

/** Where a key leads from `position`. It steps over merged cells. */
function destination(sheet: Sheet, position: Position, key: string): Position | undefined {
  const { row, column } = position;
  const { top, left, bottom, right } = cellArea(sheet, position);
  const next = {
    ArrowUp: { row: top - 1, column },
    ArrowDown: { row: bottom + 1, column },
    ArrowLeft: { row, column: left - 1 },
    ArrowRight: { row, column: right + 1 },
    PageUp: { row: row - ROWS_IN_A_LEAP, column },
    PageDown: { row: row + ROWS_IN_A_LEAP, column },
    Home: { row, column: 0 },
    End: { row, column: sheet.columns },
  }[key];
  return next && clamped(sheet, next);
}

/** Its place among the cells, below the column letters. */
function boxOf({ edges }: Sheet, { top, left, bottom, right }: Area): CSSProperties {
  return {
    top: top * ROW_HEIGHT,
    left: GUTTER + edges[left]!,
    width: edges[right + 1]! - edges[left]!,
    height: (bottom - top + 1) * ROW_HEIGHT,
  };
}

export function Grid({ sheet, selection, select, onEnter }: Props): ReactNode {
  const { rows, columns, edges, merged } = sheet;
  const { anchor, focus } = selection;
  const id = useId();
  const scroller = useRef<HTMLDivElement>(null);
  const cursor = useRef<HTMLDivElement>(null);
  const isPointing = useRef(false);
  const inView = useVirtualizer({
    count: rows,
    getScrollElement: () => scroller.current,
    estimateSize: () => ROW_HEIGHT,
    overscan: 8,
  })
    .getVirtualItems()
    .map(({ index }) => index);
  const [area, focused] = [selectedArea(sheet, selection), cellArea(sheet, focus)];
  // A merged cell belongs to its first row, which may have scrolled out of view.
  const reaching = merged.filter(({ top, bottom }) => top < inView[0]! && bottom >= inView[0]!).map(({ top }) => top);
  const shownRows = [...new Set([...inView, ...reaching, focused.top])].sort((a, b) => a - b);
  // What was clicked is in view already, and a click on a header must not scroll to the far end of its row or column.
  useEffect(() => {
    if (!isPointing.current) cursor.current!.scrollIntoView({ block: "nearest", inline: "nearest" });
    isPointing.current = false;
  }, [focus.row, focus.column]);

  const point = (wanted: CellSelection): void => {
    isPointing.current = wanted.focus.row !== focus.row || wanted.focus.column !== focus.column;
    select(wanted);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    const next = event.altKey ? undefined : destination(sheet, event.shiftKey ? focus : anchor, event.key);
    if (!next && event.key !== "Enter") return;
    event.preventDefault();
    if (next) select({ anchor: event.shiftKey ? anchor : next, focus: next });
    else onEnter();
  };
  const tint = (isSelected: boolean): string => (isSelected ? "bg-hover font-medium text-accent" : "bg-side text-dim");
  const cellsOf = (row: number): ReactNode => {
    const crossing = merged.filter(({ top, bottom }) => top <= row && row <= bottom);
    const mergedAt = (column: number): Area | undefined => crossing.find((it) => contains(it, { row, column }));
    return Array.from({ length: columns }, (_, column) => {
      const [position, merge] = [{ row, column }, mergedAt(column)];
      if (merge && (merge.top !== row || merge.left !== column)) return null;
      const cell = sheet.cellAt(position);
      // As in a spreadsheet, a long text runs on over the empty cells to its right.
      let end = (merge?.right ?? column) + 1;
      if (cell?.text && !cell.is_number && !merge)
        while (end < columns && !sheet.cellAt({ row, column: end }) && !mergedAt(end)) end++;
      const own = merge ?? { top: row, bottom: row, left: column, right: column };
      return (
        <div
          key={column}
          id={`${id}-${row}-${column}`}
          role="gridcell"
          aria-colindex={column + 2}
          aria-colspan={merge && merge.right - column + 1}
          aria-rowspan={merge && merge.bottom - row + 1}
          aria-selected={contains(area, position)}
          onMouseDown={({ shiftKey }) => point({ anchor: shiftKey ? anchor : position, focus: position })}
          onMouseEnter={({ buttons }) => buttons === 1 && point({ anchor, focus: position })}
          style={{ ...boxOf(sheet, own), top: 0 }}
          className={`pointer-events-auto absolute flex cursor-cell items-center border-r border-b ${cell?.is_number ? "justify-end tabular-nums" : merge ? "justify-center" : ""}`}
        >
          {cell && (
            <span
              style={{ maxWidth: edges[end]! - edges[column]! - 1 }}
              className={`pointer-events-none z-1 shrink-0 truncate bg-card px-2 ${!cell.text ? "text-dim" : ERROR_VALUE.test(cell.text) ? "text-bad" : ""}`}
            >
              {cell.text ? <CellText text={cell.text} /> : cell.formula}
            </span>
          )}
        </div>
      );
    });
  };
  const active = cornerOf(focused);
  return (
    <div
      ref={scroller}
      role="grid"
      tabIndex={0}
      aria-label={sheet.name}
      aria-readonly
      aria-multiselectable
      aria-rowcount={rows + 1}
      aria-colcount={columns + 1}
      aria-activedescendant={`${id}-${active.row}-${active.column}`}
      onKeyDown={onKeyDown}
      style={{ scrollPaddingTop: ROW_HEIGHT, scrollPaddingLeft: GUTTER }}
      className="group isolate min-h-0 flex-1 overflow-auto bg-card text-[13px] outline-none select-none"
    >
      <div role="row" aria-rowindex={1} style={{ height: ROW_HEIGHT }} className="sticky top-0 z-4 flex w-max">
        <div role="presentation" style={{ width: GUTTER }} className={`${HEADER} sticky left-0 bg-side`} />
        {Array.from({ length: columns }, (_, column) => (
          <div
            key={column}
            role="columnheader"
            aria-colindex={column + 2}
            onClick={() => point({ anchor: { row: 0, column }, focus: { row: rows - 1, column } })}
            style={{ width: edges[column + 1]! - edges[column]! }}
            className={`${HEADER} ${tint(area.left <= column && column <= area.right)}`}
          >
            {columnName(column)}
          </div>
        ))}
      </div>
      <div role="rowgroup" style={{ height: rows * ROW_HEIGHT, width: GUTTER + edges.at(-1)! }} className="relative">
        {shownRows.map((row) => (
          <div
            key={row}
            role="row"
            aria-rowindex={row + 2}
            style={{ top: row * ROW_HEIGHT, height: ROW_HEIGHT }}
            className="pointer-events-none absolute inset-x-0 flex"
          >
            <div
              role="rowheader"
              onClick={() => point({ anchor: { row, column: 0 }, focus: { row, column: columns - 1 } })}
              style={{ width: GUTTER }}
              className={`${HEADER} pointer-events-auto sticky left-0 z-3 ${tint(area.top <= row && row <= area.bottom)}`}
            >
              {row + 1}
            </div>
            {cellsOf(row)}
          </div>
        ))}
        <div
          style={boxOf(sheet, area)}
          className="pointer-events-none absolute z-2 border border-accent bg-accent/8 group-focus:border-2"
        />
        <div ref={cursor} style={boxOf(sheet, focused)} className="pointer-events-none absolute" />
      </div>
    </div>
  );
}
