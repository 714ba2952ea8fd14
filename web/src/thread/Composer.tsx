// Writing a message: its text, files, skill and terms.

import { ArrowUp, File as FileIcon, Folder, ListPlus, Paperclip, Square, X } from "lucide-react";
import {
  useEffect,
  useImperativeHandle,
  useLayoutEffect,
  useRef,
  useState,
  type KeyboardEvent,
  type ReactNode,
  type Ref,
} from "react";
import { flushSync } from "react-dom";

import { api, threadUrl } from "../api/client";
import { useAction, useChoices } from "../api/queries";
import { percent, size } from "../format";
import { recall, remember, t } from "../preferences";
import { projectName, useProjects } from "../shell/projects";
import { Button, IconButton, Spinner, isComposing } from "../ui/controls";
import { RequestProblem } from "../ui/Problem";
import { toast } from "../ui/toasts";
import { useDraftFiles, useDraftName } from "./drafts";
import { MentionedThreads, useMentionSuggestions } from "./MentionMenu";
import { typedMention } from "./mentions";
import { endRetries, sendDraft } from "./sending";
import { useSkillSuggestions, useSuggestions } from "./Suggestions";
import { TermsBar, type Terms } from "./Terms";

const MAX_FILES = 100;
const MAX_KEPT_DRAFT = 100_000;

export interface ComposerHandle {
  isShown: () => boolean;
  /** Puts the text after the draft, and the caret after that. */
  add: (text: string) => void;
}

interface Props {
  ref?: Ref<ComposerHandle>;
  /** Without one, the message starts a thread. */
  thread?: string;
  /** The id of the thread's project, or of the one in which the thread is to start. */
  project?: string;
  /** Lets the user choose the project. */
  onProject?: (project: string) => void;
  terms: Terms;
  /** The `seq` of the lead's question, if it waits for an answer. That has no terms of its own. */
  answers?: number;
  /** A call waits for approval, and a message would leave it unrun. */
  hasWaitingCall?: boolean;
  isRunning?: boolean;
  onSent?: (thread: string) => void;
}

/** Files that are dropped anywhere on the page. Returns whether some are being held over it. */
function useDrop(onDrop: (files: File[]) => void): boolean {
  const [isOver, setOver] = useState(false);
  useEffect(() => {
    const controller = new AbortController();
    const on = (name: "dragover" | "dragleave" | "drop", act: (event: DragEvent) => void): void =>
      addEventListener(name, (event) => event.dataTransfer?.types.includes("Files") && act(event), controller);
    on("dragover", () => setOver(true));
    on("dragleave", (event) => setOver(event.relatedTarget !== null));
    on("drop", (event) => {
      setOver(false);
      onDrop([...event.dataTransfer!.files]);
    });
    return () => controller.abort();
  });
  return isOver;
}

/** With only the default project there is nothing to choose. */
function ProjectChoice({ project, onChange }: { project?: string; onChange: (project: string) => void }): ReactNode {
  const projects = useProjects().data;
  const chosen = projects?.find(({ id, is_default }) => id === project || (is_default && project === "default"));
  if (!projects || (chosen && projects.length < 2)) return null;
  return (
    <label className="flex max-w-full items-center gap-1.5 self-start rounded-lg pl-2 text-dim hover:bg-hover hover:text-ink">
      <Folder size={15} className="shrink-0" />
      <select
        aria-label={t("Project", "项目")}
        value={chosen?.id ?? ""}
        onChange={(event) => onChange(event.target.value)}
        className="min-h-8 min-w-0 cursor-pointer truncate rounded-lg pr-1 pointer-coarse:min-h-11"
      >
        {!chosen && <option value="">{t("Unknown project", "未知项目")}</option>}
        {projects.map((one) => (
          <option key={one.id} value={one.id}>
            {projectName(one)}
          </option>
        ))}
      </select>
    </label>
  );
}

