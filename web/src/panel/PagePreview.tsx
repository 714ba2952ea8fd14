// An HTML file in a frame that has no origin, so that its scripts cannot reach this page or act as the user.

import { useQuery } from "@tanstack/react-query";
import { useState, type ReactNode } from "react";

import { api } from "../api/client";
import { holderUrl, type Source } from "../api/files";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Button } from "../ui/controls";
import { Loaded, Loading, Notice } from "../ui/states";

const PROBE_TIMEOUT_MS = 10_000;

/** Whether this browser obeys the header that keeps a preview from WebRTC, by which it could send out what it reads. */
function blocksWebRtc(): Promise<boolean> {
  const frame = Object.assign(document.createElement("iframe"), { src: "/preview/probe", hidden: true });
  const listening = new AbortController();
  return new Promise<boolean>((resolve) => {
    const take = ({ source, data }: MessageEvent): void =>
      source === frame.contentWindow ? resolve(data.isBlocked === true) : undefined;
    addEventListener("message", take, listening);
    setTimeout(() => resolve(false), PROBE_TIMEOUT_MS);
    document.body.append(frame);
  }).finally(() => {
    listening.abort();
    frame.remove();
  });
}

export function PagePreview({ source }: { source: Source }): ReactNode {
  const { holder, path, at, revision } = source;
  const isIsolated = useQuery({ queryKey: ["probe"], queryFn: blocksWebRtc, staleTime: "static" }).data;
  const preview = useQuery({
    queryKey: ["preview", source],
    queryFn: () => api<Schema["Preview"]>(`POST ${holderUrl(holder)}/previews`, { path, at, revision }),
    staleTime: "static",
    gcTime: 0,
  });
  // Consent is for one address, so a page that has been rewritten needs it again.
  const [trusted, setTrusted] = useState<string>();
  if (isIsolated === undefined) return <Loading />;
  const frame = ({ url }: Schema["Preview"]): ReactNode => {
    const sandbox = isIsolated || trusted === url ? "allow-scripts" : "";
    const run = <Button onClick={() => setTrusted(url)}>{t("Run its scripts", "运行脚本")}</Button>;
    return (
      <>
        <iframe key={sandbox} src={url} title={path} sandbox={sandbox} className="flex-1 bg-white" />
        {isIsolated ? (
          <p className="border-t px-3 py-1.5 text-xs text-dim">
            {t(
              "This page is isolated, and can load only files from its folder.",
              "此页面已被隔离，只能加载其所在文件夹中的文件。",
            )}
          </p>
        ) : (
          <div className="border-t p-2">
            <Notice tone="warn" action={!sandbox && run}>
              {!sandbox && t("This page's scripts are off. ", "此页面的脚本已停用。")}
              {t(
                "In this browser, a script could send the files in its folder to another site.",
                "在当前浏览器中，脚本可能把所在文件夹中的文件发送到其他网站。",
              )}
            </Notice>
          </div>
        )}
      </>
    );
  };
  return <Loaded from={preview}>{frame}</Loaded>;
}
