// One page, which is drawn when it comes near the visible part of its list.

import { useEffect, useRef, useState, type ReactNode } from "react";

import type { Source } from "../api/files";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Button, Spinner } from "../ui/controls";
import { useAsk } from "./AskButton";
import { usePicture } from "./pictures";
import { translatePlace } from "./places";
import { documentUrl } from "./requests";
import { TextLayer } from "./TextLayer";

interface Props {
  source: Source;
  layout: Schema["Layout"];
  /** Counted from 1. */
  number: number;
  sheet?: string;
  /** The lines of a cited passage. */
  marked?: Schema["TextLine"][];
}

const share = (part: number, whole: number): string => `${(100 * part) / whole}%`;

export function PagePicture({ source, layout, number, sheet, marked }: Props): ReactNode {
  const canAsk = Boolean(useAsk(source));
  const frame = useRef<HTMLDivElement>(null);
  const [isNear, setNear] = useState(false);
  useEffect(() => {
    const options = { root: frame.current!.closest("[data-pages]"), rootMargin: "50% 100%" };
    const observer = new IntersectionObserver((entries) => setNear(entries.at(-1)!.isIntersecting), options);
    observer.observe(frame.current!);
    return () => observer.disconnect();
  }, []);
  const address = documentUrl("page", source, { sheet, page: number, version: source.version });
  const { src, retry } = usePicture(address, isNear);
  const page = layout.pages[number - 1]!;
  const name = translatePlace(page.title);
  // The picture of a sheet is trimmed to its cells, so it does not have the shape of its page.
  const isTrimmed = layout.kind === "sheet";
  return (
    <div
      ref={frame}
      style={{ aspectRatio: isTrimmed ? undefined : page.width / page.height }}
      className={`@container relative overflow-hidden rounded-sm shadow-sm ring ring-line ${src ? "bg-white" : "min-h-32 bg-card"}`}
    >
      {src ? (
        <img src={src} alt={name} draggable={false} className={`select-none ${isTrimmed ? "mx-auto" : "size-full"}`} />
      ) : (
        <div className="absolute inset-0 flex flex-col items-center justify-center gap-2 p-2 text-center text-dim">
          {retry ? t("This page could not be drawn.", "无法绘制此页。") : isNear && <Spinner />}
          {retry && <Button onClick={retry}>{t("Try again", "重试")}</Button>}
        </div>
      )}
      {marked?.map(({ left, top, width, height }, index) => (
        <div
          key={index}
          data-marked
          style={{
            left: share(left, page.width),
            top: share(top, page.height),
            width: share(width, page.width),
            height: share(height, page.height),
          }}
          className="absolute bg-yellow-400/40 mix-blend-multiply"
        />
      ))}
      {src && page.lines.length > 0 && <TextLayer {...{ page, name, canAsk }} />}
    </div>
  );
}
