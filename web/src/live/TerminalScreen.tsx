// A terminal's screen in xterm.js. The server draws it, and gets the keys that are pressed in it.

import "@xterm/xterm/css/xterm.css";

import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import { Scaling } from "lucide-react";
import { useEffect, useId, useRef, useState, type ReactNode } from "react";

import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Button, Spinner } from "../ui/controls";
import { toast } from "../ui/toasts";
import { useLiveSocket } from "./socket";
import type { TerminalOffer } from "./TerminalView";

type Update = Schema["TerminalUpdate"];

/** Programs are told that the background is dark, whatever the page's theme. */
const THEME = { background: "#141312", foreground: "#ebe7e0", cursor: "#eb9a5c" };
const HISTORY_LINES = 5000;
/** A phone's keyboard has none of these. */
const TOUCH_KEYS = { Esc: "\x1b", Tab: "\t", "Ctrl-C": "\x03", "Ctrl-D": "\x04", "↑": "\x1b[A", "↓": "\x1b[B" };

const within = (least: number, value: number, most: number): number => Math.min(Math.max(least, value), most);

export default function TerminalScreen({ offer }: { offer: TerminalOffer }): ReactNode {
  const box = useRef<HTMLDivElement>(null);
  const toolbar = useRef<HTMLDivElement>(null);
  const emulator = useRef<{ terminal: Terminal; fit: FitAddon }>(undefined);
  const [exit, setExit] = useState<{ code?: number | null }>();
  const hint = useId();
  const onUpdate = (update: Update): void => {
    if (update.type === "exited") setExit(update);
    if (update.type === "error") toast(update.message, "bad");
    const terminal = emulator.current?.terminal;
    if (update.type !== "screen" || !terminal) return;
    // Writing is asynchronous, and what was written before has to be drawn at the old size.
    terminal.write("", () => terminal.resize(update.columns, update.rows));
    terminal.write(update.data);
  };
  const { connection, send } = useLiveSocket<Update, Schema["TerminalInput"]>(
    `terminals/${encodeURIComponent(offer.id)}`,
    onUpdate,
  );

  useEffect(() => {
    const terminal = new Terminal({
      theme: THEME,
      fontFamily: getComputedStyle(box.current!).fontFamily,
      fontSize: 12,
      scrollback: HISTORY_LINES,
      minimumContrastRatio: 4.5,
    });
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    terminal.open(box.current!);
    terminal.textarea?.setAttribute("aria-label", t("Terminal", "终端"));
    terminal.textarea?.setAttribute("aria-describedby", hint);
    terminal.onData((data) => send({ type: "keys", data }));
    // Returning false leaves the key to the browser.
    terminal.attachCustomKeyEventHandler(({ key, shiftKey, ctrlKey }) => {
      const leaves = key === "Escape" && shiftKey;
      if (leaves) toolbar.current?.focus();
      return !leaves && !(ctrlKey && (key === "v" || (key === "c" && terminal.hasSelection())));
    });
    emulator.current = { terminal, fit };
    return () => terminal.dispose();
  }, [send, hint]);

  const isOpen = connection === "open" && !exit;
  // Only watching must not change the size, which the agent's program shares.
  const fitToPanel = (): void => {
    const size = emulator.current?.fit.proposeDimensions();
    if (size) send({ type: "resize", rows: within(2, size.rows, 200), columns: within(20, size.cols, 500) });
    emulator.current?.terminal.focus();
  };
  const status = (): string => {
    if (exit?.code != null) return t(`It has ended with exit code ${exit.code}.`, `已结束，退出码为 ${exit.code}。`);
    if (exit || connection === "ended") return t("It has ended.", "已结束。");
    if (connection === "reconnecting") return t("The connection was lost. Reconnecting…", "连接已断开，正在重连…");
    if (!isOpen) return t("Connecting…", "正在连接…");
    return offer.state === "waiting_for_input"
      ? t("It waits for input.", "正在等待输入。")
      : t("It is running.", "正在运行。");
  };
  return (
    <div className="flex min-h-0 flex-1 flex-col">
      <div ref={toolbar} tabIndex={-1} className="flex shrink-0 items-center gap-3 border-b px-3 py-2">
        <p role="status" className="flex min-w-0 flex-1 items-center gap-2">
          {!exit && !isOpen && connection !== "ended" && <Spinner />}
          {status()}
        </p>
        <Button icon={Scaling} disabled={!isOpen} onClick={fitToPanel}>
          {t("Fit to the panel", "适应面板")}
        </Button>
      </div>
      <div
        className="min-h-0 flex-1 p-2"
        style={{ background: THEME.background }}
        onClick={() => emulator.current?.terminal.focus()}
      >
        <div ref={box} className="size-full overflow-auto font-mono [&>.xterm]:w-max [&>.xterm]:min-w-full" />
      </div>
      <fieldset disabled={!isOpen} className="flex min-w-0 shrink-0 gap-1 overflow-x-auto p-1.5 pointer-fine:hidden">
        {Object.entries(TOUCH_KEYS).map(([name, data]) => (
          <Button
            key={name}
            onPointerDown={(event) => event.preventDefault()}
            onClick={() => send({ type: "keys", data })}
          >
            {name}
          </Button>
        ))}
      </fieldset>
      <p id={hint} hidden={!isOpen} className="shrink-0 px-3 py-2 text-xs text-dim">
        {t(
          "Click the screen to type. Your keys go only to the program, and the agent sees what it shows.",
          "点击屏幕即可输入。你的按键只发送给该程序，智能体能看到程序显示的内容。",
        )}{" "}
        <span className="pointer-coarse:hidden">{t("Shift+Esc leaves it.", "按 Shift+Esc 可离开终端。")}</span>
      </p>
    </div>
  );
}
