import { expect, test } from "vitest";

import { Keys, Pointing, leadsToText, type BrowserInput, type Key, type Pointer } from "./input";

const NONE = { altKey: false, ctrlKey: false, metaKey: false, shiftKey: false };

const key = (name: string, more: Partial<Key> = {}): Key => ({
  ...NONE,
  key: name,
  code: name,
  keyCode: 0,
  isAltGraph: false,
  ...more,
});

const pointer = (pointerType: string, timeStamp: number): Pointer => ({
  ...NONE,
  pointerType,
  timeStamp,
  button: 0,
  buttons: 1,
});

function keysSent(act: (keys: Keys) => void): string[] {
  const sent: string[] = [];
  act(new Keys((it) => it.type === "key" && sent.push(`${it.is_down ? "+" : "-"}${it.key} ${it.modifiers}`)));
  return sent;
}

function pointingSent(act: (pointing: Pointing) => void): string[] {
  const sent: BrowserInput[] = [];
  act(new Pointing((input) => sent.push(input)));
  return sent.map((it) =>
    it.type === "mouse" ? `${it.action} ${it.y} x${it.clicks}` : it.type === "wheel" ? `wheel ${it.delta_y}` : it.type,
  );
}

test("Command is sent as Control, and releases the keys that a Mac does not report", () => {
  const sent = keysSent((keys) => {
    keys.down(key("Meta", { metaKey: true }));
    keys.down(key("a", { metaKey: true }));
    keys.up(key("Meta"));
    keys.up(key("a"));
  });
  expect(sent).toEqual(["+Meta 2", "+a 2", "-Meta 0", "-a 2"]);
});

test("a character that AltGr has chosen is sent without modifiers", () => {
  expect(keysSent((keys) => keys.down(key("@", { ctrlKey: true, altKey: true, isAltGraph: true })))).toEqual(["+@ 0"]);
});

test("a paste and an accent are left to the user's own browser", () => {
  const keys = [key("v", { metaKey: true }), key("Insert", { shiftKey: true }), key("Dead"), key("v"), key("Insert")];
  expect(keys.map(leadsToText)).toEqual([true, true, true, false, false]);
});

test("clicks are counted while they are close in time and in place", () => {
  const sent = pointingSent((pointing) => {
    for (const [time, y] of [
      [0, 10],
      [200, 11],
      [400, 60],
      [1500, 60],
    ] as const)
      pointing.down(pointer("mouse", time), { x: 0, y }, 1);
  });
  expect(sent).toEqual(["down 10 x1", "down 11 x2", "down 60 x1", "down 60 x1"]);
});

test.each([
  ["taps", 50, 101, ["down 101 x1", "up 101 x1"]],
  ["swipes", 50, 40, ["wheel 60"]],
  ["holds and drags", 600, 40, ["down 100 x1", "move 40 x0", "up 40 x1"]],
])("a finger that %s", (_, time, y, expected) => {
  const sent = pointingSent((pointing) => {
    pointing.down(pointer("touch", 0), { x: 0, y: 100 }, 1);
    pointing.move(pointer("touch", time), { x: 0, y }, 1);
    pointing.up(pointer("touch", time), { x: 0, y });
  });
  expect(sent).toEqual(expected);
});
