// One of the thread's terminals, and the line in a conversation that leads to it.

import { SquareTerminal } from "lucide-react";
import { Suspense, lazy, type ReactNode } from "react";

import { t } from "../preferences";
import { spelledOut } from "../thread/invisible";
import { usePlace, type Situation } from "../thread/state";
import { Button } from "../ui/controls";
import { Loading } from "../ui/states";
import { nameOf, type Offer } from "./offers";

const TerminalScreen = lazy(() => import("./TerminalScreen"));

export type TerminalOffer = Extract<Offer, { type: "terminal" }>;

export function TerminalView({ offer }: { offer: TerminalOffer }): ReactNode {
  return (
    <Suspense fallback={<Loading />}>
      <TerminalScreen key={offer.id} offer={offer} />
    </Suspense>
  );
}

/** It stays while the run waits, since the agent may have asked its user to type there. */
export function OpenTerminal({ situation }: { situation: Situation }): ReactNode {
  const [place, show] = usePlace();
  const newest = situation.live.offers?.findLast(
    (offer): offer is TerminalOffer => offer.type === "terminal" && offer.state !== "exited",
  );
  if (!newest || place.panel === "live") return;
  return (
    <Button
      icon={SquareTerminal}
      className="max-w-full self-start"
      onClick={() => show({ panel: "live", live: nameOf(newest) })}
    >
      {t("Open the terminal", "打开终端")}
      <span className="max-w-64 truncate font-mono text-xs text-dim">{spelledOut(newest.command)}</span>
    </Button>
  );
}
