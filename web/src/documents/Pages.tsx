// A document's pages, slides or drawn sheet, with the faults on each and the means to ask for a change.

import { TriangleAlert } from "lucide-react";
import { memo, useEffect, useMemo, useRef, type KeyboardEvent, type ReactNode } from "react";

import type { Source } from "../api/files";
import type { Schema } from "../api/types";
import { count } from "../format";
import { t } from "../preferences";
import { Button } from "../ui/controls";
import { Notice } from "../ui/states";
import { AskButton, useAsk } from "./AskButton";
import { BrowserViewer } from "./BrowserViewer";
import { Converted, DownloadButton } from "./Converted";
import { Desk } from "./Desk";
import { Findings } from "./Findings";
import { documentKind } from "./kinds";
import { locate, type Located, type Sought } from "./locate";
import { PagePicture } from "./PagePicture";
import { pagesName, reference, sheetName, translatePlace } from "./places";
import { useConversion } from "./requests";
import { useSelectedText } from "./selection";

interface Props {
  source: Source;
  /** Of a workbook, the sheet to draw. */
  sheet?: string;
  /** The passage to mark and scroll to. */
  sought?: Sought;
}

type Drawn = Props & { layout: Schema["Layout"] };

export function Pages({ source, sheet, sought }: Props): ReactNode {
  const layout = useConversion<Schema["Layout"]>("layout", source, { sheet });
  // The browser needs none of the server's programs, and can ask for a password.
  if (layout.error && documentKind(source.path) === "pdf" && navigator.pdfViewerEnabled)
    return (
      <>
        <div className="p-2">
          <Notice tone="warn" action={<DownloadButton source={source} />}>
            {layout.error.message}
          </Notice>
        </div>
        <BrowserViewer source={source} page={sought?.page} />
      </>
    );
  return (
    <Converted from={layout} source={source}>
      {(drawn) => <Reader source={source} sheet={sheet} sought={sought} layout={drawn} />}
    </Converted>
  );
}

function Reader({ source, sheet, layout, sought }: Drawn): ReactNode {
  const ask = useAsk(source);
  const list = useRef<HTMLDivElement>(null);
  const located = useMemo(() => sought && locate(layout.pages, sought), [layout, sought]);
  useEffect(() => {
    const page = list.current!.querySelector(`[data-page="${located?.page}"]`);
    const mark = page?.querySelector("[data-marked]");
    (mark ?? page)?.scrollIntoView({ block: mark ? "center" : "start" });
  }, [located]);
  const selected = useSelectedText(list);
  const toPassage = (): string => {
    const where = pagesName(layout.kind, selected!.firstPage, selected!.lastPage);
    return reference(source, t(`this passage on ${where}`, `${where}上的这段文字`), selected!.text);
  };
  const onKeyDown = (event: KeyboardEvent): void => {
    if (event.key !== "Enter" || !ask || !selected || !(event.target as Element).matches(".text-layer")) return;
    // The key would else reach the composer, which has the focus by then.
    event.preventDefault();
    ask(toPassage());
  };
  const lastFault = useRef(0);
  const showNextFault = (): void => {
    const pages = layout.findings.map(({ page }) => page ?? 0);
    lastFault.current = pages.find((page) => page > lastFault.current) ?? pages[0]!;
    (list.current!.querySelector(`[data-page="${lastFault.current}"]`) ?? list.current!).scrollIntoView();
  };
  const summary = (
    <>
      <span className="shrink-0 text-dim">
        {layout.kind === "slide" && count(layout.count, "slide", "张幻灯片")}
        {layout.kind === "page" && count(layout.count, "page", "页")}
      </span>
      {layout.findings.length > 0 && (
        <Button
          kind="quiet"
          icon={TriangleAlert}
          title={t("Go to the next one", "转到下一处")}
          className="text-warn!"
          onClick={showNextFault}
        >
          {count(layout.findings.length, "layout fault", "处版面问题")}
        </Button>
      )}
    </>
  );
  const passage = ask && selected && (
    <>
      <AskButton source={source} kind="primary" reference={toPassage} className="-ml-2" />
      <span className="truncate text-dim select-none">“{selected.text}”</span>
    </>
  );
  return (
    <Desk bar={passage ?? summary}>
      <div ref={list} onKeyDown={onKeyDown} className="space-y-3">
        <PageList {...{ source, sheet, layout, located }} />
      </div>
    </Desk>
  );
}

/** It is spared the renders that each move of a selection causes. */
const PageList = memo(function PageList({ source, sheet, layout, located }: Drawn & { located?: Located }): ReactNode {
  const { kind, pages, findings } = layout;
  return (
    <>
      <Findings findings={findings.filter(({ page }) => !page)} />
      {pages.map(({ title }, index) => {
        const [number, name] = [index + 1, translatePlace(title)];
        return (
          <section key={number} data-page={number} className="space-y-1.5">
            <div className="flex items-center justify-between gap-2 text-xs select-none">
              <h3 className="truncate font-medium text-dim">{name}</h3>
              <AskButton
                source={source}
                kind="quiet"
                about={name}
                className="sticky right-0 -mr-2"
                reference={() => reference(source, sheet ? sheetName(sheet) : pagesName(kind, number))}
              />
            </div>
            <Findings findings={findings.filter(({ page }) => page === number)} />
            <PagePicture
              {...{ source, sheet, layout, number }}
              marked={located?.page === number ? located.lines : undefined}
            />
          </section>
        );
      })}
      {layout.count > pages.length && (
        <Notice action={<DownloadButton source={source} />}>
          {t(`Only the first ${pages.length} pages are shown.`, `仅显示前 ${pages.length} 页。`)}
        </Notice>
      )}
    </>
  );
});
