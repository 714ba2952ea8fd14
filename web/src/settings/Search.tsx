// The providers of `web.search`, their keys, and a test search at each.

import { useMutation, type UseMutationResult } from "@tanstack/react-query";
import { ArrowUp, Globe, PlugZap } from "lucide-react";
import { useState, type ReactNode } from "react";

import { changeNewest, requireUnchanged } from "../api/changes";
import { api, capitalised } from "../api/client";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Button, IconButton, Input, Select } from "../ui/controls";
import { Dialog, Form, valuesOf, type Values } from "../ui/overlays";
import { RequestProblem } from "../ui/Problem";
import { Empty, Loaded, Notice } from "../ui/states";
import { Add, Edit, Item, List, Remove, Section } from "./parts";

const SEARCH = "/api/v1/settings/search?effective=true";

interface Entry {
  provider: string;
  base_url?: string;
  api_key?: string;
}

/** Null stands for the server's own choice, and an empty list turns search off. */
type Entries = Entry[] | null;

const PROVIDERS: Record<string, { name: string; needs?: "key" | "address" }> = {
  tavily: { name: "Tavily", needs: "key" },
  brave: { name: "Brave", needs: "key" },
  serper: { name: "Serper", needs: "key" },
  exa: { name: "Exa", needs: "key" },
  infoquest: { name: "InfoQuest", needs: "key" },
  searxng: { name: "SearXNG", needs: "address" },
  duckduckgo: { name: "DuckDuckGo" },
  bing: { name: t("Bing", "必应") },
  so360: { name: t("360 Search", "360 搜索") },
};

const nameOf = ({ provider }: Entry): string => PROVIDERS[provider]?.name ?? provider;

/** Changes the newest list, if `opened` is still at `index`. Removing the last provider does not turn search off. */
function changeAt(index: number, opened: Entry, change: (newest: Entry[]) => Entry[]): Promise<void> {
  return changeNewest<Entries>(SEARCH, (newest) => {
    requireUnchanged(opened, newest?.[index]);
    const changed = change(newest ?? []);
    return changed.length ? changed : null;
  });
}

type Trial = UseMutationResult<Schema["Finding"][], Error, Entries>;

function useTrial(): Trial {
  return useMutation({ mutationFn: (entries) => api<Schema["Finding"][]>("POST /api/v1/trials/search", entries) });
}

function TrialResults({ trial }: { trial: Trial }): ReactNode {
  if (trial.error) return <RequestProblem error={trial.error} isMendedHere />;
  return trial.data?.map(({ check, status, detail }, index) =>
    status === "ok" ? (
      <Notice key={index} tone="good">
        {t(`${check} works.`, `${check} 可以使用。`)}
      </Notice>
    ) : (
      <Notice key={index} tone="bad">
        <p>
          {detail.startsWith("HTTP 401")
            ? t(`${check} refused the API key.`, `${check} 拒绝了这个 API 密钥。`)
            : t(`${check} gave no results.`, `${check} 未能返回结果。`)}
        </p>
        <p className="text-xs text-dim">{capitalised(detail)}</p>
      </Notice>
    ),
  );
}

function ProviderForm({ entry, save }: { entry?: Entry; save: (edited: Entry) => Promise<void> }): ReactNode {
  const [provider, setProvider] = useState(entry?.provider ?? "tavily");
  const trial = useTrial();
  const [needs, old] = [PROVIDERS[provider]?.needs, provider === entry?.provider ? entry : undefined];
  const read = (value: Values): Entry => ({
    provider,
    base_url: value("base_url").trim() || undefined,
    api_key: value("api_key").trim() || old?.api_key,
  });
  const test = (
    <Button
      icon={PlugZap}
      isBusy={trial.isPending}
      onClick={({ currentTarget: { form } }) => form?.reportValidity() && trial.mutate([read(valuesOf(form))])}
    >
      {t("Test the connection", "测试连接")}
    </Button>
  );
  return (
    <Form submit={(value) => save(read(value))} beside={test}>
      <Select
        label={t("Provider", "服务商")}
        value={provider}
        options={Object.entries(PROVIDERS).map(([id, { name }]) => [id, name])}
        onChange={(event) => {
          setProvider(event.target.value);
          trial.reset();
        }}
      />
      <div key={provider} className="flex flex-col gap-4" onChange={trial.reset}>
        {needs === "key" && (
          <Input
            name="api_key"
            type="password"
            label={t("API key", "API 密钥")}
            autoComplete="new-password"
            required={!old && provider !== "tavily"}
            placeholder={
              old?.api_key
                ? t("Unchanged", "保持不变")
                : provider === "tavily"
                  ? t("Without one, a low limit applies", "不填也可使用，但额度较低")
                  : undefined
            }
          />
        )}
        <Input
          name="base_url"
          label={t("Address", "接口地址")}
          defaultValue={old?.base_url}
          required={needs === "address"}
          spellCheck={false}
          placeholder={needs === "address" ? "http://localhost:8080" : t("The provider's own", "使用服务商默认地址")}
        />
      </div>
      <TrialResults trial={trial} />
    </Form>
  );
}

