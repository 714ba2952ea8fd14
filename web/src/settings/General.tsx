import { useState, type ReactNode } from "react";

import { requireUnchanged } from "../api/changes";
import { api } from "../api/client";
import { useGet, useSignIn } from "../api/queries";
import type { Schema } from "../api/types";
import { language, setLanguage, setTheme, t, theme, type Language, type Theme } from "../preferences";
import { setNotificationMode, useNotificationMode, type Mode } from "../shell/notifications";
import { Button, Input, Select, TextArea } from "../ui/controls";
import { Form, FormDialog, useDialog } from "../ui/overlays";
import { Loaded } from "../ui/states";
import { toast } from "../ui/toasts";
import { Section } from "./parts";

const PROFILE = "/api/v1/profile";

function Profile({ newest }: { newest: string }): ReactNode {
  const [opened, setOpened] = useState(newest);
  const save = async (content: string): Promise<void> => {
    requireUnchanged(opened, (await api<Schema["Profile"]>(`GET ${PROFILE}`)).content);
    await api(`PUT ${PROFILE}`, { content });
    setOpened(content);
  };
  return (
    <Form submit={(value) => save(value("content"))} onDone={() => toast(t("Saved.", "已保存。"))}>
      <TextArea
        name="content"
        rows={4}
        label={t("What your agents should always know", "希望智能体始终了解的信息")}
        defaultValue={opened}
      />
    </Form>
  );
}

export function General(): ReactNode {
  const user = useSignIn().data;
  const profile = useGet<Schema["Profile"]>(PROFILE, { gcTime: 0 });
  const notifications = useNotificationMode() ?? "page";
  const [dialog, open] = useDialog();
  const password = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Change the password", "修改密码")}
      onClose={onClose}
      submit={(value) =>
        api("POST /api/v1/auth/change-password", { current_password: value("old"), new_password: value("new") }).then(
          () => toast(t("The password is changed.", "密码已修改。")),
        )
      }
    >
      <Input
        name="old"
        type="password"
        label={t("Current password", "当前密码")}
        autoComplete="current-password"
        required
      />
      <Input
        name="new"
        type="password"
        label={t("New password", "新密码")}
        autoComplete="new-password"
        minLength={8}
        required
        hint={t("Your other sign-ins end.", "其他设备上的登录将失效。")}
      />
    </FormDialog>
  );
  return (
    <>
      <Section title={t("Appearance", "外观")} about={t("These hold in this browser.", "仅对当前浏览器生效。")}>
        <div className="flex gap-4">
          <Select
            label={t("Language", "语言")}
            defaultValue={language}
            options={[
              ["en", "English"],
              ["zh-CN", "简体中文"],
            ]}
            onChange={(event) => setLanguage(event.target.value as Language)}
          />
          <Select
            label={t("Theme", "主题")}
            defaultValue={theme()}
            onChange={(event) => setTheme(event.target.value as Theme)}
            options={[
              ["system", t("As the system", "跟随系统")],
              ["light", t("Light", "浅色")],
              ["dark", t("Dark", "深色")],
            ]}
          />
        </div>
      </Section>
      <Section title={t("Notifications", "通知")}>
        <Select
          label={t("When a run ends or needs you", "运行结束或需要你处理时")}
          hint={t(
            "This holds in this browser, while a tab of Chital is open.",
            "仅对当前浏览器生效，且需要保持 Chital 的标签页打开。",
          )}
          value={notifications}
          onChange={(event) => setNotificationMode(event.target.value as Mode)}
          options={[
            ["browser", t("Tell me in the page and by the browser", "页面提示和浏览器通知")],
            ["page", t("Tell me only in the page", "仅页面提示")],
            ["off", t("Do not tell me", "不通知")],
          ]}
        />
      </Section>
      <Section title={t("About you", "关于你")}>
        <Loaded from={profile}>{({ content }) => <Profile newest={content} />}</Loaded>
      </Section>
      <Section
        title={t("Account", "账号")}
        about={user?.email}
        actions={
          !user?.oauth_provider && (
            <Button onClick={() => open(password)}>{t("Change the password", "修改密码")}</Button>
          )
        }
      />
      {dialog}
    </>
  );
}
