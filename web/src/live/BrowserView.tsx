// The thread's browser as the agent has it now. The user can take it over, and hand it back.

import { ArrowLeft, Hand, Keyboard, RotateCw, Undo2 } from "lucide-react";
import { useId, useRef, useState, type ReactNode } from "react";

import { useAction } from "../api/queries";
import type { Question, Schema } from "../api/types";
import { t } from "../preferences";
import { spelledOut } from "../thread/invisible";
import { answerQuestion } from "../thread/sending";
import { Button, Checkbox, IconButton, Spinner } from "../ui/controls";
import { valuesOf } from "../ui/overlays";
import { Notice } from "../ui/states";
import { toast } from "../ui/toasts";
import { BrowserScreen, type Frame } from "./BrowserScreen";
import type { BrowserInput, Send } from "./input";
import { useLiveSocket } from "./socket";

type State = Schema["BrowserState"];
/** The generator drops the `type` of a state, because the document has it beside a `$ref`. */
type Update = Exclude<Schema["BrowserUpdate"], State> | (State & { type: "state" });

/** Handing back answers those of `questions` that asked for the takeover, unless the agent runs outside the server. */
export function BrowserView({ questions, isServed }: { questions: Question[]; isServed: boolean }): ReactNode {
  const [state, setState] = useState<State>();
  const [frame, setFrame] = useState<Frame>();
  const [keepsSignIn, setKeepsSignIn] = useState(false);
  // Every window that watches is told of a hand-back, and only the one that made it answers.
  const isHandingBack = useRef(false);
  const keyboard = useRef<HTMLTextAreaElement>(null);
  const hint = useId();
  const asked = questions.filter((question) => question.needs_browser);
  const answer = useAction(async () => {
    for (const question of asked)
      await answerQuestion(question, t("I have handed the browser back.", "我已交还浏览器。"));
  });
  const onUpdate = (update: Update): void => {
    if (update.type === "state") setState(update);
    if (update.type === "frame") setFrame(update);
    if (update.type === "error") toast(update.message, "bad");
    if (update.type === "handed_back" && isHandingBack.current) {
      isHandingBack.current = false;
      const sites = update.kept.join(", ");
      if (sites) toast(t(`Kept the sign-in at ${sites}.`, `已保留 ${sites} 的登录状态。`));
      else if (keepsSignIn) toast(t("There was no sign-in to keep.", "没有可保留的登录状态。"));
      setKeepsSignIn(false);
      if (isServed) answer.mutate();
    }
  };
  const { connection, send } = useLiveSocket<Update, BrowserInput>("browser", onUpdate, {
    outlastsEnd: true,
  });
  const isOpen = connection === "open";
  const isInControl = isOpen && Boolean(state?.is_taken_over);
  const current = state?.tabs.find((tab) => tab.id === state.current);
  const handBack = (): void => void (isHandingBack.current = send({ type: "hand_back", keep_sign_in: keepsSignIn }));
  return (
    <div className="flex min-h-0 flex-1 flex-col">
      <div className="flex shrink-0 flex-wrap items-center gap-x-3 gap-y-1 border-b px-3 py-2">
        <p role="status" className="flex min-w-0 flex-1 basis-48 items-center gap-2 wrap-anywhere">
          {!isOpen && <Spinner />}
          {connection === "reconnecting"
            ? t("The connection was lost. Reconnecting…", "连接已断开，正在重连…")
            : !isOpen
              ? t("Connecting…", "正在连接…")
              : isInControl
                ? t("You are in control. Your keystrokes are not recorded.", "由你操作，你的按键不会被记录。")
                : asked.length
                  ? t("The agent asks you to take over.", "智能体请你接管浏览器。")
                  : t("You are watching the agent's browser.", "你正在查看智能体的浏览器。")}
        </p>
        {state?.is_taken_over && state.can_keep_sign_in && (
          <Checkbox
            label={t("Keep this sign-in for the project", "为此项目保留登录状态")}
            checked={keepsSignIn}
            onChange={({ target }) => setKeepsSignIn(target.checked)}
          />
        )}
        <Button
          kind={isInControl || asked.length ? "primary" : "plain"}
          icon={state?.is_taken_over ? Undo2 : Hand}
          disabled={!isOpen || !state}
          onClick={state?.is_taken_over ? handBack : () => send({ type: "take_over" })}
        >
          {state?.is_taken_over ? t("Hand back", "交还") : t("Take over", "接管")}
        </Button>
      </div>
      {asked.map(({ from, question }) => (
        <p
          key={from ?? ""}
          tabIndex={0}
          className="max-h-24 shrink-0 overflow-auto border-b bg-warn/8 px-3 py-2 wrap-anywhere"
        >
          {question}
          {!isServed && (
            <strong className="block font-medium">
              {t(
                "Then answer in the terminal or the editor where the agent runs. An answer here would close this browser.",
                "之后请在运行智能体的终端或编辑器中回答。在这里回答会关闭此浏览器。",
              )}
            </strong>
          )}
        </p>
      ))}
      <fieldset disabled={!isInControl} className="min-w-0 shrink-0 border-b bg-side">
        {state && state.tabs.length > 1 && (
          <div role="group" aria-label={t("Tabs", "标签页")} className="flex gap-1 overflow-x-auto px-1.5 pt-1.5">
            {state.tabs.map(({ id, title, url }) => (
              <button
                key={id}
                title={url}
                aria-pressed={id === state.current}
                className="h-7 max-w-44 shrink-0 truncate rounded-lg px-2.5 text-[13px] text-dim aria-pressed:bg-card aria-pressed:text-ink pointer-coarse:h-11"
                onClick={() => send({ type: "select_tab", id })}
              >
                {spelledOut(title || url)}
              </button>
            ))}
          </div>
        )}
        <div className="flex items-center gap-1 p-1.5">
          <IconButton icon={ArrowLeft} label={t("Back", "后退")} onClick={() => send({ type: "back" })} />
          <IconButton icon={RotateCw} label={t("Reload", "刷新")} onClick={() => send({ type: "reload" })} />
          <Address url={current?.url ?? ""} send={send} />
          <IconButton
            icon={Keyboard}
            label={t("Show the keyboard", "显示键盘")}
            className="pointer-fine:hidden"
            onClick={() => keyboard.current?.focus()}
          />
        </div>
      </fieldset>
      {state?.dialog && <PageDialog dialog={state.dialog} isInControl={isInControl} send={send} />}
      <div className="min-h-0 flex-1 overflow-auto bg-side">
        <BrowserScreen {...{ frame, isInControl, send, keyboard, hint }} title={current?.title ?? ""} />
        <p id={hint} hidden={!isInControl} className="px-3 py-2 text-xs text-dim">
          <span className="pointer-coarse:hidden">
            {t("Keys go to the page. Press Esc twice to leave it.", "按键会发送到页面。连按两次 Esc 可离开页面。")}
          </span>
          <span className="pointer-fine:hidden">
            {t("Swipe to scroll, pinch to zoom, and hold to drag.", "滑动可滚动，双指可缩放，长按可拖动。")}
          </span>
        </p>
      </div>
    </div>
  );
}

