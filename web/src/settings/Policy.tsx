import { FolderSymlink } from "lucide-react";
import { useState, type ReactNode } from "react";

import { changeNewest } from "../api/changes";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { count, lines } from "../format";
import { t } from "../preferences";
import { Badge, Input, Select, TextArea } from "../ui/controls";
import { Form, FormDialog, type Values } from "../ui/overlays";
import { Empty, Loaded } from "../ui/states";
import { toast } from "../ui/toasts";
import { Add, Item, List, Remove, Section } from "./parts";

type Lists = Partial<Record<string, string[]>>;
export type Permissions = { default?: string; filesystem?: Record<string, Lists> } & Record<string, unknown>;

const VERDICTS = Object.entries({ deny: t("Deny", "拒绝"), ask: t("Ask", "需批准"), allow: t("Allow", "允许") });
const ON_FILES = ["read", "write", "delete"];
const SECTIONS = [
  ["execution", t("Commands", "命令"), "git push *"],
  ["network", t("Network", "网络"), "*.example.com"],
  ["tools", t("Tools", "工具"), "mail_*"],
  ["read", t("Reading files", "读取文件"), "private/**"],
  ["write", t("Writing files", "写入文件"), "reference/**"],
  ["delete", t("Deleting files", "删除文件"), "/mnt/user-data/outputs/**"],
  ["packages", t("Packages", "软件包"), "pandas"],
  ["interpreters", t("Interpreters", "解释器"), "node"],
  ["secrets", t("Secrets", "机密"), "GH_TOKEN"],
] as const;

const PERMISSIONS = "/api/v1/settings/permissions?effective=true";
const MOUNTS = "/api/v1/settings/mounts?effective=true";

function listsOf(permissions: Permissions, name: string): Lists {
  return ((ON_FILES.includes(name) ? permissions.filesystem?.[name] : permissions[name]) ?? {}) as Lists;
}

/** Adds to the newest rules those that the user has added to `opened`, and removes those that they have removed. */
function withChanges(newest: Permissions, opened: Permissions, value: Values): Permissions {
  const changed = { ...newest, filesystem: { ...newest.filesystem } };
  if (value("default") !== (opened.default ?? "standard")) changed.default = value("default");
  for (const [name] of SECTIONS) {
    const lists = { ...listsOf(newest, name) };
    for (const [verdict] of VERDICTS) {
      const before = listsOf(opened, name)[verdict] ?? [];
      const after = lines(value(`${name} ${verdict}`));
      const kept = (lists[verdict] ?? []).filter((rule) => after.includes(rule) || !before.includes(rule));
      lists[verdict] = [...new Set([...kept, ...after.filter((rule) => !before.includes(rule))])];
    }
    Object.assign(ON_FILES.includes(name) ? changed.filesystem : changed, { [name]: lists });
  }
  return changed;
}

/** Saves `change` of the newest value. */
type Save<T> = (change: (newest: T) => T) => Promise<unknown>;

interface RulesProps {
  newest: Permissions;
  onSave: Save<Permissions>;
  /** What becomes of all that no rule matches, unless it is denied. */
  standard?: string;
  /** Only the rules that can open nothing may be edited. */
  onlyRestricts?: boolean;
}

export function Rules({
  newest,
  onSave,
  standard = t("Is allowed, but asks if it is risky", "允许，有风险时需批准"),
  onlyRestricts,
}: RulesProps): ReactNode {
  // What the fields were filled from. They are filled anew after each save.
  const [opened, setOpened] = useState({ permissions: newest, saves: 0 });
  const { permissions, saves } = opened;
  const save = async (value: Values): Promise<void> => {
    let saved = permissions;
    await onSave((now) => (saved = withChanges(now, permissions, value)));
    setOpened({ permissions: saved, saves: saves + 1 });
  };
  return (
    <Form
      submit={save}
      onDone={() => toast(t("Saved. It holds for runs that start from now on.", "已保存，对之后开始的运行生效。"))}
    >
      <Select
        key={saves}
        name="default"
        label={t("What no rule matches", "未匹配任何规则时")}
        defaultValue={permissions.default}
        options={[
          ["standard", standard],
          ["deny", t("Is denied", "一律拒绝")],
        ]}
      />
      <div className="card divide-y">
        {SECTIONS.map(([name, title, example]) => {
          const lists = listsOf(permissions, name);
          const rules = Object.values(lists).flat().length;
          const isLocked = (verdict: string): boolean =>
            Boolean(onlyRestricts) && verdict !== "deny" && !(name === "tools" && verdict === "ask");
          const verdicts = VERDICTS.filter(([verdict]) => !isLocked(verdict) || lists[verdict]?.length);
          return (
            <details key={name}>
              <summary className="px-4 py-3 font-medium">
                {title} {rules > 0 && <Badge tone="info">{count(rules, "rule", "条规则")}</Badge>}
              </summary>
              <div className="grid gap-3 px-4 pb-4 sm:grid-cols-3">
                {verdicts.map(([verdict, label]) => (
                  <TextArea
                    key={`${verdict} ${saves}`}
                    name={`${name} ${verdict}`}
                    isCode
                    readOnly={isLocked(verdict)}
                    label={label}
                    aria-label={`${title}: ${label}`}
                    defaultValue={lists[verdict]?.join("\n")}
                  />
                ))}
                <p className="text-xs text-dim sm:col-span-3">
                  {t("One a line, such as ", "每行一条，例如 ")}
                  <code>{example}</code>
                </p>
              </div>
            </details>
          );
        })}
      </div>
    </Form>
  );
}

