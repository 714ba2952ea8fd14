// Invisible text over the picture of a page, which makes the page selectable and readable by a screen reader.

import { memo, useRef, type CSSProperties, type KeyboardEvent, type ReactNode } from "react";

import type { Schema } from "../api/types";
import { t } from "../preferences";

const MEASURED_SIZE = 100;
const ruler = document.createElement("canvas").getContext("2d")!;
ruler.font = `${MEASURED_SIZE}px sans-serif`;

/** The browser lacks the document's fonts, so each line is stretched to the length that it has in the picture. */
function placed({ text, left, top, width, height }: Schema["TextLine"], page: Schema["LayoutPage"]): CSSProperties {
  const scaled = (points: number): string => `${(100 * points) / page.width}cqw`;
  const isVertical = text.length > 1 && height > 2 * width;
  const [length, size] = isVertical ? [height, width] : [width, height];
  const stretch = length / ((ruler.measureText(text).width * size) / MEASURED_SIZE || 1);
  return {
    left: scaled(left),
    top: scaled(top),
    fontSize: scaled(size),
    writingMode: isVertical ? "vertical-rl" : undefined,
    scale: isVertical ? `1 ${stretch}` : `${stretch} 1`,
  };
}

export const TextLayer = memo(function TextLayer({
  page,
  name,
  canAsk,
}: {
  page: Schema["LayoutPage"];
  name: string;
  canAsk: boolean;
}): ReactNode {
  const chosen = useRef({ anchor: -1, focus: -1 });
  // Text that cannot be edited has no caret, so the keys select it line by line.
  const onKeyDown = (event: KeyboardEvent): void => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step || event.altKey || event.metaKey) return;
    event.preventDefault();
    const lines = event.currentTarget.children;
    const focus = Math.max(0, Math.min(lines.length - 1, chosen.current.focus + step));
    const anchor = event.shiftKey && chosen.current.anchor >= 0 ? chosen.current.anchor : focus;
    chosen.current = { anchor, focus };
    getSelection()?.setBaseAndExtent(lines[Math.min(anchor, focus)]!, 0, lines[Math.max(anchor, focus)]!, 1);
    lines[focus]!.scrollIntoView({ block: "nearest" });
  };
  return (
    <div
      role="group"
      tabIndex={0}
      aria-label={name}
      aria-description={
        t(
          "The left and right arrows select a line, and with Shift several.",
          "按左右方向键选择一行，按住 Shift 可选择多行。",
        ) + (canAsk ? t(" Enter asks for a change to them.", "按 Enter 要求修改。") : "")
      }
      onKeyDown={onKeyDown}
      className="text-layer"
    >
      {page.lines.map((line, index) => (
        <div key={index} style={placed(line, page)}>
          {line.text}
        </div>
      ))}
    </div>
  );
});
