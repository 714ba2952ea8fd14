// What stands in place of a document while the server converts it, or if it cannot.

import type { UseQueryResult } from "@tanstack/react-query";
import { Download, FileWarning } from "lucide-react";
import type { ReactNode } from "react";

import { sourceUrl, type Source } from "../api/files";
import { t } from "../preferences";
import { Button, Spinner, buttonStyle } from "../ui/controls";
import { Empty } from "../ui/states";

interface Props<T> {
  from: UseQueryResult<T>;
  source: Source;
  children: (data: T) => ReactNode;
}

export function Converted<T>({ from, source, children }: Props<T>): ReactNode {
  if (from.data !== undefined) return children(from.data);
  if (!from.error)
    return (
      <p role="status" className="m-auto flex items-center gap-2 p-8 text-dim">
        <Spinner />
        {t("Opening the document…", "正在打开文档…")}
      </p>
    );
  const actions = (
    <div className="flex gap-2">
      <DownloadButton source={source} />
      <Button kind="quiet" onClick={() => from.refetch()}>
        {t("Try again", "重试")}
      </Button>
    </div>
  );
  return (
    <div role="alert" className="m-auto">
      <Empty icon={FileWarning} title={t("The document cannot be shown", "无法显示此文档")} action={actions}>
        {from.error.message}
      </Empty>
    </div>
  );
}

export function DownloadButton({ source }: { source: Source }): ReactNode {
  return (
    <a href={sourceUrl(source, { download: true })} download className={buttonStyle()}>
      <Download size={15} />
      {t("Download", "下载")}
    </a>
  );
}
