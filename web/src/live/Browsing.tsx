// The line in a conversation that says that the agent has a browser open, and leads to it.

import { Globe } from "lucide-react";
import type { ReactNode } from "react";

import { t } from "../preferences";
import { usePlace, type Situation } from "../thread/state";
import { Button } from "../ui/controls";

export function Browsing({ situation: { status, live } }: { situation: Situation }): ReactNode {
  const [place, show] = usePlace();
  if (status !== "running" || place.panel === "live" || !live.offers?.some(({ type }) => type === "browser")) return;
  return (
    <Button icon={Globe} className="self-start" onClick={() => show({ panel: "live", live: "browser" })}>
      {t("Watch the browser", "查看浏览器")}
    </Button>
  );
}
