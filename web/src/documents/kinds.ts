// Which files are documents, by their names.

export type DocumentKind = "text" | "slides" | "workbook" | "pdf";

/** Graphviz and gettext use `.dot` and `.pot` far more often than Office does, so those two are left out. */
const KINDS: [DocumentKind, RegExp][] = [
  ["text", /\.(do[ct][xm]|doc|wp[st]|o[dt]t|rtf)$/i],
  ["slides", /\.(p(pt|ps|ot)[xm]|pp[ts]|dp[st]|o[dt]p)$/i],
  ["workbook", /\.(xls[xmb]?|xlt[xm]?|ett?|o[dt]s)$/i],
  ["pdf", /\.pdf$/i],
];

export function documentKind(path: string): DocumentKind | undefined {
  return KINDS.find(([, pattern]) => pattern.test(path))?.[0];
}
