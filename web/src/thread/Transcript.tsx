// One agent's transcript items, as rows. Only those in view exist, and the view follows the newest until the reader scrolls away.

import { useVirtualizer } from "@tanstack/react-virtual";
import { ArrowDown } from "lucide-react";
import {
  useCallback,
  useEffect,
  useLayoutEffect,
  useMemo,
  useRef,
  useState,
  type ReactNode,
  type RefObject,
} from "react";

import type { Item } from "../api/types";
import { t } from "../preferences";
import { IconButton } from "../ui/controls";
import { Batch } from "./Batch";
import { elementOf } from "./browserCalls";
import { CallCard, Tasks } from "./CallCard";
import type { Followed } from "./follow";
import { useFound } from "./found";
import { LEAD, visible } from "./items";
import { RowView } from "./rows";
import type { Situation } from "./state";

const NEAR_END = 48;
/** The page before is read once a row this near the first is drawn. */
const NEAR_START = 10;

function estimate(row?: Item): number {
  if (row?.kind === "reply") return 40 + Math.min(600, row.text.length / 3);
  return row?.kind === "event" && row.event.type === "receipt" ? 120 : 38;
}

/** Scrolling alone does not tell, since the list moves itself as rows are measured. So only the reader's input leaves the end. */
function useFollowing(scroller: RefObject<HTMLElement | null>): {
  isAway: boolean;
  toEnd: () => void;
  leaveEnd: () => void;
} {
  const [isAway, setAway] = useState(false);
  const isFollowing = useRef(true);
  const toEnd = useCallback(() => {
    isFollowing.current = true;
    setAway(false);
    scroller.current?.scrollTo({ top: scroller.current.scrollHeight });
  }, [scroller]);
  const leaveEnd = useCallback(() => void (isFollowing.current = false), []);
  useLayoutEffect(() => {
    const box = scroller.current!;
    const listeners = new AbortController();
    const { signal } = listeners;
    const distance = (): number => box.scrollHeight - box.scrollTop - box.clientHeight;
    let [touchedAt, isHeld, top] = [-Infinity, false, 0];
    const touch = (): void => void (touchedAt = performance.now());
    for (const name of ["wheel", "touchmove", "keydown", "focusin"])
      box.addEventListener(name, touch, { signal, passive: true });
    box.addEventListener("pointerdown", () => (isHeld = true), { signal });
    for (const name of ["pointerup", "pointercancel"]) addEventListener(name, () => (isHeld = false), { signal });
    // What the reader opens stays where it is.
    box.addEventListener(
      "click",
      ({ target }) => {
        if ((target as Element).closest("[aria-expanded=false]")) isFollowing.current = false;
      },
      { signal },
    );
    box.addEventListener(
      "scroll",
      () => {
        const isByHand = isHeld || performance.now() - touchedAt < 500;
        if (isByHand && box.scrollTop < top && distance() > 2) isFollowing.current = false;
        else if (box.scrollTop > top && distance() < NEAR_END) isFollowing.current = true;
        top = box.scrollTop;
        setAway(!isFollowing.current && distance() > NEAR_END);
      },
      { signal },
    );
    const observer = new ResizeObserver(() => {
      isFollowing.current ||= distance() < 2;
      if (isFollowing.current) toEnd();
      else setAway(distance() > NEAR_END);
    });
    [box, box.firstElementChild!].forEach((element) => observer.observe(element));
    return () => {
      listeners.abort();
      observer.disconnect();
    };
  }, [scroller, toEnd]);
  return { isAway, toEnd, leaveEnd };
}

export function Transcript({
  situation,
  followed,
  agent,
  children,
}: {
  situation: Situation;
  followed: Followed;
  agent: string;
  children?: ReactNode;
}): ReactNode {
  const { items, loadEarlier } = followed;
  const rows = useMemo(() => visible(items), [items]);
  const scroller = useRef<HTMLDivElement>(null);
  const list = useVirtualizer({
    count: rows.length,
    getScrollElement: () => scroller.current,
    estimateSize: (index) => estimate(rows[index]),
    getItemKey: useCallback((index: number) => rows[index]?.id ?? index, [rows]),
    initialOffset: () => rows.reduce((sum, row) => sum + estimate(row), 0),
    // The rows in view stay where they are when an earlier page is added.
    anchorTo: "end",
    overscan: 12,
    paddingStart: 12,
  });
  const { isAway, toEnd, leaveEnd } = useFollowing(scroller);
  const found = useFound({ isEnabled: agent === LEAD, list, rows, followed, leaveEnd });
  const isNearStart = (list.getVirtualItems()[0]?.index ?? Infinity) < NEAR_START;
  useEffect(() => void (isNearStart && loadEarlier?.()), [isNearStart, loadEarlier]);
  const { mail, runs } = situation.details;
  const newest = mail.length + runs.filter((run) => run.text && !run.has_begun).length;
  useLayoutEffect(() => void (newest && toEnd()), [newest, toEnd]);
  const view = (row: Item): ReactNode =>
    row.kind !== "call" ? (
      <RowView item={row} isFound={row.id === found} />
    ) : (
      <>
        <CallCard
          call={row}
          output={situation.followed.live.outputs[row.id]}
          element={elementOf(row, situation.followed.items)}
          isAtWork={!row.result && situation.status === "running"}
        />
        {row.tasks.length > 0 && <Tasks call={row} situation={situation} />}
        {row.batch && <Batch call={row} batch={row.batch} />}
      </>
    );
  return (
    <div className="relative flex min-h-0 flex-1 flex-col">
      <div
        ref={scroller}
        role="region"
        aria-label={agent === LEAD ? t("Conversation", "对话") : agent}
        tabIndex={0}
        className="relative flex-1 overflow-y-auto [overflow-anchor:none]"
      >
        <div className="mx-auto max-w-3xl px-4 md:px-6">
          <div className="relative" style={{ height: list.getTotalSize() }}>
            {list.getVirtualItems().map(({ key, index, start }) => (
              <div
                key={key}
                ref={list.measureElement}
                data-index={index}
                data-found={rows[index]?.id === found || undefined}
                className="absolute inset-x-0 top-0 outline-accent/50 data-found:rounded-lg data-found:outline-2 data-found:outline-offset-4"
                style={{ transform: `translateY(${start}px)` }}
              >
                {rows[index] && view(rows[index])}
              </div>
            ))}
          </div>
          {children}
        </div>
      </div>
      {isAway && (
        <IconButton
          icon={ArrowDown}
          label={t("To the newest", "跳到最新")}
          onClick={toEnd}
          className="absolute bottom-3 left-1/2 -ml-4 rounded-full! border bg-card shadow-md"
        />
      )}
    </div>
  );
}
