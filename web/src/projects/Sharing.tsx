// Who can use a project.

import type { ReactNode } from "react";

import { api, url } from "../api/client";
import { projectUrl } from "../api/files";
import { useAction, useSignIn } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Add, Item, List, Remove, Section } from "../settings/parts";
import { Badge, Input, Select } from "../ui/controls";
import { FormDialog } from "../ui/overlays";
import { ROLES, type Project } from "./project";

const OPTIONS = (["read", "write"] as const).map((role): [string, string] => [role, ROLES[role]]);

export function Sharing({ project }: { project: Project }): ReactNode {
  const me = useSignIn().data?.email;
  const isOwner = project.role === "owner";
  const address = (email: string): string => projectUrl(project.id) + url`/members/${email}`;
  const share = ({ email, role }: { email: string; role: string }): Promise<unknown> =>
    api(`PUT ${address(email)}`, { role });
  const change = useAction(share);
  const form = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Share the project", "共享项目")}
      verb={t("Share", "共享")}
      onClose={onClose}
      submit={(value) => share({ email: value("email").trim(), role: value("role") })}
    >
      <Input
        name="email"
        type="email"
        required
        label={t("Email address", "邮箱")}
        hint={t("Of someone with an account on this server.", "对方须在这台服务器上有账号。")}
      />
      <Select
        name="role"
        label={t("Role", "权限")}
        options={OPTIONS}
        hint={t(
          "A reader can search the files and start tasks that use them. An editor can also change the files, the instructions and the shared facts.",
          "只读成员可以搜索文件，并在任务中使用。可编辑的成员还能修改文件、指令和共享记忆。",
        )}
      />
    </FormDialog>
  );
  const item = ({ email, role }: { email: string; role: Schema["ProjectRole"] }): ReactNode => (
    <Item key={email} title={email} badges={email === me && <Badge>{t("You", "你")}</Badge>}>
      {isOwner && role !== "owner" ? (
        <>
          <select
            aria-label={t("The role of ", "权限：") + email}
            value={role}
            onChange={({ target }) => change.mutate({ email, role: target.value })}
            className="field mr-1 w-auto py-1.5"
          >
            {OPTIONS.map(([value, name]) => (
              <option key={value} value={value}>
                {name}
              </option>
            ))}
          </select>
          <Remove name={email} remove={() => api(`DELETE ${address(email)}`)}>
            <p className="text-dim">
              {t(
                "They lose the project's files. Their threads stay theirs.",
                "对方将无法再访问项目文件，其会话仍归其所有。",
              )}
            </p>
          </Remove>
        </>
      ) : (
        <span className="pr-1 text-dim">{ROLES[role]}</span>
      )}
    </Item>
  );
  return (
    <Section
      title={t("Sharing", "共享")}
      about={t(
        "Members share the files, the instructions and the shared facts. Each one's threads, schedules and own memory stay private.",
        "成员共用文件、指令和共享记忆。各自的会话、定时任务和个人记忆互不可见。",
      )}
      actions={isOwner && <Add label={t("Add a member", "添加成员")} dialog={form} />}
    >
      <List>{[{ email: project.owner, role: "owner" as const }, ...project.members].map(item)}</List>
    </Section>
  );
}
