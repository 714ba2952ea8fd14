// What a project's threads start with, and what they may do. Only its owner changes this.

import { useState, type ReactNode } from "react";

import { changedFields } from "../api/changes";
import { api } from "../api/client";
import { projectUrl } from "../api/files";
import { useAction, useChoices, useIsAdmin, useSkills } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Item, List, Section } from "../settings/parts";
import { MODES, Mounts, Rules, describeRules, type Permissions } from "../settings/Policy";
import { Button, Checkbox, Input, Select } from "../ui/controls";
import { EFFORTS, ModelAndEffort } from "../ui/ModelAndEffort";
import { Form, type Values } from "../ui/overlays";
import { Loaded } from "../ui/states";
import { toast } from "../ui/toasts";
import type { Project } from "./project";
import { SignIns } from "./SignIns";

type Chosen = Schema["ProjectSettings"];
type Save = (change: (newest: Chosen) => Chosen) => Promise<unknown>;

const FOLLOWED = t("Followed folder", "同步文件夹");

export function Settings({ project }: { project: Project }): ReactNode {
  const isAdmin = useIsAdmin();
  const { settings } = project;
  const address = projectUrl(project.id);
  // The server takes all settings at once, so each form changes only its own part of the newest ones.
  const save: Save = async (change) => {
    const newest = (await api<Project>(`GET ${address}`)).settings;
    return api(`PATCH ${address}`, { settings: { ...newest, ...change(newest) } });
  };
  if (project.role !== "owner") {
    return (
      <div className="flex flex-col gap-10">
        <Summary project={project} />
        <SignIns project={project.id} />
      </div>
    );
  }
  return (
    <div className="flex flex-col gap-10">
      <Section
        title={t("New threads", "新会话")}
        about={t("They start with these, unless you choose otherwise for one.", "除非另行选择，新会话将使用这些设置。")}
      >
        <Defaults newest={settings} save={save} />
      </Section>
      <Section
        title={t("Rules", "规则")}
        about={
          t(
            "They are added to the server's policy, and open nothing that it denies.",
            "这些规则叠加在服务器的权限策略之上，不能放开其禁止的内容。",
          ) + (isAdmin ? "" : t(" Only an admin can add one that allows something.", "只有管理员可以添加允许类规则。"))
        }
      >
        <Rules
          newest={(settings.permissions ?? {}) as Permissions}
          standard={t("Follows the server's policy", "遵循服务器的权限策略")}
          onlyRestricts={!isAdmin}
          onSave={(change) => save((newest) => ({ permissions: change((newest.permissions ?? {}) as Permissions) }))}
        />
      </Section>
      {(isAdmin || settings.follow) && <Following folder={settings.follow ?? ""} {...{ isAdmin, save }} />}
      {(isAdmin || Boolean(settings.mounts?.length)) && (
        <Mounts
          about={t(
            "Further folders that agents see in this project, for all its members.",
            "此项目中所有成员的智能体都能看到的额外文件夹。",
          )}
          mounts={settings.mounts ?? []}
          mayAdd={isAdmin}
          onSave={(change) => save((newest) => ({ mounts: change(newest.mounts ?? []) }))}
        />
      )}
      <SignIns project={project.id} />
    </div>
  );
}

