// What a sender needs to deliver to an incoming webhook. The secret is fetched only when it is asked for.

import { Eye, RefreshCw } from "lucide-react";
import { useState, type ReactNode } from "react";

import { api, url } from "../api/client";
import { useAction } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Button, CopyButton } from "./controls";

function Copyable({ label, text }: { label: string; text: string }): ReactNode {
  return (
    <div className="flex items-center gap-1">
      <p className="min-w-0 flex-1">
        <span className="block text-xs text-dim">{label}</span>
        <code className="text-xs wrap-anywhere select-all">{text}</code>
      </p>
      <CopyButton text={text} />
    </div>
  );
}

export function WebhookAddress({ webhook }: { webhook: Schema["IncomingWebhook"] }): ReactNode {
  const [secret, setSecret] = useState<string>();
  const address = url`/api/v1/webhooks/${webhook.id}/secret`;
  const reveal = useAction(async () => setSecret((await api<Schema["WebhookSecret"]>(`GET ${address}`)).secret));
  const replace = useAction(async () => setSecret((await api<Schema["WebhookSecret"]>(`PUT ${address}`, {})).secret));
  return (
    <div className="flex flex-col gap-2 rounded-lg border bg-side p-3">
      <Copyable label={t("Address", "地址")} text={webhook.url} />
      {secret && <Copyable label={t("Signing secret", "签名密钥")} text={secret} />}
      <p className="text-xs text-dim">
        {t(
          "A sender POSTs here, signed as in Standard Webhooks or with X-Hub-Signature-256. No agent sees the secret.",
          "发送方向此地址 POST，并按 Standard Webhooks 或 X-Hub-Signature-256 签名。智能体看不到密钥。",
        )}
      </p>
      <div className="flex flex-wrap gap-2">
        {!secret && (
          <Button icon={Eye} isBusy={reveal.isPending} onClick={() => reveal.mutate()}>
            {t("Show the secret", "显示密钥")}
          </Button>
        )}
        {(secret || reveal.isError) && (
          <Button icon={RefreshCw} isBusy={replace.isPending} onClick={() => replace.mutate()}>
            {t("Replace it; the old one stops working", "更换密钥（旧密钥随即失效）")}
          </Button>
        )}
      </div>
    </div>
  );
}
