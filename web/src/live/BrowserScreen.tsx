// The picture of the browser's current tab. While the user is in control, it passes their input on.

import { useEffect, useRef, useState, type ReactNode, type RefObject } from "react";

import type { Schema } from "../api/types";
import { t } from "../preferences";
import { isComposing } from "../ui/controls";
import { Loading } from "../ui/states";
import { toast } from "../ui/toasts";
import { Keys, Pointing, leadsToText, type Key, type Point, type Pointer, type Send } from "./input";

export type Frame = Extract<Schema["BrowserUpdate"], { type: "frame" }>;

const MAX_TEXT_CHARS = 100_000;
const DOUBLE_ESCAPE_MS = 600;
/** The pixels of a wheel's step, by its `deltaMode`: a pixel, a line and a page. */
const WHEEL_PIXELS = [1, 40, 800];
const IS_MAC = /Mac|iPhone|iPad/.test(navigator.userAgent);

function keyOf(event: React.KeyboardEvent): Key {
  const { key, code, keyCode, altKey, ctrlKey, metaKey, shiftKey } = event;
  // On a Mac, Option chooses characters as AltGr does elsewhere.
  const isAltGraph = event.getModifierState("AltGraph") || (IS_MAC && altKey && !metaKey && key.length === 1);
  return { key, code, keyCode, altKey, ctrlKey, metaKey, shiftKey, isAltGraph };
}

function pointerOf(event: React.PointerEvent): Pointer {
  const { button, buttons, pointerType, timeStamp, altKey, ctrlKey, metaKey, shiftKey } = event;
  return { button, buttons, pointerType, timeStamp, altKey, ctrlKey, metaKey, shiftKey };
}

/** The point of the page that is under the pointer, and how many of the page's pixels one of the user's covers. */
function locate(picture: HTMLImageElement, { clientX, clientY }: MouseEvent | React.MouseEvent): [Point, number] {
  const box = picture.getBoundingClientRect();
  const scale = Number(picture.getAttribute("width")) / box.width;
  return [{ x: (clientX - box.left) * scale, y: (clientY - box.top) * scale }, scale];
}

interface Props {
  frame?: Frame;
  title: string;
  isInControl: boolean;
  send: Send;
  /** The field that takes the keys. Only a field gets an input method, a paste, and a phone's keyboard. */
  keyboard: RefObject<HTMLTextAreaElement | null>;
  /** The id of the text that explains the keys. */
  hint: string;
}

export function BrowserScreen({ frame, title, isInControl, send, keyboard, hint }: Props): ReactNode {
  const [{ keys, pointing }] = useState(() => ({ keys: new Keys(send), pointing: new Pointing(send) }));
  // An input method shows its candidates beside the field, so that follows the clicks.
  const [caret, setCaret] = useState({ left: "0%", top: "0%" });
  const [isComposed, setComposed] = useState(false);
  const screen = useRef<HTMLDivElement>(null);
  const picture = useRef<HTMLImageElement>(null);
  const escapedAt = useRef(-Infinity);
  const hasFrame = Boolean(frame);

  // React's own listeners cannot cancel a wheel event, and have no `inputType` before an edit.
  useEffect(() => {
    const [image, field, listening] = [picture.current, keyboard.current, new AbortController()];
    if (!isInControl || !image || !field) return;
    const onWheel = (event: WheelEvent): void => {
      event.preventDefault();
      const [[at], pixels] = [locate(image, event), WHEEL_PIXELS[event.deltaMode] ?? 1];
      send({ type: "wheel", ...at, delta_x: event.deltaX * pixels, delta_y: event.deltaY * pixels });
    };
    const onEdit = (event: InputEvent): void => {
      if (event.isComposing) return;
      if (event.inputType === "deleteContentBackward") keys.press("Backspace", 8);
      else if (event.inputType === "insertLineBreak") keys.press("Enter", 13);
      else return;
      event.preventDefault();
    };
    image.addEventListener("wheel", onWheel, { passive: false, signal: listening.signal });
    field.addEventListener("beforeinput", onEdit, { signal: listening.signal });
    return () => listening.abort();
  }, [isInControl, hasFrame, keyboard, keys, send]);

  if (!frame) return <Loading />;

  const sendText = (field: HTMLTextAreaElement): void => {
    const text = field.value;
    field.value = "";
    if (text.length > MAX_TEXT_CHARS)
      toast(t("At most 100,000 characters can be pasted.", "最多可粘贴 100,000 个字符。"), "bad");
    else if (text) send({ type: "text", text });
  };
  const onKeyDown = (event: React.KeyboardEvent): void => {
    if (isComposing(event) || leadsToText(keyOf(event))) return;
    event.preventDefault();
    const isSecondEscape = event.key === "Escape" && event.timeStamp - escapedAt.current < DOUBLE_ESCAPE_MS;
    escapedAt.current = event.key === "Escape" ? event.timeStamp : -Infinity;
    if (isSecondEscape) screen.current?.focus();
    else keys.down(keyOf(event));
  };
  const pointerHandlers: React.ComponentProps<"img"> = {
    onPointerDown(event) {
      if (!event.isPrimary) return;
      const [at, scale] = locate(event.currentTarget, event);
      event.currentTarget.setPointerCapture(event.pointerId);
      setCaret({ left: `${(100 * at.x) / frame.width}%`, top: `${(100 * at.y) / frame.height}%` });
      // On a phone this would bring up the keyboard at every tap.
      if (event.pointerType !== "touch") keyboard.current?.focus({ preventScroll: true });
      pointing.down(pointerOf(event), at, scale);
    },
    onPointerMove: (event) => event.isPrimary && pointing.move(pointerOf(event), ...locate(event.currentTarget, event)),
    onPointerUp: (event) => event.isPrimary && pointing.up(pointerOf(event), locate(event.currentTarget, event)[0]),
    onPointerCancel: (event) => pointing.cancel(pointerOf(event)),
    // The field would lose the focus.
    onMouseDown: (event) => event.preventDefault(),
    onContextMenu: (event) => event.preventDefault(),
  };
  return (
    <div
      ref={screen}
      tabIndex={-1}
      className="relative mx-auto overflow-hidden border-2 border-transparent outline-none has-focus:border-accent"
      style={{ maxWidth: frame.width + 4 }}
    >
      <img
        ref={picture}
        src={`data:image/jpeg;base64,${frame.jpeg}`}
        width={frame.width}
        height={frame.height}
        alt={t(`The browser's page: ${title}`, `浏览器页面：${title}`)}
        draggable={false}
        className={`w-full select-none ${isInControl ? "touch-pinch-zoom [-webkit-touch-callout:none]" : ""}`}
        {...(isInControl && pointerHandlers)}
      />
      {isInControl && (
        <textarea
          ref={keyboard}
          rows={1}
          aria-label={t("Type into the page", "向页面输入")}
          aria-describedby={hint}
          autoCapitalize="off"
          autoComplete="off"
          autoCorrect="off"
          spellCheck={false}
          style={caret}
          className={`pointer-events-none absolute resize-none rounded bg-card px-1 text-base outline-none ${isComposed ? "w-40 border shadow" : "w-px opacity-0"}`}
          onKeyDown={onKeyDown}
          onKeyUp={(event) => keys.up(keyOf(event))}
          onBlur={() => keys.releaseAll()}
          onInput={(event) => !(event.nativeEvent as InputEvent).isComposing && sendText(event.currentTarget)}
          onCompositionStart={() => setComposed(true)}
          onCompositionEnd={({ currentTarget }) => {
            setComposed(false);
            sendText(currentTarget);
          }}
        />
      )}
    </div>
  );
}
