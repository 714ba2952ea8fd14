// The text that the user has selected on a document's pages.

import { useEffect, useState, type RefObject } from "react";

export interface SelectedText {
  text: string;
  firstPage: number;
  lastPage: number;
}

function selectedIn(container: HTMLElement): SelectedText | undefined {
  const selection = getSelection();
  if (!selection?.rangeCount || selection.isCollapsed) return undefined;
  const whole = selection.getRangeAt(0);
  // Each line is cut to the selection, which leaves out the captions and the findings between the pages.
  const parts = [...container.querySelectorAll(".text-layer > *")]
    .filter((line) => whole.intersectsNode(line))
    .map((line) => {
      const part = new Range();
      part.selectNodeContents(line);
      if (line.contains(whole.startContainer)) part.setStart(whole.startContainer, whole.startOffset);
      if (line.contains(whole.endContainer)) part.setEnd(whole.endContainer, whole.endOffset);
      return { text: part.toString(), page: Number(line.closest<HTMLElement>("[data-page]")!.dataset.page) };
    })
    .filter(({ text }) => text.trim());
  if (!parts.length) return undefined;
  const text = parts.map((part) => part.text.trim()).join("\n");
  return { text, firstPage: parts[0]!.page, lastPage: parts.at(-1)!.page };
}

export function useSelectedText(container: RefObject<HTMLElement | null>): SelectedText | undefined {
  const [selected, setSelected] = useState<SelectedText>();
  useEffect(() => {
    const update = (): void => setSelected(container.current ? selectedIn(container.current) : undefined);
    document.addEventListener("selectionchange", update);
    return () => document.removeEventListener("selectionchange", update);
  }, [container]);
  return selected;
}
