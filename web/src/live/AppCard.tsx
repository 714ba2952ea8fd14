// The card in a conversation that offers an app which the agent has served.

import { AppWindow } from "lucide-react";
import type { ReactNode } from "react";

import { t } from "../preferences";
import { spelledOut } from "../thread/invisible";
import { useThread } from "../thread/state";
import { Button } from "../ui/controls";

/** `apps` are all of the thread's, and the last one has just been served. */
export function AppCard({ apps }: { apps: { port: number; command: string }[] }): ReactNode {
  const { show } = useThread();
  const app = apps.at(-1);
  if (!app) return;
  const { port, command } = app;
  return (
    <div className="my-2 flex items-center gap-3 rounded-xl border p-3">
      <AppWindow size={20} className="shrink-0 text-dim" />
      <div className="min-w-0 flex-1">
        <p className="font-medium">{t(`An app on port ${port}`, `端口 ${port} 上的应用`)}</p>
        <p className="truncate font-mono text-xs text-dim">{spelledOut(command)}</p>
      </div>
      <Button kind="primary" onClick={() => show({ panel: "live", live: `port-${port}` })}>
        {t("Open the app", "打开应用")}
      </Button>
    </div>
  );
}
