import type { ReactNode } from "react";

import { fileUrl } from "../api/client";
import { useThread } from "../thread/state";
import type { Source } from "./requests";

/** A PDF in the browser's own viewer, which can search, print and ask for a password. */
export function BrowserViewer({ source: { path, at, version } }: { source: Source }): ReactNode {
  const src = fileUrl(useThread().id, path, { at, version });
  return <iframe src={`${src}#navpanes=0`} title={path} className="flex-1" />;
}