/** It follows the page, except while the user edits it. */
function Address({ url, send }: { url: string; send: Send }): ReactNode {
  const [edited, setEdited] = useState<string>();
  return (
    <form
      className="min-w-0 flex-1"
      onSubmit={(event) => {
        event.preventDefault();
        const typed = (edited ?? url).trim();
        if (typed) send({ type: "navigate", url: typed });
        setEdited(undefined);
      }}
    >
      <input
        aria-label={t("Address", "网址")}
        inputMode="url"
        autoCapitalize="off"
        spellCheck={false}
        className="field py-1"
        value={edited ?? url}
        onChange={({ target }) => setEdited(target.value)}
        onFocus={({ target }) => target.select()}
        onBlur={() => setEdited(undefined)}
      />
    </form>
  );
}

/** Frames do not show a page's dialog, so it is drawn here, and marked as the page's words. */
function PageDialog({
  dialog: { kind, message },
  isInControl,
  send,
}: {
  dialog: Schema["BrowserDialog"];
  isInControl: boolean;
  send: Send;
}): ReactNode {
  const title = kind === "beforeunload" ? t("Leave this page?", "离开此页面？") : t("The page says:", "页面提示：");
  const answers = (
    <form
      className="flex flex-wrap gap-2"
      onSubmit={(event) => {
        event.preventDefault();
        send({ type: "answer_dialog", accept: true, text: valuesOf(event.currentTarget)("text") });
      }}
    >
      {kind === "prompt" && (
        <input
          name="text"
          autoFocus
          autoComplete="off"
          aria-label={t("Your answer", "你的回答")}
          className="field w-48 py-1"
        />
      )}
      {kind !== "alert" && (
        <Button onClick={() => send({ type: "answer_dialog", accept: false })}>{t("Cancel", "取消")}</Button>
      )}
      <Button type="submit" kind="primary" autoFocus={kind !== "prompt"}>
        {t("OK", "确定")}
      </Button>
    </form>
  );
  return (
    <div className="max-h-60 shrink-0 overflow-auto border-b p-2">
      <Notice tone="warn" action={isInControl && answers}>
        <span className="font-medium">{title}</span> {message}
      </Notice>
    </div>
  );
}
