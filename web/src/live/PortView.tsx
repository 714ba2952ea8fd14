// An app that listens on a port of the thread's sandbox, in a frame that has an origin of its own.

import { useQuery } from "@tanstack/react-query";
import { ExternalLink, RotateCw } from "lucide-react";
import { useEffect, useRef, useState, type ReactNode } from "react";

import { api, threadUrl } from "../api/client";
import { useAction } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { useThread, type Situation } from "../thread/state";
import { IconButton } from "../ui/controls";
import { Loaded } from "../ui/states";
import { rereadOffers } from "./offers";

/** All but navigating this page. The origin that it keeps is the preview's, not ours. */
const SANDBOX =
  "allow-scripts allow-same-origin allow-forms allow-modals allow-downloads allow-popups allow-pointer-lock";

function ticketTo(thread: string, port: number): Promise<Schema["PortTicket"]> {
  return api(`POST ${threadUrl(thread)}/ports/${port}/tickets`);
}

export function PortView({ port, situation }: { port: number; situation: Situation }): ReactNode {
  const { id } = useThread();
  const [loads, setLoads] = useState(0);
  const ticket = useQuery({
    queryKey: ["port-ticket", id, port, loads],
    queryFn: () => ticketTo(id, port),
    staleTime: "static",
    gcTime: 0,
  });
  const openTab = useAction(async () => window.open((await ticketTo(id, port)).url, "_blank", "noopener"));

  // A run's checks end the app, and loading its page starts it again.
  const restingAt = situation.status === "running" ? undefined : situation.details.seq;
  const checkedAt = useRef(restingAt);
  useEffect(() => {
    if (restingAt === undefined || restingAt === checkedAt.current) return;
    checkedAt.current = restingAt;
    const reloadIfStopped = (ports: Schema["OpenablePort"][]): void => {
      if (ports.some((it) => it.port === port && !it.is_running)) setLoads((count) => count + 1);
    };
    // If this fails, the user can still reload.
    api<Schema["OpenablePort"][]>(`GET ${threadUrl(id)}/ports`).then(reloadIfStopped, () => {});
  }, [id, port, restingAt]);

  const title = t(`The agent's app on port ${port}`, `智能体在端口 ${port} 上的应用`);
  return (
    <div className="flex min-h-0 flex-1 flex-col">
      <div className="flex shrink-0 items-center gap-1 border-b py-1 pr-1.5 pl-3">
        <p className="min-w-0 flex-1 truncate text-dim">{title}</p>
        <IconButton icon={RotateCw} label={t("Reload", "重新加载")} onClick={() => setLoads(loads + 1)} />
        <IconButton
          icon={ExternalLink}
          label={t("Open in a new tab", "在新标签页中打开")}
          disabled={openTab.isPending}
          onClick={() => openTab.mutate()}
        />
      </div>
      <Loaded from={ticket}>
        {({ url }) => (
          <iframe
            key={url}
            src={url}
            title={title}
            sandbox={SANDBOX}
            onLoad={() => rereadOffers(id)}
            className="flex-1 bg-white"
          />
        )}
      </Loaded>
    </div>
  );
}
