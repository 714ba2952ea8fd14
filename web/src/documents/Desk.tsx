// The surface on which pages lie. It scrolls and zooms.

import { ZoomIn, ZoomOut } from "lucide-react";
import { useLayoutEffect, useRef, useState, type ReactNode } from "react";

import { percent } from "../format";
import { t } from "../preferences";
import { IconButton } from "../ui/controls";

const [ZOOM_STEP, MAX_ZOOM] = [0.5, 3];

/** `bar` stands below the pages, beside the buttons that zoom. */
export function Desk({ bar, children }: { bar: ReactNode; children: ReactNode }): ReactNode {
  const scroller = useRef<HTMLDivElement>(null);
  const [view, setView] = useState({ zoom: 1, scrolled: 0 });
  const zoomBy = (step: number): void =>
    setView({ zoom: view.zoom + step, scrolled: scroller.current!.scrollTop / scroller.current!.scrollHeight });
  // Zooming changes the height of every page, and the reader must stay at the same one.
  useLayoutEffect(() => void (scroller.current!.scrollTop = view.scrolled * scroller.current!.scrollHeight), [view]);
  return (
    <>
      <div ref={scroller} data-pages tabIndex={0} className="relative min-h-0 flex-1 overflow-auto bg-side">
        <div className="space-y-3 p-3 sm:px-5" style={{ width: `${100 * view.zoom}%` }}>
          {children}
        </div>
      </div>
      <div className="flex h-11 shrink-0 items-center gap-1 border-t pr-2 pl-4 pointer-coarse:h-13">
        <div className="flex min-w-0 flex-1 items-center gap-2 text-[13px]">{bar}</div>
        <IconButton
          icon={ZoomOut}
          label={t("Zoom out", "缩小")}
          disabled={view.zoom === 1}
          onClick={() => zoomBy(-ZOOM_STEP)}
        />
        <span className="text-xs text-dim tabular-nums max-sm:hidden">{percent(view.zoom, 1)}</span>
        <IconButton
          icon={ZoomIn}
          label={t("Zoom in", "放大")}
          disabled={view.zoom === MAX_ZOOM}
          onClick={() => zoomBy(ZOOM_STEP)}
        />
      </div>
    </>
  );
}
