import { Brain } from "lucide-react";
import { useState, type ReactNode } from "react";
import { Link } from "wouter";

import { api, query, url } from "../api/client";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { ago } from "../format";
import { t } from "../preferences";
import { Badge, Button, Checkbox, Switch, TextArea } from "../ui/controls";
import { FormDialog, useDialog } from "../ui/overlays";
import { Empty, Loaded } from "../ui/states";
import { Add, Edit, Item, List, Remove, Section } from "./parts";

const AT_ONCE = 100;

/** The user's personal memory if there is no project, else their own in that project, or the facts that it shares. */
type Scope = { project?: string; shared?: boolean };

function Source({ source }: { source: string }): ReactNode {
  // The first admin's data is stored under this name, and not under their address.
  if (source === "member:default") return t("Added by the first admin", "由首位管理员添加");
  if (source.startsWith("member:")) return t(`Added by ${source.slice(7)}`, `由 ${source.slice(7)} 添加`);
  if (source.startsWith("thread:"))
    return (
      <Link href={url`/app/threads/${source.slice(7)}`} className="link">
        {t("From a thread", "来自会话")}
      </Link>
    );
  return source === "manual" ? t("Added by you", "手动添加") : t("Imported", "导入");
}

function form(scope: Scope, fact?: Schema["Fact"]): (onClose: () => void) => ReactNode {
  return (onClose) => (
    <FormDialog
      title={fact ? t("Correct the fact", "更正记忆") : t("Add a fact", "添加记忆")}
      onClose={onClose}
      submit={(value) =>
        api(
          fact
            ? `PATCH ${url`/api/v1/memory/facts/${fact.id}`}${query(scope)}`
            : `POST /api/v1/memory/facts${query(scope)}`,
          {
            content: value("text"),
          },
        )
      }
    >
      <TextArea name="text" label={t("Fact", "内容")} defaultValue={fact?.text} required maxLength={2000} />
    </FormDialog>
  );
}

function wording({ project, shared }: Scope): { title: string; about: string; cleared: string } {
  if (shared)
    return {
      title: t("Shared facts", "共享记忆"),
      about: t(
        "Every member's agent recalls these. They are only ever added on purpose.",
        "所有成员的智能体都会用到这些信息。它们只能由成员主动添加。",
      ),
      cleared: t("The shared facts go, for all members.", "所有成员都将失去这些共享记忆。"),
    };
  if (project)
    return {
      title: t("Your memory in this project", "你在此项目中的记忆"),
      about: t(
        "Learned from what you say here. Other members and your other projects never see it.",
        "从你在此项目中说过的话中记下。其他成员和你的其他项目都看不到。",
      ),
      cleared: t(
        "Your facts in this project go, and its past threads can no longer be searched. The threads themselves stay.",
        "你在此项目中的记忆将被删除，其中过去的会话也不再能被检索，但会话本身会保留。",
      ),
    };
  return {
    title: t("Memory", "记忆"),
    about: t(
      "Lasting facts from what you have said. An agent is given those that matter to its job.",
      "从你说过的话中记下的长期信息。智能体只会看到与当前任务相关的部分。",
    ),
    cleared: t(
      "All your facts go, also those in projects, and past threads can no longer be searched. The threads themselves stay.",
      "你的所有记忆（包括各项目中的）将被删除，过去的会话也不再能被检索，但会话本身会保留。",
    ),
  };
}

/** The user's memory, or with the id of a named project their memory in it and the facts that it shares. */
export function Memory({ project, mayWrite = true }: { project?: string; mayWrite?: boolean }): ReactNode {
  if (!project) return <Facts scope={{}} mayWrite />;
  return (
    <div className="flex flex-col gap-10">
      <Facts scope={{ project }} mayWrite />
      <Facts scope={{ project, shared: true }} mayWrite={mayWrite} />
    </div>
  );
}

function Facts({ scope, mayWrite }: { scope: Scope; mayWrite: boolean }): ReactNode {
  const { title, about, cleared } = wording(scope);
  const facts = useGet<Schema["Fact"][]>(`/api/v1/memory/facts${query(scope)}`);
  const isEnabled = useGet<boolean>("/api/v1/memory/enabled").data;
  const [words, setWords] = useState("");
  const [hasHistory, setHistory] = useState(false);
  const [limit, setLimit] = useState(AT_ONCE);
  const [dialog, open] = useDialog();
  const toggle = useAction((isOn: boolean) => api("PUT /api/v1/memory/enabled", isOn));
  const shown = (facts.data ?? []).filter(
    (fact) => (hasHistory || !fact.superseded_by) && fact.text.toLowerCase().includes(words.trim().toLowerCase()),
  );
  const clear = (onClose: () => void): ReactNode => (
    <FormDialog
      title={t("Forget everything?", "清空全部记忆？")}
      verb={t("Forget", "清空")}
      isDangerous
      onClose={onClose}
      submit={() => api(`DELETE /api/v1/memory${query(scope)}`)}
    >
      <p>{cleared}</p>
    </FormDialog>
  );
  const item = (fact: Schema["Fact"]): ReactNode => (
    <Item
      key={fact.id}
      title={fact.text}
      badges={fact.superseded_by && <Badge>{t("Corrected since", "已被更正")}</Badge>}
      detail={
        <>
          <Source source={fact.source} /> · {[ago(fact.time), fact.category, fact.agent].filter(Boolean).join(" · ")}
        </>
      }
    >
      {mayWrite && !fact.superseded_by && (
        <>
          <Edit name={fact.text} dialog={form(scope, fact)} />
          <Remove
            name={fact.text}
            verb={t("Forget", "忘记")}
            remove={() => api(`DELETE ${url`/api/v1/memory/facts/${fact.id}`}${query(scope)}`)}
          />
        </>
      )}
    </Item>
  );
  return (
    <Section
      title={title}
      about={about}
      actions={
        <>
          {isEnabled !== undefined && !scope.project && (
            <Switch label={t("Use memory", "启用记忆")} showsLabel isOn={isEnabled} onChange={toggle.mutate} />
          )}
          {mayWrite && (
            <Add
              label={scope.shared ? t("Share a fact", "添加共享记忆") : t("Add a fact", "添加记忆")}
              dialog={form(scope)}
            />
          )}
        </>
      }
    >
      <div className="flex flex-wrap items-center gap-3">
        <input
          type="search"
          value={words}
          onChange={(event) => setWords(event.target.value)}
          aria-label={t("Filter the facts", "筛选记忆")}
          placeholder={t("Filter the facts", "筛选记忆")}
          className="field flex-1 basis-48"
        />
        <Checkbox
          label={t("With their history", "显示历史版本")}
          checked={hasHistory}
          onChange={(event) => setHistory(event.target.checked)}
        />
      </div>
      <Loaded from={facts}>
        {() => (
          <List
            empty={
              <Empty
                icon={Brain}
                title={
                  words ? t("No fact has these words", "没有匹配的记忆") : t("Nothing is remembered yet", "还没有记忆")
                }
              />
            }
          >
            {shown.slice(0, limit).map(item)}
          </List>
        )}
      </Loaded>
      <div className="flex gap-2">
        {shown.length > limit && (
          <Button onClick={() => setLimit(limit + AT_ONCE)}>{t("Show more", "显示更多")}</Button>
        )}
        {mayWrite && (
          <Button kind="quiet" className="ml-auto" onClick={() => open(clear)}>
            {t("Forget everything…", "清空全部…")}
          </Button>
        )}
      </div>
      {dialog}
    </Section>
  );
}
