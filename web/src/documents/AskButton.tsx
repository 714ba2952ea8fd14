import { MessageSquarePlus } from "lucide-react";
import type { ComponentProps, ReactNode } from "react";

import { t } from "../preferences";
import { useThread } from "../thread/state";
import { Button } from "../ui/controls";

/** Puts a reference to a place in a document into the composer. `about` tells such buttons apart for a screen reader. */
export function AskButton({
  reference,
  about,
  ...rest
}: { reference: () => string; about?: string } & ComponentProps<typeof Button>): ReactNode {
  const { addToDraft } = useThread();
  const label = t("Ask for a change", "要求修改");
  return (
    <Button
      icon={MessageSquarePlus}
      aria-label={about && label + t(": ", "：") + about}
      // Pressing the button would otherwise clear the selected text before the click.
      onMouseDown={(event) => event.preventDefault()}
      onClick={() => addToDraft(reference())}
      {...rest}
    >
      {label}
    </Button>
  );
}