function Defaults({ newest, save }: { newest: Chosen; save: Save }): ReactNode {
  const [choices, skills] = [useChoices(), useSkills().data?.skills ?? []];
  const pick = ({ model, effort, agent, skills }: Chosen): Chosen => ({ model, effort, agent, skills });
  // What the fields were filled from.
  const [opened, setOpened] = useState(() => pick(newest));
  const [offered, setOffered] = useState(opened.skills ?? undefined);
  const submit = async (value: Values): Promise<void> => {
    const [model, effort, agent] = ["model", "effort", "agent"].map((name) => value(name) || undefined);
    const edited = { model, effort: effort as Chosen["effort"], agent, skills: offered };
    await save(() => changedFields(opened, edited));
    setOpened(edited);
  };
  const names = [
    ...new Set([...skills.filter((skill) => skill.enabled).map(({ name }) => name), ...(opened.skills ?? [])]),
  ];
  const form = ({ agents, models }: Schema["Choices"]): ReactNode => (
    <Form submit={submit} onDone={() => toast(t("Saved.", "已保存。"))}>
      <ModelAndEffort
        model={opened.model}
        effort={opened.effort}
        unset={t("Default", "默认")}
        fallback={models[0]?.name}
      />
      <Select
        name="agent"
        label={t("Agent", "智能体")}
        defaultValue={opened.agent ?? ""}
        options={[["", t("Default", "默认")], ...agents.map(({ name }): [string, string] => [name, name])]}
      />
      <Checkbox
        label={t("Offer the agent only some skills", "只向智能体提供部分技能")}
        checked={Boolean(offered)}
        onChange={({ target }) => setOffered(target.checked ? names : undefined)}
      />
      {offered && (
        <fieldset
          aria-label={t("Skills", "技能")}
          className="card grid gap-2 p-4 wrap-anywhere @md:grid-cols-2 @2xl:grid-cols-3"
        >
          {names.map((name) => (
            <Checkbox
              key={name}
              label={name}
              checked={offered.includes(name)}
              onChange={({ target }) =>
                setOffered(target.checked ? [...offered, name] : offered.filter((it) => it !== name))
              }
            />
          ))}
        </fieldset>
      )}
    </Form>
  );
  return <Loaded from={choices}>{form}</Loaded>;
}

function Following({ folder, isAdmin, save }: { folder: string; isAdmin: boolean; save: Save }): ReactNode {
  const stop = useAction(() => save(() => ({ follow: undefined })));
  const stopButton = folder && (
    <Button isBusy={stop.isPending} onClick={() => stop.mutate()}>
      {t("Stop following", "停止同步")}
    </Button>
  );
  return (
    <Section
      title={FOLLOWED}
      about={t(
        "The project takes over the files of a folder on the server as they change. Nothing is written back to it.",
        "项目会自动收录服务器上某个文件夹中的文件及其改动，但不会写回该文件夹。",
      )}
    >
      {isAdmin ? (
        <Form
          verb={folder ? undefined : t("Follow", "同步")}
          beside={stopButton}
          submit={(value) => save(() => ({ follow: value("folder").trim() }))}
        >
          <Input
            key={folder}
            name="folder"
            required
            label={t("The folder to follow", "要同步的文件夹")}
            placeholder="/srv/contracts"
            defaultValue={folder}
          />
        </Form>
      ) : (
        <List>
          {[
            <Item key="" title={folder}>
              {stopButton}
            </Item>,
          ]}
        </List>
      )}
    </Section>
  );
}

function Summary({ project: { owner, settings } }: { project: Project }): ReactNode {
  const { model, effort, agent, skills, permissions, mounts = [], follow } = settings;
  const [usual, none] = [t("Default", "默认"), t("None", "无")];
  const facts = [
    [t("Model", "模型"), model ?? usual],
    [t("Reasoning", "推理强度"), effort ? EFFORTS[effort] : usual],
    [t("Agent", "智能体"), agent ?? usual],
    [t("Skills", "技能"), skills ? skills.join(", ") || none : t("All", "全部")],
    [t("Rules", "规则"), describeRules((permissions ?? {}) as Permissions).join("\n") || none],
    [t("Mounts", "挂载"), mounts.map(({ path, mode = "ro" }) => `${path} · ${MODES[mode]}`).join("\n") || none],
    [FOLLOWED, follow ?? none],
  ];
  return (
    <Section
      title={t("Settings", "设置")}
      about={t(`Only the owner, ${owner}, can change these.`, `只有所有者 ${owner} 可以修改。`)}
    >
      <dl className="card divide-y">
        {facts.map(([name, value]) => (
          <div key={name} className="flex gap-4 px-4 py-3">
            <dt className="w-28 shrink-0 text-dim">{name}</dt>
            <dd className="min-w-0 wrap-anywhere whitespace-pre-wrap">{value}</dd>
          </div>
        ))}
      </dl>
    </Section>
  );
}
