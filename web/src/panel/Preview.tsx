// One file, shown as what it is.

import { AppWindow, ArrowLeft, CodeXml, Download, FileQuestion, FileX, GitCompareArrows } from "lucide-react";
import Papa from "papaparse";
import { useMemo, useState, type ReactNode } from "react";

import { fileUrl } from "../api/client";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { BrowserViewer } from "../documents/BrowserViewer";
import { Changes } from "../documents/Changes";
import { documentKind } from "../documents/kinds";
import { Pages } from "../documents/Pages";
import { Workbook } from "../documents/Workbook";
import { baseName, size } from "../format";
import { Code } from "../markdown/Code";
import { Markdown, OriginContext } from "../markdown/Markdown";
import { t } from "../preferences";
import { useThread } from "../thread/state";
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

type View = "usual" | "source" | "changes" | "browser";

interface Props {
  path: string;
  info?: Schema["FileInfo"];
  at?: string;
  version?: string;
  /** A document opens with its changes, and not with its pages. */
  startsWithChanges?: boolean;
  open: (file?: string) => void;
}

export function Preview(props: Props): ReactNode {
  const { id } = useThread();
  const { path, info, at, version, startsWithChanges, open } = props;
  const [view, setView] = useState<View>(startsWithChanges ? "changes" : "usual");
  const isSource = view === "source";
  const toggle = (other: View): { "aria-pressed": boolean; onClick: () => void } => ({
    "aria-pressed": view === other,
    onClick: () => setView(view === other ? "usual" : other),
  });
  const [isBroken, setBroken] = useState(false);
  const kindOfDocument = documentKind(path);
  const kind = KINDS.find(([, pattern]) => pattern.test(path))?.[0] ?? "text";
  const [src, download] = [fileUrl(id, path, { at, version }), fileUrl(id, path, { at, download: true })];
  const opaque = (
    <Empty
      icon={FileQuestion}
      title={t("There is no preview of this file", "无法预览此文件")}
      action={
        <a href={download} download className={buttonStyle()}>
          {t("Download", "下载")}
        </a>
      }
    />
  );
  const content = (): ReactNode => {
    const media = { src, onError: () => setBroken(true) };
    if (!info)
      return (
        <Empty icon={FileX} title={t("The file is not there", "文件不存在")}>
          {t("It was moved or deleted, or a rewind took it back.", "它已被移动、删除，或已随回退撤销。")}
        </Empty>
      );
    const source = { path, at, version };
    if (view === "changes") return <Changes source={source} />;
    if (view === "browser") return <BrowserViewer source={source} />;
    if (kindOfDocument) return kindOfDocument === "workbook" ? <Workbook source={source} /> : <Pages source={source} />;
    if (kind === "opaque" || isBroken) return opaque;
    if (kind === "image")
      return <img {...media} alt={baseName(path)} className="m-auto max-w-[calc(100%-2rem)] rounded border bg-white" />;
    if (kind === "audio") return <audio {...media} controls aria-label={path} className="m-auto max-w-full" />;
    if (kind === "video") return <video {...media} controls aria-label={path} className="m-auto max-h-full" />;
    if (kind === "page" && !isSource) return <PagePreview {...props} />;
    return <Text {...props} kind={isSource ? "text" : kind} opaque={opaque} />;
  };
  return (
    <>
      <div className="flex h-11 shrink-0 items-center gap-1 border-b px-2">
        <IconButton icon={ArrowLeft} label={t("All files", "全部文件")} onClick={() => open()} />
        <p className="truncate font-medium" title={path}>
          {path}
        </p>
        <p className="mr-auto ml-1 shrink-0 text-xs text-dim">{info?.size != null && size(info.size)}</p>
        {["markdown", "table", "page"].includes(kind) && (
          <IconButton icon={CodeXml} label={t("Source", "源码")} {...toggle("source")} />
        )}
        {info && kindOfDocument && (
          <Button
            kind="quiet"
            icon={GitCompareArrows}
            className="aria-pressed:bg-hover aria-pressed:text-ink"
            {...toggle("changes")}
          >
            {t("Compare", "对比")}
          </Button>
        )}
        {info && kindOfDocument === "pdf" && navigator.pdfViewerEnabled && (
          <IconButton icon={AppWindow} label={t("The browser's viewer", "浏览器的阅读器")} {...toggle("browser")} />
        )}
        {info && (
          <a
            href={download}
            download
            aria-label={t("Download", "下载")}
            title={t("Download", "下载")}
            className={ICON_BUTTON}
          >
            <Download size={16} />
          </a>
        )}
      </div>
      <div tabIndex={0} className="relative flex min-h-0 flex-1 flex-col overflow-auto">
        {content()}
      </div>
    </>
  );
}

function Text({ path, info, at, version, open, kind, opaque }: Props & { kind: string; opaque: ReactNode }): ReactNode {
  const { id } = useThread();
  const text = useGet<string>(fileUrl(id, path, { at, text: true }), { version, gcTime: 0 });
  const content = (words: string): ReactNode => {
    if (words.includes("\0")) return opaque;
    if (!words) return <Empty icon={FileX} title={t("The file is empty", "文件为空")} />;
    if (kind === "table") return <Table text={words} />;
    if (kind !== "markdown")
      return <Code text={words} language={/\.(\w+)$/.exec(path)?.[1]?.toLowerCase() ?? ""} className="shrink-0" />;
    return (
      <OriginContext value={{ thread: id, folder: path.slice(0, path.lastIndexOf("/")), at, open }}>
        <div className="p-5">
          <Markdown text={words} />
        </div>
      </OriginContext>
    );
  };
  return (
    <>
      {(info?.size ?? Infinity) > TEXT_BYTES && (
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