export function Composer(props: Props): ReactNode {
  const { ref, thread, project, onProject, terms, answers, hasWaitingCall, isRunning, onSent } = props;
  const isAnswer = answers !== undefined;
  const draft = useDraftName(thread);
  const [text, setText] = useState(recall(draft) ?? "");
  const [keptFiles, setFiles] = useDraftFiles(draft);
  const files = keptFiles ?? [];
  const [progress, setProgress] = useState(0);
  const box = useRef<HTMLTextAreaElement>(null);
  const picker = useRef<HTMLInputElement>(null);
  const limit = useChoices().data?.max_upload_mb;
  const write = (words: string): void => {
    setText(words);
    if (!words) endRetries(draft);
    remember(draft, words.length < MAX_KEPT_DRAFT ? words : "");
  };
  const [caret, setCaret] = useState(0);
  /** While an input method is composing, the text before the caret as it was when that began. */
  const [beforeComposing, setBeforeComposing] = useState<string>();
  const typed = typedMention(beforeComposing ?? text.slice(0, caret));
  const replace = (start: number, end: number, words: string): void => {
    flushSync(() => {
      write(text.slice(0, start) + words + text.slice(end));
      setCaret(start + words.length);
    });
    box.current!.focus();
    box.current!.setSelectionRange(start + words.length, start + words.length);
  };
  const skills = useSkillSuggestions(text, (name) => replace(0, text.length, `/${name} `));
  const mentions = useMentionSuggestions(typed, { thread, project }, (mention) =>
    replace(text.slice(0, caret).search(/[@＠][^@＠]*$/), caret, `${mention} `),
  );
  const suggestions = useSuggestions(
    text,
    skills.length ? t("Skills", "技能") : t("Files and threads", "文件与会话"),
    skills.length ? skills : mentions,
  );
  useImperativeHandle(ref, () => ({
    isShown: () => box.current!.offsetParent !== null,
    add: (more) => {
      flushSync(() => write(text.trim() ? `${text.trimEnd()}\n\n${more}` : more));
      const field = box.current!;
      field.focus();
      field.setSelectionRange(field.value.length, field.value.length);
      field.scrollTop = field.scrollHeight;
    },
  }));
  useLayoutEffect(() => {
    box.current!.style.height = "auto";
    box.current!.style.height = `${box.current!.scrollHeight || 44}px`;
  }, [text]);
  // A thread may load while its user types elsewhere. On a touch screen, the focus would bring up the keyboard.
  useEffect(() => {
    const isBusyElsewhere = document.activeElement?.closest("input, textarea, select, [role=dialog], [role=menu]");
    if (!isBusyElsewhere && !matchMedia("(pointer: coarse)").matches) box.current?.focus();
  }, []);

  const attach = (more: File[]): void => {
    const large = more.find((file) => limit && file.size > limit * 1e6);
    if (large) toast(t(`${large.name} is larger than ${limit} MB.`, `${large.name} 超过了 ${limit} MB。`), "bad");
    else if (files.length + more.length > MAX_FILES)
      toast(
        t(`A message takes up to ${MAX_FILES} files. Zip them.`, `每条消息最多 ${MAX_FILES} 个文件，请先压缩。`),
        "bad",
      );
    else setFiles([...files, ...more]);
  };
  const isDropping = useDrop(attach);

  // Steering is words alone. Whatever needs a run of its own is queued.
  const canSteer = Boolean(isRunning) && !files.length && !text.startsWith("/") && !terms.hasChecks;
  const submit = useAction(
    async (isQueued: boolean) => {
      setProgress(0);
      const body = {
        text: text.trim() || t("See the attached files.", "请查看附件。"),
        ...(isAnswer ? { answers } : terms.body),
      };
      const isSteering = canSteer && !isQueued;
      const sentTo = await sendDraft({ name: draft, thread, project, body, files, isSteering }, setProgress);
      write("");
      setFiles([]);
      terms.onSent();
      onSent?.(sentTo);
    },
    { showsError: true },
  );
  const stop = useAction(() => api(`POST ${threadUrl(thread!)}/stop`));
  const canSend = Boolean(text.trim() || files.length) && keptFiles !== undefined && !submit.isPending;

  const onKeyDown = (event: KeyboardEvent): void => {
    if (isComposing(event) || suggestions.onKeyDown(event)) return;
    // A phone's keyboard has no Shift to make a new line with.
    if (event.key !== "Enter" || event.shiftKey || matchMedia("(pointer: coarse)").matches) return;
    event.preventDefault();
    if (canSend) submit.mutate(event.altKey);
  };
  const hint = isAnswer
    ? t("Your answer", "你的回答")
    : isRunning
      ? t("Steer the agent while it works", "运行中也可以补充指示")
      : hasWaitingCall
        ? t("Or send a message, and the waiting call does not run", "也可以直接发消息，等待中的调用将不会执行")
        : !thread
          ? t(
              "Describe the job. Type / for skills, @ for files and threads",
              "描述任务，输入 / 选择技能，@ 引用文件或会话",
            )
          : t("Reply. Type / for skills, @ to mention", "回复，输入 / 选择技能，@ 引用文件或会话");
  const verb = canSteer ? t("Steer", "发送指示") : isRunning ? t("Queue", "排队") : t("Send", "发送");
  return (
    <div className="relative flex flex-col gap-2">
      {submit.error && <RequestProblem error={submit.error} />}
      {suggestions.menu}
      <div
        className={`rounded-2xl border bg-card shadow-sm has-[textarea:focus]:border-dim ${isDropping ? "border-dashed border-accent!" : ""}`}
      >
        {files.length > 0 && (
          <ul className="flex max-h-28 flex-wrap gap-1.5 overflow-y-auto px-3 pt-3">
            {files.map((file, index) => (
              <li key={index} className="flex max-w-full items-center gap-1.5 rounded-lg bg-side pl-2.5 text-xs">
                <FileIcon size={13} className="shrink-0 text-dim" />
                <span className="truncate">{file.name}</span>
                <span className="shrink-0 text-dim">{size(file.size)}</span>
                <IconButton
                  icon={X}
                  label={t("Remove ", "移除 ") + file.name}
                  disabled={submit.isPending}
                  onClick={() => setFiles(files.toSpliced(index, 1))}
                />
              </li>
            ))}
          </ul>
        )}
        <MentionedThreads text={text} />
        <textarea
          ref={box}
          rows={thread ? 1 : 3}
          value={text}
          readOnly={submit.isPending}
          aria-label={t("Message", "消息")}
          placeholder={isDropping ? t("Drop to attach", "松开即可添加") : hint}
          {...suggestions.fieldProps}
          onChange={({ target }) => {
            write(target.value);
            setCaret(target.selectionStart);
          }}
          onSelect={({ currentTarget }) => setCaret(currentTarget.selectionStart)}
          onCompositionStart={() => setBeforeComposing(text.slice(0, caret))}
          onCompositionEnd={() => setBeforeComposing(undefined)}
          onKeyDown={onKeyDown}
          onPaste={(event) => {
            // Cells and paragraphs from an office program come with a picture of themselves.
            const { files: pasted, types } = event.clipboardData;
            if (!pasted.length || (types.includes("text/plain") && types.includes("text/html"))) return;
            event.preventDefault();
            attach([...pasted]);
          }}
          className="block max-h-[40dvh] w-full resize-none bg-transparent px-4 pt-3 pb-2 text-base outline-none sm:text-[15px]"
        />
        <div className="flex items-center gap-1 px-2 pb-2">
          <input
            ref={picker}
            type="file"
            multiple
            hidden
            onChange={({ target }) => {
              attach([...(target.files ?? [])]);
              target.value = "";
            }}
          />
          <IconButton icon={Paperclip} label={t("Attach files", "添加文件")} onClick={() => picker.current?.click()} />
          <div className="flex min-w-0 flex-1 items-center">{!isAnswer && <TermsBar terms={terms} />}</div>
          {submit.isPending && files.length > 0 && (
            <span role="status" className="text-xs text-dim tabular-nums">
              {percent(progress, 1)}
            </span>
          )}
          {canSteer && canSend && (
            <IconButton
              icon={ListPlus}
              label={t("Queue it for after this run (Alt+Enter)", "排队到本次运行之后（Alt+Enter）")}
              onClick={() => submit.mutate(true)}
            />
          )}
          {isRunning && (
            <Button
              aria-label={t("Stop", "停止")}
              title={t("Stop", "停止")}
              isBusy={stop.isPending}
              onClick={() => stop.mutate()}
              className="w-8 px-0!"
            >
              {!stop.isPending && <Square size={12} fill="currentColor" />}
            </Button>
          )}
          <Button
            kind="primary"
            aria-label={verb}
            title={verb}
            disabled={!canSend}
            onClick={() => submit.mutate(false)}
            className="w-8 px-0!"
          >
            {submit.isPending ? <Spinner /> : <ArrowUp size={17} />}
          </Button>
        </div>
      </div>
      {onProject && <ProjectChoice project={project} onChange={onProject} />}
    </div>
  );
}
