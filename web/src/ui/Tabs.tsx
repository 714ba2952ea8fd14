import * as Radix from "@radix-ui/react-tabs";
import type { ReactNode } from "react";

interface Props {
  label: string;
  tabs: { id: string; name: ReactNode; content: ReactNode }[];
  value?: string;
  onChange?: (id: string) => void;
  beside?: ReactNode;
  height?: string;
}

export function Tabs({ label, tabs, value, onChange, beside, height = "h-10 pointer-coarse:h-11" }: Props): ReactNode {
  return (
    <Radix.Root
      value={value}
      defaultValue={tabs[0]?.id}
      onValueChange={onChange}
      className="flex min-h-0 min-w-0 flex-1 flex-col"
    >
      <div className={`flex shrink-0 items-center border-b px-2 ${height}`}>
        <Radix.List aria-label={label} className="-mb-px flex min-w-0 flex-1 self-stretch overflow-x-auto">
          {tabs.map(({ id, name }) => (
            <Radix.Trigger
              key={id}
              value={id}
              className="shrink-0 border-b-2 border-transparent px-3 font-medium text-dim hover:text-ink aria-selected:border-accent aria-selected:text-ink"
            >
              {name}
            </Radix.Trigger>
          ))}
        </Radix.List>
        {beside}
      </div>
      {tabs.map(({ id, content }) => (
        <Radix.Content key={id} value={id} className="flex min-h-0 flex-1 flex-col overflow-auto">
          {content}
        </Radix.Content>
      ))}
    </Radix.Root>
  );
}
