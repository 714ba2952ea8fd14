// Buttons, fields and labels.

import { Check, Copy, LoaderCircle, type LucideIcon } from "lucide-react";
import { useId, useState, type ComponentProps, type KeyboardEvent, type ReactNode } from "react";

import { t } from "../preferences";

const BUTTONS = {
  plain: "border bg-card hover:bg-hover",
  primary: "bg-ink text-page hover:opacity-85 focus-visible:outline-offset-2",
  danger: "bg-bad text-page hover:opacity-85 focus-visible:outline-offset-2",
  quiet: "text-dim hover:bg-hover hover:text-ink",
};

export function buttonStyle(kind: keyof typeof BUTTONS = "plain"): string {
  return `inline-flex min-h-8 shrink-0 pointer-coarse:min-h-11 pointer-coarse:min-w-11 items-center justify-center gap-1.5 rounded-lg px-3 font-medium disabled:opacity-50 ${BUTTONS[kind]}`;
}

export function Spinner({ size = 15 }: { size?: number }): ReactNode {
  return <LoaderCircle size={size} className="shrink-0 animate-spin" />;
}

type ButtonProps = ComponentProps<"button"> & { kind?: keyof typeof BUTTONS; icon?: LucideIcon; isBusy?: boolean };

export function Button({
  kind,
  icon: Icon,
  isBusy,
  disabled,
  className = "",
  children,
  ...rest
}: ButtonProps): ReactNode {
  return (
    <button type="button" disabled={disabled || isBusy} className={`${buttonStyle(kind)} ${className}`} {...rest}>
      {isBusy ? <Spinner /> : Icon && <Icon size={15} className="shrink-0" />}
      {children}
    </button>
  );
}

export const ICON_BUTTON =
  "inline-flex size-8 pointer-coarse:size-11 shrink-0 items-center justify-center rounded-lg text-dim hover:bg-hover hover:text-ink disabled:opacity-50 aria-pressed:bg-hover aria-pressed:text-ink";

export function IconButton({
  icon: Icon,
  label,
  className = "",
  ...rest
}: ComponentProps<"button"> & { icon: LucideIcon; label: string }): ReactNode {
  return (
    <button type="button" aria-label={label} title={label} className={`${ICON_BUTTON} ${className}`} {...rest}>
      <Icon size={16} className="pointer-coarse:size-5" />
    </button>
  );
}

export function CopyButton({ text }: { text: string }): ReactNode {
  const [isDone, setDone] = useState(false);
  const copy = (): void =>
    void navigator.clipboard.writeText(text).then(() => {
      setDone(true);
      setTimeout(() => setDone(false), 1500);
    });
  // Browsers keep the clipboard from pages that came over plain HTTP from another machine.
  return isSecureContext && <IconButton icon={isDone ? Check : Copy} label={t("Copy", "复制")} onClick={copy} />;
}

interface Labelled {
  label: string;
  hint?: ReactNode;
}

function Field({
  label,
  hint,
  children,
}: Labelled & { children: (props: { id: string; "aria-describedby"?: string }) => ReactNode }): ReactNode {
  const id = useId();
  return (
    <div className="flex min-w-0 flex-1 flex-col gap-1">
      <label htmlFor={id} className="font-medium">
        {label}
      </label>
      {children({ id, "aria-describedby": hint ? `${id}-hint` : undefined })}
      {hint && (
        <p id={`${id}-hint`} className="text-xs text-dim">
          {hint}
        </p>
      )}
    </div>
  );
}

/** The browser takes spaces for a filled field. */
function refuseBlank({ currentTarget: field }: { currentTarget: HTMLInputElement | HTMLTextAreaElement }): void {
  const isBlank = field.required && field.type !== "password" && /^\s+$/.test(field.value);
  field.setCustomValidity(isBlank ? t("This cannot be blank.", "此项不能为空。") : "");
}

export function Input({ label, hint, ...rest }: Labelled & ComponentProps<"input">): ReactNode {
  return (
    <Field label={label} hint={hint}>
      {(own) => <input className="field" onInput={refuseBlank} {...own} {...rest} />}
    </Field>
  );
}

export function TextArea({
  label,
  hint,
  isCode,
  ...rest
}: Labelled & ComponentProps<"textarea"> & { isCode?: boolean }): ReactNode {
  return (
    <Field label={label} hint={hint}>
      {(own) => (
        <textarea
          rows={3}
          spellCheck={!isCode}
          className={`field ${isCode ? "font-mono" : ""}`}
          onInput={refuseBlank}
          {...own}
          {...rest}
        />
      )}
    </Field>
  );
}

export function Select({
  label,
  hint,
  options,
  ...rest
}: Labelled & ComponentProps<"select"> & { options: [value: string, label: string][] }): ReactNode {
  return (
    <Field label={label} hint={hint}>
      {(own) => (
        <select className="field" {...own} {...rest}>
          {options.map(([value, name]) => (
            <option key={value} value={value}>
              {name}
            </option>
          ))}
        </select>
      )}
    </Field>
  );
}

export function Checkbox({ label, ...rest }: { label: string } & ComponentProps<"input">): ReactNode {
  return (
    <label className="flex items-center gap-2 pointer-coarse:min-h-11">
      <input type="checkbox" className="size-4 shrink-0" {...rest} />
      {label}
    </label>
  );
}

/** `label` says what it switches. It is shown if `showsLabel`; in a row that names its subject, the state is shown. */
export function Switch({
  label,
  showsLabel,
  isOn,
  onChange,
}: {
  label: string;
  showsLabel?: boolean;
  isOn: boolean;
  onChange: (isOn: boolean) => void;
}): ReactNode {
  return (
    <label className="flex min-h-8 shrink-0 cursor-pointer items-center gap-2 px-1 pointer-coarse:min-h-11">
      <span className={showsLabel ? "" : "min-w-14 text-right text-[13px] text-dim"}>
        {showsLabel ? label : isOn ? t("Enabled", "已启用") : t("Disabled", "已停用")}
      </span>
      <button
        type="button"
        role="switch"
        aria-checked={isOn}
        aria-label={label}
        onClick={() => onChange(!isOn)}
        className={`h-6 w-10 shrink-0 rounded-full p-1 transition-colors focus-visible:outline-offset-2 ${isOn ? "bg-accent" : "bg-dim/60"}`}
      >
        <span className={`block size-4 rounded-full bg-card transition-transform ${isOn ? "translate-x-4" : ""}`} />
      </button>
    </label>
  );
}

export type Tone = "dim" | "good" | "bad" | "warn" | "info";

export const TONES: Record<Tone, string> = {
  dim: "text-dim",
  good: "text-good",
  bad: "text-bad",
  warn: "text-warn",
  info: "text-info",
};

export function Badge({ tone = "dim", children }: { tone?: Tone; children: ReactNode }): ReactNode {
  return (
    <span
      className={`inline-flex shrink-0 items-center gap-1 rounded-full bg-current/10 px-2 py-0.5 text-xs font-medium whitespace-nowrap ${TONES[tone]}`}
    >
      {children}
    </span>
  );
}

/** A box that scrolls, which a keyboard has to be able to reach. */
export function Listing({ children, className = "max-h-80" }: { children: ReactNode; className?: string }): ReactNode {
  return (
    <pre tabIndex={0} className={`listing ${className}`}>
      {children}
    </pre>
  );
}

/** An input method is using the key. Safari ends the composition before the key arrives, but marks it with 229. */
export function isComposing(event: KeyboardEvent): boolean {
  return event.nativeEvent.isComposing || event.keyCode === 229;
}
