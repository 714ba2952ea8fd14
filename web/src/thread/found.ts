// Taking the reader to the message that a search has found, however far up it is.

import type { Virtualizer } from "@tanstack/react-virtual";
import { useEffect, useRef } from "react";
import { useHistoryState } from "wouter/use-browser-location";

import type { Item } from "../api/types";
import type { Followed } from "./follow";
import { usePlace } from "./state";

/** The most that the server gives in one page. */
const STEPS_AT_ONCE = 500;
/** By then the rows around the message have been measured. */
const SETTLED_MS = 250;

/** The row of the event `seq`. A question is an event without a row, and gets that of the step that asked it. */
function rowOf(rows: Item[], seq: number): number {
  const nearest = rows.findLast((row) => row.seq <= seq);
  return rows.findIndex((row) => row.seq === nearest?.seq);
}

function rangesOf(element: Element, words: string[]): Range[] {
  const ranges = [];
  const escaped = words.map((word) => word.replace(/[\\^$.*+?()[\]{}|]/g, "\\$&"));
  const pattern = new RegExp(escaped.join("|"), "gi");
  const texts = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
  for (let node = texts.nextNode(); node && words.length; node = texts.nextNode()) {
    for (const match of node.textContent!.matchAll(pattern)) {
      const range = new Range();
      range.setStart(node, match.index);
      range.setEnd(node, match.index + match[0].length);
      ranges.push(range);
    }
  }
  return ranges;
}

interface Props {
  isEnabled: boolean;
  list: Virtualizer<HTMLDivElement, Element>;
  rows: Item[];
  followed: Followed;
  /** Keeps the view from following the newest row. */
  leaveEnd: () => void;
}

/** Acts on `at` and `words` in the address. Returns the id of the row that was found. */
export function useFound({ isEnabled, list, rows, followed: { loadEarlier }, leaveEnd }: Props): string | undefined {
  const [{ at, words = "" }] = usePlace();
  const visit = useHistoryState();
  const seq = (isEnabled && Number(at)) || undefined;
  const index = seq ? rowOf(rows, seq) : -1;
  const isFurtherUp = Boolean(seq) && index < 0;
  useEffect(() => void (isFurtherUp && loadEarlier?.(STEPS_AT_ONCE)), [isFurtherUp, loadEarlier]);

  const id = rows[index]?.id;
  // Earlier pages that arrive later move the row, which is no reason to scroll again.
  const place = useRef(index);
  useEffect(() => void (place.current = index));
  useEffect(() => {
    if (!id) return;
    leaveEnd();
    list.scrollToIndex(place.current, { align: "start" });
    const timer = setTimeout(() => {
      const box = list.scrollElement!;
      const row = box.querySelector("[data-found]");
      if (!row) return list.scrollToIndex(place.current, { align: "start" });
      const ranges = rangesOf(row, words.split(" ").filter(Boolean));
      CSS.highlights?.set("found", new Highlight(...ranges));
      // In a long message the words may be far below its top.
      const top = (ranges[0] ?? row).getBoundingClientRect().top - box.getBoundingClientRect().top;
      list.scrollToOffset(box.scrollTop + top - box.clientHeight / 3);
    }, SETTLED_MS);
    return () => {
      clearTimeout(timer);
      CSS.highlights?.delete("found");
    };
  }, [id, words, visit, list, leaveEnd]);
  return id;
}
