// One file of a thread or a project, shown as what it is.

import { AppWindow, CodeXml, Download, FileQuestion, FileX, GitCompareArrows } from "lucide-react";
import Papa from "papaparse";
import { useMemo, useState, type ReactNode } from "react";

import { sourceUrl, type Source } from "../api/files";
import { useGet } from "../api/queries";
import { BrowserViewer } from "../documents/BrowserViewer";
import { Changes } from "../documents/Changes";
import { documentKind } from "../documents/kinds";
import type { Sought } from "../documents/locate";
import { Pages } from "../documents/Pages";
import { Workbook } from "../documents/Workbook";
import { baseName, folderOf } from "../format";
import { Code } from "../markdown/Code";
import { Markdown, OriginContext } from "../markdown/Markdown";
import { t } from "../preferences";
import { Button, ICON_BUTTON, IconButton, buttonStyle } from "../ui/controls";
import { Empty, Loaded, Notice } from "../ui/states";
import { PagePreview } from "./PagePreview";

/** The server sends this much of a text. */
const TEXT_BYTES = 2_000_000;
const [SHOWN_ROWS, SHOWN_COLUMNS] = [1000, 60];

const KINDS = Object.entries({
  markdown: /\.(md|markdown)$/i,
  table: /\.[ct]sv$/i,
  page: /\.html?$/i,
  image: /\.(png|jpe?g|gif|webp|svg|avif|bmp|ico)$/i,
  audio: /\.(mp3|wav|ogg|oga|opus|m4a|flac|aac)$/i,
  video: /\.(mp4|webm|mov|m4v)$/i,
  opaque: /\.(zip|gz|xz|7z|rar|tar|skill|parquet|sqlite3?|pyc)$/i,
});

const kindOf = (path: string): string => KINDS.find(([, pattern]) => pattern.test(path))?.[0] ?? "text";

export type View = "usual" | "source" | "changes" | "browser";

/** The buttons for the other views that a file of this name has. */
export function ViewButtons({
  path,
  view,
  onChange,
}: {
  path: string;
  view: View;
  onChange: (view: View) => void;
}): ReactNode {
  const toggle = (other: View): { "aria-pressed": boolean; onClick: () => void } => ({
    "aria-pressed": view === other,
    onClick: () => onChange(view === other ? "usual" : other),
  });
  return (
    <>
      {["markdown", "table", "page"].includes(kindOf(path)) && (
        <IconButton icon={CodeXml} label={t("Source", "源码")} {...toggle("source")} />
      )}
      {documentKind(path) && (
        <Button
          kind="quiet"
          icon={GitCompareArrows}
          className="aria-pressed:bg-hover aria-pressed:text-ink"
          {...toggle("changes")}
        >
          <span className="max-sm:sr-only">{t("Compare", "对比")}</span>
        </Button>
      )}
      {documentKind(path) === "pdf" && navigator.pdfViewerEnabled && (
        <IconButton icon={AppWindow} label={t("The browser's viewer", "浏览器的阅读器")} {...toggle("browser")} />
      )}
    </>
  );
}

export function DownloadLink({ source }: { source: Source }): ReactNode {
  const label = t("Download", "下载");
  return (
    <a href={sourceUrl(source, { download: true })} download aria-label={label} title={label} className={ICON_BUTTON}>
      <Download size={16} />
    </a>
  );
}

interface Props {
  source: Source;
  /** It is missing for a file that is too large for snapshots. */
  size?: number | null;
  view: View;
  /** The passage at which a document opens. */
  sought?: Sought;
  /** Opens another file of the thread, to which this one links. */
  open?: (file: string) => void;
}

