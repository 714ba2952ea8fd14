// The panel's tab for what runs in the thread's environment: its browser, its terminals and its ports.

import { AppWindow, Globe, MonitorOff, SquareTerminal, type LucideIcon } from "lucide-react";
import type { ReactNode } from "react";

import { t } from "../preferences";
import { spelledOut } from "../thread/invisible";
import { useThread, type Situation } from "../thread/state";
import { Badge, Button } from "../ui/controls";
import { Empty, Loading, Notice } from "../ui/states";
import { BrowserView } from "./BrowserView";
import { nameOf, type Offer } from "./offers";
import { PortView } from "./PortView";
import { TerminalView } from "./TerminalView";

function labelOf(offer: Offer): [LucideIcon, string] {
  if (offer.type === "browser") return [Globe, t("Browser", "浏览器")];
  if (offer.type === "terminal") return [SquareTerminal, spelledOut(offer.command)];
  return [AppWindow, t(`Port ${offer.port}`, `端口 ${offer.port}`)];
}

/** `chosen` is the name of an offer. Without one, the first is shown. */
export function Live({ situation, chosen }: { situation: Situation; chosen?: string }): ReactNode {
  const { show } = useThread();
  const { offers, error } = situation.live;
  const name = chosen ?? (offers?.[0] && nameOf(offers[0]));
  const shown = offers?.find((offer) => nameOf(offer) === name);
  // An app that has stopped is not offered, but starts again when it is shown.
  const port = Number(/^port-(\d+)$/.exec(name ?? "")?.[1]);
  const choice = (offer: Offer): ReactNode => {
    const [icon, label] = labelOf(offer);
    return (
      <Button
        key={nameOf(offer)}
        kind="quiet"
        icon={icon}
        title={label}
        aria-pressed={offer === shown}
        className="aria-pressed:bg-hover aria-pressed:text-ink"
        onClick={() => show({ panel: "live", live: nameOf(offer) })}
      >
        <span className="max-w-40 truncate">{label}</span>
        {offer.type === "terminal" && offer.state === "waiting_for_input" && (
          <Badge tone="warn">{t("Waits for input", "等待输入")}</Badge>
        )}
        {offer.type === "terminal" && offer.state === "exited" && <Badge>{t("Ended", "已结束")}</Badge>}
      </Button>
    );
  };
  const view = (): ReactNode => {
    if (shown?.type === "browser")
      return <BrowserView questions={situation.details.questions} isServed={shown.is_served} />;
    if (shown?.type === "terminal") return <TerminalView offer={shown} />;
    if (port) return <PortView key={port} port={port} situation={situation} />;
    if (!offers) return !error && <Loading />;
    return (
      <Empty
        icon={MonitorOff}
        title={name ? t("It is no longer running", "它已不在运行") : t("Nothing is running", "没有正在运行的内容")}
      >
        {t(
          "The agent's browser, terminals and servers are shown here while they run.",
          "智能体的浏览器、终端和服务在运行期间会显示在这里。",
        )}
      </Empty>
    );
  };
  return (
    <div data-wide={shown || port ? "" : undefined} className="flex min-h-0 flex-1 flex-col">
      {offers?.some((offer) => offer !== shown) && (
        <div
          role="group"
          aria-label={t("Running now", "正在运行")}
          className="flex shrink-0 gap-1 overflow-x-auto border-b p-1.5"
        >
          {offers.map(choice)}
        </div>
      )}
      {error && (
        <div className="p-3">
          <Notice tone="bad">{error.message}</Notice>
        </div>
      )}
      {view()}
    </div>
  );
}
