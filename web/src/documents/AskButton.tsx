import { MessageSquarePlus } from "lucide-react";
import { use, type ComponentProps, type ReactNode } from "react";

import type { Source } from "../api/files";
import { t } from "../preferences";
import { ThreadContext } from "../thread/state";
import { Button } from "../ui/controls";

/** Gives what adds a text to the composer. A project's file is shown without a composer, so it has none. */
export function useAsk({ holder }: Source): ((text: string) => void) | undefined {
  const thread = use(ThreadContext);
  return holder.kind === "thread" ? thread?.addToDraft : undefined;
}

/** Puts a reference to a place in a document into the composer. `about` tells such buttons apart for a screen reader. */
export function AskButton({
  source,
  reference,
  about,
  ...rest
}: { source: Source; reference: () => string; about?: string } & ComponentProps<typeof Button>): ReactNode {
  const ask = useAsk(source);
  const label = t("Ask for a change", "要求修改");
  if (!ask) return null;
  return (
    <Button
      icon={MessageSquarePlus}
      aria-label={about && label + t(": ", "：") + about}
      // Pressing the button would otherwise clear the selected text before the click.
      onMouseDown={(event) => event.preventDefault()}
      onClick={() => ask(reference())}
      {...rest}
    >
      {label}
    </Button>
  );
}
