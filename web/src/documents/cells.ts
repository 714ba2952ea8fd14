// Cells and ranges of a sheet: their addresses, and where they stand in the grid. Rows and columns count from 0.

import type { Schema } from "../api/types";

export interface Position {
  row: number;
  column: number;
}

/** All four sides are inside it. */
export interface Area {
  top: number;
  left: number;
  bottom: number;
  right: number;
}

/** The anchor is where the selection began, and the focus is the corner that moves. */
export interface CellSelection {
  anchor: Position;
  focus: Position;
}

export interface Sheet {
  name: string;
  rows: number;
  columns: number;
  /** The left edge of each column in pixels, and then the right edge of the last. */
  edges: number[];
  merged: Area[];
  cellAt: (position: Position) => Schema["GridCell"] | undefined;
}

/** The server sends no cells beyond these. */
const [MAX_ROWS, MAX_COLUMNS] = [1000, 100];
/** A small sheet still fills the panel. */
const [MIN_ROWS, MIN_COLUMNS] = [30, 8];
const [MIN_WIDTH, MAX_WIDTH, LETTER_WIDTH, PADDING] = [80, 260, 8, 18];
const FORMULA_LETTERS = 12;
const QUOTED_CELLS = 12;

export function columnName(column: number): string {
  return (column < 26 ? "" : columnName(Math.floor(column / 26) - 1)) + String.fromCharCode(65 + (column % 26));
}

const addressOf = ({ row, column }: Position): string => `${columnName(column)}${row + 1}`;

export const cornerOf = ({ top, left }: Area): Position => ({ row: top, column: left });

export function contains({ top, left, bottom, right }: Area, { row, column }: Position): boolean {
  return top <= row && row <= bottom && left <= column && column <= right;
}

function between({ anchor, focus }: CellSelection): Area {
  return {
    top: Math.min(anchor.row, focus.row),
    left: Math.min(anchor.column, focus.column),
    bottom: Math.max(anchor.row, focus.row),
    right: Math.max(anchor.column, focus.column),
  };
}

/** Reads `B7` or `B7:D9`. */
export function parseRange(text: string): CellSelection | undefined {
  const positions = text.split(/[:：]/).map((address) => {
    const [, letters, digits] = /^\$?([A-Z]{1,3})\$?([1-9]\d*)$/.exec(address.trim().toUpperCase()) ?? [];
    if (!letters) return undefined;
    const column = [...letters].reduce((sum, letter) => sum * 26 + letter.charCodeAt(0) - 64, 0);
    return { row: Number(digits) - 1, column: column - 1 };
  });
  const [anchor, focus] = [positions[0], positions.at(-1)];
  return anchor && focus && { anchor, focus };
}

/** A Chinese character is nearly as wide as two letters. */
function widthOf(text: string): number {
  const plain = text.replace(/<\/?(sup|sub|s|hidden)>/g, "");
  return PADDING + LETTER_WIDTH * (plain.length + 0.75 * (plain.match(/[\u2e80-\uffef]/g)?.length ?? 0));
}

export function arrange({ name, cells, merged: ranges }: Schema["GridSheet"]): Sheet {
  const byPlace = new Map(cells.map((cell) => [cell.row * MAX_COLUMNS + cell.column, cell]));
  const cellAt: Sheet["cellAt"] = ({ row, column }) =>
    column < MAX_COLUMNS ? byPlace.get(row * MAX_COLUMNS + column) : undefined;
  // A spare row and column let the user point beside what is there.
  const rows = Math.min(
    MAX_ROWS,
    cells.reduce((most, { row }) => Math.max(most, row + 2), MIN_ROWS),
  );
  const columns = Math.min(
    MAX_COLUMNS,
    cells.reduce((most, { column }) => Math.max(most, column + 2), MIN_COLUMNS),
  );
  const merged = ranges
    .flatMap((range) => parseRange(range) ?? [])
    .map(between)
    .filter(({ top, left }) => top < rows && left < columns)
    .map((area) => ({ ...area, bottom: Math.min(area.bottom, rows - 1), right: Math.min(area.right, columns - 1) }));

  const wide = new Set(merged.filter(({ left, right }) => left < right).map((area) => cellAt(cornerOf(area))));
  const widths = Array<number>(columns).fill(MIN_WIDTH);
  for (const cell of cells) {
    const { row, column, is_number: isNumber } = cell;
    // A formula that has no saved result is shown itself, or at least its start.
    const text = cell.text || (cell.formula ?? "").slice(0, FORMULA_LETTERS);
    // A title or a note that stands alone runs on over the empty cells beside it.
    const isAlone =
      !isNumber && !cellAt({ row, column: column + 1 }) && !(column && cellAt({ row, column: column - 1 }));
    if (!isAlone && !wide.has(cell)) widths[column] = Math.max(widths[column]!, Math.min(MAX_WIDTH, widthOf(text)));
  }
  const edges = [0];
  for (const width of widths) edges.push(edges.at(-1)! + Math.ceil(width));
  return { name, rows, columns, edges, merged, cellAt };
}

export function clamped({ rows, columns }: Sheet, { row, column }: Position): Position {
  return { row: Math.max(0, Math.min(rows - 1, row)), column: Math.max(0, Math.min(columns - 1, column)) };
}

/** The cell at this position, with all that is merged with it. */
export function cellArea(sheet: Sheet, position: Position): Area {
  return sheet.merged.find((area) => contains(area, position)) ?? between({ anchor: position, focus: position });
}

/** A merged cell at either corner is taken in whole. */
export function selectedArea(sheet: Sheet, { anchor, focus }: CellSelection): Area {
  const [one, other] = [cellArea(sheet, anchor), cellArea(sheet, focus)];
  return {
    top: Math.min(one.top, other.top),
    left: Math.min(one.left, other.left),
    bottom: Math.max(one.bottom, other.bottom),
    right: Math.max(one.right, other.right),
  };
}

/** Such as `B7` or `B7:D9`. */
export function rangeName(area: Area): string {
  const [first, last] = [addressOf(cornerOf(area)), addressOf({ row: area.bottom, column: area.right })];
  return first === last ? first : `${first}:${last}`;
}

/** As a formula would write it, such as `'Q3 sales'!B7`. */
export function fullRangeName({ name }: Sheet, area: Area): string {
  return `${/^\p{L}[\p{L}\d_]*$/u.test(name) ? name : `'${name.replaceAll("'", "''")}'`}!${rangeName(area)}`;
}

/** A line for each of the area's first cells, with its formula and what it shows. */
export function quoteCells(sheet: Sheet, area: Area): string {
  const lines: string[] = [];
  for (let row = area.top; row <= area.bottom; row++)
    for (let column = area.left; column <= area.right; column++) {
      const cell = sheet.cellAt({ row, column });
      if (!cell?.text && !cell?.formula) continue;
      if (lines.length === QUOTED_CELLS) return [...lines, "…"].join("\n");
      lines.push(`${addressOf(cell)}: ${[cell.formula, cell.text].filter(Boolean).join(" → ")}`);
    }
  return lines.join("\n");
}
