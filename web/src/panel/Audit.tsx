// Every decision of the policy in one thread, the newest first.

import { ScrollText } from "lucide-react";
import { useState, type ReactNode } from "react";

import { threadUrl } from "../api/client";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { moment } from "../format";
import { t } from "../preferences";
import { spelledOut } from "../thread/invisible";
import { within } from "../thread/items";
import { Badge, Button, Checkbox, type Tone } from "../ui/controls";
import { Empty, Loaded } from "../ui/states";

const AT_ONCE = 200;
const VERDICTS: Record<Schema["Verdict"], [string, Tone]> = {
  allow: [t("Allowed", "允许"), "dim"],
  approved: [t("Approved", "已批准"), "good"],
  ask: [t("Asked", "需批准"), "warn"],
  deny: [t("Denied", "拒绝"), "bad"],
};
const ACTIONS: Record<Schema["ActionKind"], string> = {
  tool: t("Tool", "工具"),
  read: t("Read", "读取"),
  write: t("Write", "写入"),
  delete: t("Delete", "删除"),
  run: t("Run", "运行"),
  install: t("Install", "安装"),
  secret: t("Secret", "机密"),
  connect: t("Connect", "连接"),
  attach: t("Attach", "接入"),
};

export function Audit({ thread, version }: { thread: string; version?: number }): ReactNode {
  const log = useGet<Schema["AuditEntry"][]>(`${threadUrl(thread)}/audit`, { version });
  const [limit, setLimit] = useState(AT_ONCE);
  const [isFiltered, setFiltered] = useState(false);
  const list = (all: Schema["AuditEntry"][]): ReactNode => {
    const entries = all.filter(({ verdict }) => !isFiltered || verdict !== "allow").reverse();
    return (
      <div className="divide-y">
        <div className="p-3">
          <Checkbox
            label={t("Only what was asked or denied", "只看需批准或被拒绝的")}
            checked={isFiltered}
            onChange={(event) => setFiltered(event.target.checked)}
          />
        </div>
        {!entries.length && <Empty icon={ScrollText} title={t("No decisions", "暂无记录")} />}
        {entries.slice(0, limit).map(({ at, agent, call, action, subject, verdict, rule }, index) => (
          <div key={index} className="flex items-start gap-3 px-3 py-2">
            <div className="min-w-0 flex-1 wrap-anywhere">
              <p className="line-clamp-3">
                <span className="font-medium">{ACTIONS[action]}</span>{" "}
                <code className="text-xs">{spelledOut(subject)}</code>
              </p>
              <p className="text-xs text-dim">
                {[moment(at), call && within(agent, call), rule].filter(Boolean).join(" · ")}
              </p>
            </div>
            <Badge tone={VERDICTS[verdict][1]}>{VERDICTS[verdict][0]}</Badge>
          </div>
        ))}
        {entries.length > limit && (
          <div className="p-3">
            <Button onClick={() => setLimit(limit + AT_ONCE)}>{t("Show more", "显示更多")}</Button>
          </div>
        )}
      </div>
    );
  };
  return <Loaded from={log}>{list}</Loaded>;
}
