import { useQuery } from "@tanstack/react-query";
import { Plug, RefreshCw } from "lucide-react";
import type { ReactNode } from "react";

import { changeNewest, requireUnchanged } from "../api/changes";
import { api } from "../api/client";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Badge, Button, Input, Switch, TextArea } from "../ui/controls";
import { FormDialog } from "../ui/overlays";
import { Empty, Loaded, Notice } from "../ui/states";
import { Add, Edit, Item, List, Remove, Section } from "./parts";

type Servers = Record<string, { enabled: boolean; command: string; args: string[]; url: string; trusted: boolean }>;

const EXAMPLE = JSON.stringify({ mcpServers: { time: { command: "uvx", args: ["mcp-server-time"] } } }, null, 2);

const CONFIG = "/api/v1/mcp/servers";

/** Without `edited`, removes the server. */
function changeServer(name: string, opened: object, edited?: object): Promise<void> {
  return changeNewest<{ mcp_servers: Record<string, object | undefined> }>(CONFIG, ({ mcp_servers: newest }) => {
    if (edited) requireUnchanged(opened, newest[name]);
    return { mcp_servers: { ...newest, [name]: edited } };
  });
}

function addForm(onClose: () => void): ReactNode {
  return (
    <FormDialog
      title={t("Add servers", "添加服务器")}
      onClose={onClose}
      submit={(value) => api("POST /api/v1/mcp/servers", { text: value("json"), name: value("name") })}
    >
      <TextArea
        name="json"
        isCode
        rows={12}
        required
        label="JSON"
        placeholder={EXAMPLE}
        hint={t("Paste the block from the server's own instructions.", "粘贴该服务器文档中给出的配置。")}
      />
      <Input
        name="name"
        label={t("Name", "名称")}
        hint={t("Optional. By default it is taken from the block.", "可选，默认取自配置内容。")}
      />
    </FormDialog>
  );
}

function editForm(name: string, server: object): (onClose: () => void) => ReactNode {
  return (onClose) => (
    <FormDialog
      title={name}
      onClose={onClose}
      submit={async (value) => changeServer(name, server, JSON.parse(value("json")))}
    >
      <TextArea
        name="json"
        isCode
        rows={12}
        required
        label="JSON"
        defaultValue={JSON.stringify(Object.fromEntries(Object.entries(server).filter(isSet)), null, 2)}
        hint={t("*** keeps a saved secret.", "*** 表示保留已保存的机密。")}
      />
    </FormDialog>
  );
}

function isSet([, value]: [string, unknown]): boolean {
  return value !== "" && value !== null && (typeof value !== "object" || Object.keys(value).length > 0);
}

export function Mcp(): ReactNode {
  const config = useGet<{ mcp_servers: Servers }>(CONFIG);
  const servers = config.data?.mcp_servers ?? {};
  // This starts the servers, so it is done once for each configuration.
  const trial = useQuery({
    queryKey: ["mcp", servers],
    queryFn: () => api<Schema["Finding"][]>("POST /api/v1/trials/mcp"),
    enabled: config.isSuccess,
    staleTime: Infinity,
    gcTime: 0,
  });
  const toggle = useAction((name: string) =>
    api(`PATCH ${CONFIG}`, { server_name: name, enabled: !servers[name]?.enabled }),
  );
  const item = ([name, server]: [string, Servers[string]]): ReactNode => {
    const { enabled, command, args, url, trusted } = server;
    const found = trial.isFetching ? undefined : trial.data?.find(({ check }) => check === `mcp ${name}`);
    const state = !enabled ? null : !found ? (
      <Badge>{trial.isFetching ? t("Connecting…", "连接中…") : t("Not tried", "未检测")}</Badge>
    ) : found.status === "ok" ? (
      <Badge tone="good">{t(found.detail, `${parseInt(found.detail)} 个工具`)}</Badge>
    ) : (
      <Badge tone="bad">{t("Failed", "连接失败")}</Badge>
    );
    return (
      <Item
        key={name}
        title={name}
        badges={
          <>
            {state}
            {trusted && <Badge tone="warn">{t("Runs on the host", "在主机上运行")}</Badge>}
          </>
        }
        detail={
          <>
            <code className="text-xs">{url || [command, ...args].join(" ")}</code>
            {found?.status === "failed" && <p className="text-bad">{found.detail}</p>}
          </>
        }
      >
        <Edit name={name} dialog={editForm(name, server)} />
        <Remove name={name} remove={() => changeServer(name, server)} />
        <Switch label={name} isOn={enabled} onChange={() => toggle.mutate(name)} />
      </Item>
    );
  };
  return (
    <Section
      title={t("MCP servers", "MCP 服务器")}
      about={t(
        "Their tools are offered to every agent. One from the configuration file is switched off, not removed.",
        "其工具会提供给所有智能体。来自配置文件的服务器只能停用，不能移除。",
      )}
      actions={
        config.isSuccess && (
          <>
            <Button icon={RefreshCw} isBusy={trial.isFetching} onClick={() => trial.refetch()}>
              {t("Check", "检测")}
            </Button>
            <Add label={t("Add", "添加")} dialog={addForm} />
          </>
        )
      }
    >
      {[
        trial.error?.message,
        ...(trial.data ?? []).filter(({ check }) => check === "mcp").map(({ detail }) => detail),
      ].map(
        (fault) =>
          fault && (
            <Notice key={fault} tone="bad">
              {fault}
            </Notice>
          ),
      )}
      <Loaded from={config}>
        {() => (
          <List empty={<Empty icon={Plug} title={t("No servers", "暂无服务器")} />}>
            {Object.entries(servers).map(item)}
          </List>
        )}
      </Loaded>
    </Section>
  );
}
