// What the pages of the settings are made of.

import { Pencil, Plus, Trash2 } from "lucide-react";
import type { ReactNode } from "react";

import { t } from "../preferences";
import { Button, IconButton } from "../ui/controls";
import { FormDialog, useDialog, type Values } from "../ui/overlays";

export function Section({
  title,
  about,
  actions,
  children,
}: {
  title: string;
  about?: string;
  actions?: ReactNode;
  children?: ReactNode;
}): ReactNode {
  return (
    <section className="flex flex-col gap-4">
      <div className="flex flex-wrap items-start gap-2">
        <div className="flex-1 basis-64">
          <h2 className="text-lg font-semibold">{title}</h2>
          {about && <p className="text-dim">{about}</p>}
        </div>
        {actions && <div className="flex flex-wrap items-center gap-2">{actions}</div>}
      </div>
      {children}
    </section>
  );
}

export function List({ empty, children }: { empty?: ReactNode; children: ReactNode[] }): ReactNode {
  return children.length ? <ul className="card divide-y">{children}</ul> : <div className="card">{empty}</div>;
}

export function Item({
  title,
  badges,
  detail,
  children,
}: {
  title: string;
  badges?: ReactNode;
  detail?: ReactNode;
  children?: ReactNode;
}): ReactNode {
  return (
    <li className="flex flex-wrap items-center justify-end gap-x-3 gap-y-1 py-3 pr-3 pl-4">
      <div className="min-w-0 flex-1 basis-48 wrap-anywhere">
        <div className="flex flex-wrap items-center gap-x-2 font-medium">
          {title}
          {badges}
        </div>
        {detail && <div className="mt-0.5 text-[13px] text-dim">{detail}</div>}
      </div>
      <div className="flex items-center">{children}</div>
    </li>
  );
}

type Opens = { dialog: (onClose: () => void) => ReactNode };

export function Add({ label, dialog }: Opens & { label: string }): ReactNode {
  const [shown, open] = useDialog();
  return (
    <>
      <Button kind="primary" icon={Plus} onClick={() => open(dialog)}>
        {label}
      </Button>
      {shown}
    </>
  );
}

export function Edit({ name, dialog }: Opens & { name: string }): ReactNode {
  const [shown, open] = useDialog();
  return (
    <>
      <IconButton icon={Pencil} label={t("Edit ", "编辑 ") + name} onClick={() => open(dialog)} />
      {shown}
    </>
  );
}

export function Remove({
  name,
  verb = t("Remove", "移除"),
  remove,
  children,
}: {
  name: string;
  verb?: string;
  remove: (values: Values) => Promise<unknown>;
  /** What the user should know or choose first. */
  children?: ReactNode;
}): ReactNode {
  const [shown, open] = useDialog();
  const dialog = (onClose: () => void): ReactNode => (
    <FormDialog title={verb + t("?", "？")} verb={verb} isDangerous onClose={onClose} submit={remove}>
      <p className="wrap-anywhere">{name}</p>
      {children}
    </FormDialog>
  );
  return (
    <>
      <IconButton icon={Trash2} label={`${verb} ${name}`} onClick={() => open(dialog)} />
      {shown}
    </>
  );
}

export function FileButton({
  label,
  accept,
  isBusy,
  onPick,
}: {
  label: string;
  accept: string;
  isBusy: boolean;
  onPick: (file: File) => void;
}): ReactNode {
  return (
    <span>
      <input
        type="file"
        hidden
        accept={accept}
        onChange={({ target }) => {
          if (target.files?.[0]) onPick(target.files[0]);
          target.value = "";
        }}
      />
      <Button
        isBusy={isBusy}
        onClick={({ currentTarget }) => currentTarget.parentElement?.querySelector("input")?.click()}
      >
        {label}
      </Button>
    </span>
  );
}
