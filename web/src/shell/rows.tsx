// What the sidebar's lists are made of.

import type { ReactNode } from "react";

export const ROW =
  "flex items-center gap-2.5 rounded-lg px-2.5 py-1.5 pointer-coarse:min-h-11 hover:bg-hover aria-[current=page]:bg-hover";

export function Heading({ children, beside }: { children: ReactNode; beside?: ReactNode }): ReactNode {
  return (
    <div className="flex min-h-8 items-center justify-between pt-1.5 pl-2.5 text-xs font-medium text-dim">
      <h2>{children}</h2>
      {beside}
    </div>
  );
}