export function Preview(props: Props): ReactNode {
  const { source, view, sought } = props;
  const { path, version } = source;
  const [isBroken, setBroken] = useState(false);
  const [kind, kindOfDocument] = [kindOf(path), documentKind(path)];
  const opaque = (
    <Empty
      icon={FileQuestion}
      title={t("There is no preview of this file", "无法预览此文件")}
      action={
        <a href={sourceUrl(source, { download: true })} download className={buttonStyle()}>
          {t("Download", "下载")}
        </a>
      }
    />
  );
  const content = (): ReactNode => {
    const media = { src: sourceUrl(source, { version }), onError: () => setBroken(true) };
    if (view === "changes") return <Changes source={source} />;
    if (view === "browser") return <BrowserViewer source={source} page={sought?.page} />;
    if (kindOfDocument === "workbook") return <Workbook source={source} firstSheet={sought?.sheet} />;
    if (kindOfDocument) return <Pages source={source} sought={sought} />;
    if (kind === "opaque" || isBroken) return opaque;
    if (kind === "image")
      return <img {...media} alt={baseName(path)} className="m-auto max-w-[calc(100%-2rem)] rounded border bg-white" />;
    if (kind === "audio") return <audio {...media} controls aria-label={path} className="m-auto max-w-full" />;
    if (kind === "video") return <video {...media} controls aria-label={path} className="m-auto max-h-full" />;
    if (kind === "page" && view !== "source") return <PagePreview source={source} />;
    return <Text {...props} kind={view === "source" ? "text" : kind} opaque={opaque} />;
  };
  return (
    <div tabIndex={0} className="relative flex min-h-0 flex-1 flex-col overflow-auto">
      {content()}
    </div>
  );
}

function Text({ source, size, open, kind, opaque }: Props & { kind: string; opaque: ReactNode }): ReactNode {
  const { holder, path, at, version } = source;
  const text = useGet<string>(sourceUrl(source, { text: true }), { version, gcTime: 0 });
  const content = (words: string): ReactNode => {
    if (words.includes("\0")) return opaque;
    if (!words) return <Empty icon={FileX} title={t("The file is empty", "文件为空")} />;
    if (kind === "table") return <Table text={words} />;
    if (kind !== "markdown")
      return <Code text={words} language={/\.(\w+)$/.exec(path)?.[1]?.toLowerCase() ?? ""} className="shrink-0" />;
    const origin =
      holder.kind === "thread"
        ? { thread: holder.id, folder: folderOf(path), at, open }
        : { folder: folderOf(`project/${path}`) };
    return (
      <OriginContext value={origin}>
        <div className="p-5">
          <Markdown text={words} />
        </div>
      </OriginContext>
    );
  };
  return (
    <>
      {(size ?? Infinity) > TEXT_BYTES && (
        <div className="p-2">
          <Notice>{t("Only the first 2 MB are shown.", "仅显示前 2 MB。")}</Notice>
        </div>
      )}
      <Loaded from={text}>{content}</Loaded>
    </>
  );
}

function Table({ text }: { text: string }): ReactNode {
  const { data, meta } = useMemo(
    () => Papa.parse<string[]>(text, { preview: SHOWN_ROWS + 1, skipEmptyLines: "greedy" }),
    [text],
  );
  const [head = [], ...rows] = data.map((row) => row.slice(0, SHOWN_COLUMNS));
  return (
    <>
      <table className="grid-table">
        <thead>
          <tr>
            {head.map((cell, column) => (
              <th key={column}>{cell}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, index) => (
            <tr key={index}>
              {row.map((cell, column) => (
                <td key={column}>
                  <div className="w-max max-w-80 wrap-anywhere">{cell}</div>
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {(meta.truncated || (data[0]?.length ?? 0) > SHOWN_COLUMNS) && (
        <p className="border-t p-3 text-dim">
          {t(
            `At most ${SHOWN_ROWS} rows and ${SHOWN_COLUMNS} columns are shown.`,
            `最多显示 ${SHOWN_ROWS} 行、${SHOWN_COLUMNS} 列。`,
          )}
        </p>
      )}
    </>
  );
}
