// The pages of two documents, each beside its counterpart.

import { diffArrays } from "diff";
import { useMemo, type ReactNode } from "react";

import type { Source } from "../api/files";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Badge } from "../ui/controls";
import { Converted } from "./Converted";
import { Desk } from "./Desk";
import { PagePicture } from "./PagePicture";
import { translatePlace } from "./places";
import { useConversion } from "./requests";

interface Drawn {
  source: Source;
  layout: Schema["Layout"];
}

/** The numbers of two pages. One is missing where a page was added or removed. */
interface Pair {
  old?: number;
  now?: number;
  differs: boolean;
}

/** Pages with the same text are paired, so that one new slide does not shift all the rest. Sheets go by their names. */
function pairUp(before: Schema["Layout"], after: Schema["Layout"]): Pair[] {
  const keys = ({ kind, pages }: Schema["Layout"]): string[] =>
    pages.map(({ title, lines }) =>
      kind === "sheet" ? title.replace(/![^!]*$/, "") : lines.map(({ text }) => text).join("\n"),
    );
  const pairs: Pair[] = [];
  let [old, now] = [0, 0];
  let unmatched: Pair[] = [];
  for (const { added, removed, count } of diffArrays(keys(before), keys(after))) {
    if (!added && !removed) unmatched = [];
    for (let index = 0; index < count; index++) {
      const replaced = added ? unmatched.shift() : undefined;
      if (replaced) replaced.now = ++now;
      else pairs.push({ old: added ? undefined : ++old, now: removed ? undefined : ++now, differs: added || removed });
      if (removed) unmatched.push(pairs.at(-1)!);
    }
  }
  return pairs;
}

export function SideBySide({ source, base }: { source: Source; base: Source }): ReactNode {
  const before = useConversion<Schema["Layout"]>("layout", base);
  const after = useConversion<Schema["Layout"]>("layout", source);
  return (
    // The attribute asks the page for a wider panel.
    <div data-wide className="flex min-h-0 flex-1 flex-col">
      <Converted from={before} source={base}>
        {(old) => (
          <Converted from={after} source={source}>
            {(now) => <Pairs before={{ source: base, layout: old }} after={{ source, layout: now }} />}
          </Converted>
        )}
      </Converted>
    </div>
  );
}

function Pairs({ before, after }: { before: Drawn; after: Drawn }): ReactNode {
  const pairs = useMemo(() => pairUp(before.layout, after.layout), [before.layout, after.layout]);
  const differing = pairs.filter(({ differs }) => differs).length;
  const summary = after.layout.kind !== "sheet" && (
    <span className="truncate text-dim">
      {t(`The text differs on ${differing} of ${pairs.length}`, `共 ${pairs.length} 页，${differing} 页文字不同`)}
    </span>
  );
  return (
    <Desk bar={summary}>
      {pairs.map(({ old, now, differs }) => (
        <div key={`${old} ${now}`} className="grid grid-cols-2 gap-2 sm:gap-4">
          <Side {...before} number={old} name={t("Before", "修改前")}>
            {!now && <Badge tone="bad">{t("Removed", "删除")}</Badge>}
          </Side>
          <Side {...after} number={now} name={t("After", "修改后")}>
            {!old ? (
              <Badge tone="good">{t("Added", "新增")}</Badge>
            ) : (
              differs && <Badge tone="info">{t("Changed", "修改")}</Badge>
            )}
          </Side>
        </div>
      ))}
    </Desk>
  );
}

function Side({
  source,
  layout,
  number,
  name,
  children,
}: Drawn & { number?: number; name: string; children: ReactNode }): ReactNode {
  if (!number) return <div className="mt-8 rounded-sm border border-dashed" />;
  return (
    <div>
      <div className="flex h-8 items-center justify-between gap-1 text-xs">
        <h3 className="truncate font-medium text-dim">
          {name} · {translatePlace(layout.pages[number - 1]!.title)}
        </h3>
        {children}
      </div>
      <PagePicture {...{ source, layout, number }} />
    </div>
  );
}
