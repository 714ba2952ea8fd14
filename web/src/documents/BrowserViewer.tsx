import type { ReactNode } from "react";

import { sourceUrl, type Source } from "../api/files";

/** A PDF in the browser's own viewer, which can search, print and ask for a password. */
export function BrowserViewer({ source, page }: { source: Source; page?: number }): ReactNode {
  const src = `${sourceUrl(source, { version: source.version })}#navpanes=0${page ? `&page=${page}` : ""}`;
  return <iframe src={src} title={source.path} className="flex-1" />;
}