/** Each rule in words, for someone who may not change them. */
export function describeRules(permissions: Permissions): string[] {
  const rules = SECTIONS.flatMap(([name, title]) =>
    VERDICTS.flatMap(([verdict, label]) =>
      (listsOf(permissions, name)[verdict] ?? []).map((rule) => `${title} · ${label} · ${rule}`),
    ),
  );
  return permissions.default === "deny"
    ? [...rules, t("What no rule matches is denied", "未匹配任何规则时一律拒绝")]
    : rules;
}

export const MODES: Record<Schema["MountMode"], string> = {
  ro: t("Read only", "只读"),
  rw: t("Read and write", "读写"),
  copy: t("A copy to review", "副本，可审阅后应用"),
  memory: t("Scratch, in memory", "内存中的临时目录"),
  shared: t("Shared by a user's threads", "同一用户的会话共享"),
};

interface MountsProps {
  about: string;
  mounts: Schema["MountSpec"][];
  onSave: Save<Schema["MountSpec"][]>;
  mayAdd?: boolean;
}

export function Mounts({ about, mounts, onSave, mayAdd = true }: MountsProps): ReactNode {
  const add = (mount: Schema["MountSpec"]): Promise<unknown> =>
    onSave((newest) => {
      if (newest.some(({ path }) => path === mount.path))
        throw new Error(t(`Something is already mounted at ${mount.path}.`, `${mount.path} 已有挂载。`));
      return [...newest, mount];
    });
  const remove = (path: string): Promise<unknown> => onSave((newest) => newest.filter((mount) => mount.path !== path));
  const form = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Mount a folder", "挂载文件夹")}
      onClose={onClose}
      submit={(value) =>
        add({
          path: value("path").trim(),
          host: value("host") || undefined,
          mode: value("mode") as Schema["MountMode"],
        })
      }
    >
      <Input name="path" label={t("Where agents see it", "智能体看到的路径")} placeholder="/mnt/data" required />
      <Select name="mode" label={t("Mode", "方式")} options={Object.entries(MODES)} />
      <Input
        name="host"
        label={t("The folder on the server", "服务器上的文件夹")}
        placeholder="/srv/data"
        hint={t("A scratch or shared folder has none.", "临时目录和共享目录无需填写。")}
      />
    </FormDialog>
  );
  const item = ({ path, host, mode = "ro" }: Schema["MountSpec"]): ReactNode => (
    <Item key={path} title={path} detail={host} badges={<Badge>{MODES[mode]}</Badge>}>
      <Remove name={path} remove={() => remove(path)} />
    </Item>
  );
  return (
    <Section
      title={t("Mounts", "挂载")}
      about={about}
      actions={mayAdd && <Add label={t("Mount a folder", "挂载文件夹")} dialog={form} />}
    >
      <List empty={<Empty icon={FolderSymlink} title={t("No mounts", "暂无挂载")} />}>{mounts.map(item)}</List>
    </Section>
  );
}

export function Policy(): ReactNode {
  return (
    <>
      <Section
        title={t("Policy", "权限策略")}
        about={t(
          "It decides on every call, path and connection: deny first, then ask, then allow.",
          "对每次调用、每个路径和连接生效。优先级：拒绝、需批准、允许。",
        )}
      >
        <Loaded from={useGet<Permissions | null>(PERMISSIONS, { gcTime: 0 })}>
          {(permissions) => (
            <Rules
              newest={permissions ?? {}}
              onSave={(change) => changeNewest<Permissions | null>(PERMISSIONS, (now) => change(now ?? {}))}
            />
          )}
        </Loaded>
      </Section>
      <Loaded from={useGet<Schema["MountSpec"][]>(MOUNTS)}>
        {(mounts) => (
          <Mounts
            about={t("Further folders that every user's agents see.", "所有用户的智能体都能看到的额外文件夹。")}
            mounts={mounts}
            onSave={(change) => changeNewest(MOUNTS, change)}
          />
        )}
      </Loaded>
    </>
  );
}