function dialog(save: (edited: Entry) => Promise<void>, entry?: Entry): (onClose: () => void) => ReactNode {
  return (onClose) => (
    <Dialog
      title={entry ? t("Edit the provider", "编辑搜索服务") : t("Add a provider", "添加搜索服务")}
      onClose={onClose}
    >
      <ProviderForm entry={entry} save={(edited) => save(edited).then(onClose)} />
    </Dialog>
  );
}

function Provider({ entry, index }: { entry: Entry; index: number }): ReactNode {
  const name = nameOf(entry);
  const moveUp = useAction(() =>
    changeAt(index, entry, (newest) => newest.toSpliced(index, 1).toSpliced(index - 1, 0, entry)),
  );
  const detail = [entry.api_key && t("With a key", "已设置密钥"), entry.base_url].filter(Boolean).join(" · ");
  return (
    <Item title={name} detail={detail}>
      {index > 0 && (
        <IconButton
          icon={ArrowUp}
          label={t(`Move ${name} up`, `上移 ${name}`)}
          onClick={() => moveUp.mutate(undefined)}
        />
      )}
      <Edit
        name={name}
        dialog={dialog((edited) => changeAt(index, entry, (newest) => newest.with(index, edited)), entry)}
      />
      <Remove name={name} remove={() => changeAt(index, entry, (newest) => newest.toSpliced(index, 1))} />
    </Item>
  );
}

function NoProviders({ isOff }: { isOff: boolean }): ReactNode {
  return isOff ? (
    <Empty icon={Globe} title={t("Search is off", "搜索已关闭")}>
      {t("Add a provider to turn it on.", "添加搜索服务即可开启。")}
    </Empty>
  ) : (
    <Empty icon={Globe} title={t("No provider is saved", "尚未保存搜索服务")}>
      {t(
        "Agents use any search key in the server's environment, and then free engines, which may limit or block them. A provider with a key is more reliable.",
        "智能体会先使用服务器环境中的搜索密钥，再使用免费的搜索引擎。免费引擎可能限流或拦截，使用带密钥的服务更可靠。",
      )}
    </Empty>
  );
}

export function Search(): ReactNode {
  const setting = useGet<Entries>(SEARCH);
  const entries = setting.data ?? null;
  const trial = useTrial();
  const add = (added: Entry): Promise<void> => changeNewest<Entries>(SEARCH, (newest) => [...(newest ?? []), added]);
  return (
    <Section
      title={t("Web search", "网页搜索")}
      about={t(
        "Only the providers listed here are asked, in this order, until one answers. They serve all users.",
        "只使用这里列出的搜索服务，按顺序尝试，直到有一个返回结果。供所有用户使用。",
      )}
      actions={
        setting.isSuccess && (
          <>
            {entries?.length !== 0 && (
              <Button icon={PlugZap} isBusy={trial.isPending} onClick={() => trial.mutate(entries)}>
                {t("Test search", "测试搜索")}
              </Button>
            )}
            <Add label={t("Add a provider", "添加搜索服务")} dialog={dialog(add)} />
          </>
        )
      }
    >
      <Loaded from={setting}>
        {() => (
          <List empty={<NoProviders isOff={entries !== null} />}>
            {(entries ?? []).map((entry, index) => (
              <Provider key={index} entry={entry} index={index} />
            ))}
          </List>
        )}
      </Loaded>
      {trial.variables === entries && <TrialResults trial={trial} />}
    </Section>
  );
}
