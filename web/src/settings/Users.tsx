import type { ReactNode } from "react";

import { api, url } from "../api/client";
import { useAction, useGet, useSignIn } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Badge, Input, Select, Switch } from "../ui/controls";
import { FormDialog } from "../ui/overlays";
import { Loaded, Notice } from "../ui/states";
import { Add, Edit, Item, List, Remove, Section } from "./parts";

type Account = Schema["Account"];

const change = ({ email }: Account, fields: Schema["UserChange"]): Promise<unknown> =>
  api(`PATCH ${url`/api/v1/users/${email}`}`, fields);

function form(account?: Account): (onClose: () => void) => ReactNode {
  return (onClose) => (
    <FormDialog
      title={account?.email ?? t("Add a user", "添加用户")}
      onClose={onClose}
      submit={(value) => {
        const fields = { role: value("role") as Schema["Role"], password: value("password") || undefined };
        if (!account) return api("POST /api/v1/users", { email: value("email"), ...fields });
        return change(account, { ...fields, role: fields.role === account.role ? undefined : fields.role });
      }}
    >
      {!account && <Input name="email" type="email" label={t("Email address", "邮箱")} required autoComplete="off" />}
      <Select
        name="role"
        label={t("Role", "角色")}
        defaultValue={account?.role}
        options={[
          ["member", t("Member", "成员")],
          ["admin", t("Admin", "管理员")],
        ]}
        hint={t("An admin can run programs on the host.", "管理员可以在主机上运行程序。")}
      />
      <Input
        name="password"
        type="password"
        minLength={8}
        autoComplete="new-password"
        label={account ? t("New password", "新密码") : t("Password", "密码")}
        hint={
          account
            ? t("Leave it empty to keep theirs.", "留空则保持不变。")
            : t("Leave it empty if they sign in through OIDC.", "如果通过 OIDC 登录，可以留空。")
        }
      />
    </FormDialog>
  );
}

export function Users(): ReactNode {
  const accounts = useGet<Account[]>("/api/v1/users");
  const own = useSignIn().data?.email;
  const toggle = useAction((account: Account) => change(account, { disabled: !account.disabled }));
  const item = (account: Account): ReactNode => (
    <Item
      key={account.email}
      title={account.email}
      badges={account.role === "admin" && <Badge tone="info">{t("Admin", "管理员")}</Badge>}
    >
      {account.email === own ? (
        <span className="px-2 text-dim">{t("You", "你")}</span>
      ) : (
        <>
          <Edit name={account.email} dialog={form(account)} />
          {!account.is_first && (
            <Remove name={account.email} remove={() => api(`DELETE ${url`/api/v1/users/${account.email}`}`)}>
              <Notice tone="warn">
                {t(
                  "Their threads, files, memory, skills, agents, schedules and keys are deleted for good. To keep those, disable the account instead.",
                  "该用户的会话、文件、记忆、技能、智能体、定时任务和密钥将被永久删除。如需保留，请改为停用账号。",
                )}
              </Notice>
            </Remove>
          )}
          <Switch label={account.email} isOn={!account.disabled} onChange={() => toggle.mutate(account)} />
        </>
      )}
    </Item>
  );
  return (
    <Section
      title={t("Users", "用户")}
      about={t(
        "Each has their own threads, memory, skills and agents.",
        "每位用户都有各自的会话、记忆、技能和智能体。",
      )}
      actions={<Add label={t("Add a user", "添加用户")} dialog={form()} />}
    >
      <Loaded from={accounts}>{(all) => <List>{all.map(item)}</List>}</Loaded>
    </Section>
  );
}
