// Places in a document: their names for the user, and references to them for the agent.

import type { Source } from "../api/files";
import type { Schema } from "../api/types";
import { t } from "../preferences";

const MAX_QUOTED = 600;
/** The folder in which a thread keeps its copies of mounted folders, each under the path that the agent sees. */
const COPIES = ".copies";

/** The server names pages, slides and sheets in English, as in `Slide 3 (hidden): Sales`. */
export function translatePlace(title: string): string {
  const chinese = title
    .replace(/^Slide (\d+)/, "第 $1 张幻灯片")
    .replace(/^Page (\d+)/, "第 $1 页")
    .replace(/^Sheet(?=:| \(hidden\))/, "工作表")
    .replace(/^(第 \d+ 张幻灯片|工作表) \(hidden\)/, "$1（已隐藏）")
    .replace(/^(第 \d+ 张幻灯片|工作表)(（已隐藏）)?: /, "$1$2：")
    .replace(/(?<=![A-Z\d:]+) of (A1:\w+)$/, "（全表为 $1）");
  return t(title, chinese);
}

/** Such as `slide 3` or `pages 2–3`. */
export function pagesName(kind: Schema["PageKind"], first: number, last = first): string {
  const [numbers, plural] = first === last ? [first, ""] : [`${first}–${last}`, "s"];
  return kind === "slide"
    ? t(`slide${plural} ${numbers}`, `第 ${numbers} 张幻灯片`)
    : t(`page${plural} ${numbers}`, `第 ${numbers} 页`);
}

export function sheetName(name: string): string {
  return t(`the sheet “${name}”`, `工作表“${name}”`);
}

/** A diff names a file in a copied mount as the agent sees it. This gives its path in the list of files. */
export function listedPath(path: string): string {
  return path.startsWith("/") ? COPIES + path : path;
}

/** The ends of a long passage are enough to find it. */
function shortened(text: string): string {
  const letters = [...text];
  if (letters.length <= MAX_QUOTED) return text;
  return `${letters.slice(0, MAX_QUOTED / 2).join("")} […] ${letters.slice(-MAX_QUOTED / 2).join("")}`;
}

/** The start of a message that asks for a change. It does not begin with the path, whose slash would name a skill. */
export function reference({ path, at }: Source, place: string, quoted = ""): string {
  const file = path.startsWith(`${COPIES}/`) ? path.slice(COPIES.length) : `/mnt/user-data/${path}`;
  const then = at ? t(` (as it was after step ${at})`, `（第 ${at} 步之后的版本）`) : "";
  const quotation = quoted.trim() && `${shortened(quoted.trim()).replace(/^/gm, "> ")}\n`;
  return `${t(`In ${file}${then}, change ${place}:`, `请修改 ${file} ${then}中的${place.replace(/^[\w']/, " $&")}：`)}\n${quotation}`;
}
