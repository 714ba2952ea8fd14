// Turns the user's pointer and keys into input for the thread's browser.

import type { Schema } from "../api/types";

export type BrowserInput = Schema["BrowserInput"];
export type Send = (input: BrowserInput) => unknown;

export interface Point {
  x: number;
  y: number;
}

type Modifiers = Pick<KeyboardEvent, "altKey" | "ctrlKey" | "metaKey" | "shiftKey">;
export type Key = Modifiers & Pick<KeyboardEvent, "key" | "code" | "keyCode"> & { isAltGraph: boolean };
export type Pointer = Modifiers & Pick<PointerEvent, "button" | "buttons" | "pointerType" | "timeStamp">;

const [ALT, CONTROL, SHIFT] = [1, 2, 8];
const DOUBLE_CLICK_MS = 500;
/** A finger that rests this long drags, where it would otherwise scroll. */
const HOLD_MS = 400;
/** How far a pointer may move within a click or a tap, in the user's own pixels. */
const CLICK_DISTANCE = 8;

/** The thread's browser runs on Linux, where Control does what Command does on a Mac. */
function modifiersOf({ altKey, ctrlKey, metaKey, shiftKey }: Modifiers): number {
  return (altKey ? ALT : 0) | (ctrlKey || metaKey ? CONTROL : 0) | (shiftKey ? SHIFT : 0);
}

/** Whether the user's own browser has to handle this key, since it leads to text: a paste, or an accent. */
export function leadsToText({ key, ctrlKey, metaKey, shiftKey }: Key): boolean {
  const isPaste = ctrlKey || metaKey ? key.toLowerCase() === "v" : shiftKey && key === "Insert";
  return isPaste || ["Dead", "Process", "Unidentified"].includes(key);
}

export class Keys {
  readonly #send: Send;
  readonly #held = new Map<string, Key>();

  constructor(send: Send) {
    this.#send = send;
  }

  down(key: Key): void {
    this.#held.set(key.code, key);
    this.#tell(key, true);
  }

  up(key: Key): void {
    if (this.#held.delete(key.code)) this.#tell(key, false);
    // A Mac does not report the keys that go up while Command is down.
    if (key.key === "Meta") this.releaseAll();
  }

  /** For a keyboard on a screen, which reports what an edit does and not its key. */
  press(key: string, keyCode: number): void {
    for (const is_down of [true, false]) this.#send({ type: "key", is_down, key, code: key, key_code: keyCode });
  }

  releaseAll(): void {
    for (const key of this.#held.values()) this.#tell(key, false);
    this.#held.clear();
  }

  #tell(pressed: Key, is_down: boolean): void {
    const { key, code, keyCode, isAltGraph } = pressed;
    // AltGr has already chosen the character, and Windows reports it as Control and Alt.
    const modifiers = modifiersOf(pressed) & (isAltGraph ? SHIFT : ~0);
    this.#send({ type: "key", is_down, key, code, key_code: keyCode, modifiers });
  }
}

/** A mouse is passed on as it is. A finger clicks by tapping, scrolls by swiping, and drags after it has rested. */
export class Pointing {
  readonly #send: Send;
  #click = { x: 0, y: 0, at: -Infinity, count: 0 };
  #touch?: { last: Point; at: number; does?: "scroll" | "drag" };

  constructor(send: Send) {
    this.#send = send;
  }

  /** `scale` is how many of the page's pixels one of the user's covers. */
  down(event: Pointer, at: Point, scale: number): void {
    const last = this.#click;
    const isRepeat = event.timeStamp - last.at < DOUBLE_CLICK_MS && isNear(last, at, scale);
    this.#click = { ...at, at: event.timeStamp, count: isRepeat ? (last.count % 3) + 1 : 1 };
    if (event.pointerType === "touch") this.#touch = { last: at, at: event.timeStamp };
    else this.#mouse("down", event, at);
  }

  move(event: Pointer, at: Point, scale: number): void {
    if (event.pointerType !== "touch") return this.#mouse("move", event, at);
    const touch = this.#touch;
    if (!touch || (!touch.does && isNear(touch.last, at, scale))) return;
    if (!touch.does) {
      touch.does = event.timeStamp - touch.at < HOLD_MS ? "scroll" : "drag";
      if (touch.does === "drag") this.#mouse("down", { ...event, button: 0, buttons: 1 }, touch.last);
    }
    const { x, y } = this.#click;
    if (touch.does === "drag") this.#mouse("move", event, at);
    else this.#send({ type: "wheel", x, y, delta_x: touch.last.x - at.x, delta_y: touch.last.y - at.y });
    touch.last = at;
  }

  up(event: Pointer, at: Point): void {
    const touch = this.#touch;
    this.#touch = undefined;
    if (event.pointerType === "touch" && (!touch || touch.does === "scroll")) return;
    if (touch && !touch.does) this.#mouse("down", { ...event, buttons: 1 }, at);
    this.#mouse("up", event, at);
  }

  /** The user's own browser has taken the touch, to zoom. */
  cancel(event: Pointer): void {
    if (this.#touch?.does === "drag") this.#mouse("up", event, this.#touch.last);
    this.#touch = undefined;
  }

  #mouse(action: Schema["MouseAction"], event: Pointer, { x, y }: Point): void {
    const [button, clicks] = [Math.max(event.button, 0), action === "move" ? 0 : this.#click.count];
    this.#send({ type: "mouse", action, x, y, button, buttons: event.buttons, clicks, modifiers: modifiersOf(event) });
  }
}

function isNear(one: Point, other: Point, scale: number): boolean {
  return Math.hypot(one.x - other.x, one.y - other.y) < CLICK_DISTANCE * scale;
}
