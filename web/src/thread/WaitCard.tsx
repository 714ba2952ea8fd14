// What a sleeping run waits for, and the ways to end that.

import { Hourglass, Play, Square } from "lucide-react";
import type { ReactNode } from "react";

import { api, threadUrl } from "../api/client";
import { useAction, useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { ago, moment } from "../format";
import { t } from "../preferences";
import { Button } from "../ui/controls";
import { WebhookAddress } from "../ui/WebhookAddress";
import { spelledOut } from "./invisible";
import { useThread } from "./state";

function titleOf(wait: Schema["Wait"]): string {
  switch (wait.for) {
    case "time":
      return t(`Waiting until ${moment(wait.until)}`, `等待至 ${moment(wait.until)}`);
    case "job":
      return t(`Waiting for the command ${wait.job} to end`, `等待后台命令 ${wait.job} 结束`);
    case "file":
      return t(`Waiting for a file in the project: ${wait.pattern}`, `等待项目中的文件：${wait.pattern}`);
    case "webhook":
      return t(`Waiting for the webhook ${wait.webhook}`, `等待 Webhook ${wait.webhook}`);
  }
}

/** The thread's webhooks, which a user may have to set up before the agent waits. That of `wait` is shown open. */
export function Webhooks({ wait, version }: { wait?: Schema["Wait"]; version: unknown }): ReactNode {
  const all = useGet<Schema["IncomingWebhook"][]>(`${threadUrl(useThread().id)}/webhooks`, { version }).data;
  return all?.map((webhook) => (
    <details key={webhook.id} open={wait?.for === "webhook" && wait.webhook === webhook.name}>
      <summary className="cursor-pointer py-1 wrap-anywhere text-dim">Webhook {webhook.name}</summary>
      <WebhookAddress webhook={webhook} />
    </details>
  ));
}

export function WaitCard({ wait }: { wait: Schema["Wait"] }): ReactNode {
  const { id } = useThread();
  const end = useAction((how: "wake" | "stop") => api(`POST ${threadUrl(id)}/${how}`));
  const title = spelledOut(titleOf(wait));
  const limit = `${moment(wait.until)} (${ago(wait.until)})`;
  return (
    <div role="group" aria-label={title} className="card flex flex-col gap-3 border-info/50 p-4">
      <p className="flex items-center gap-2 font-medium wrap-anywhere">
        <Hourglass size={17} className="shrink-0 text-info" />
        {title}
      </p>
      {wait.reason && <p className="wrap-anywhere">{wait.reason}</p>}
      <p className="text-xs text-dim">
        {wait.for !== "time" && t(`At most until ${limit}. `, `最迟到 ${limit}。`)}
        {t(
          "Waiting costs nothing, and you can close this page. A message from you ends the wait.",
          "等待不产生费用，可以关闭此页面。发送消息会结束等待。",
        )}
      </p>
      <fieldset disabled={end.isPending} className="flex flex-wrap gap-2">
        <Button icon={Play} onClick={() => end.mutate("wake")}>
          {t("Go on now", "立即继续")}
        </Button>
        <Button icon={Square} onClick={() => end.mutate("stop")}>
          {t("Stop the run", "停止运行")}
        </Button>
      </fieldset>
    </div>
  );
}
