// The history of a project's file.

import { Undo2 } from "lucide-react";
import { use, type ReactNode } from "react";

import { api } from "../api/client";
import { projectFile, projectUrl } from "../api/files";
import { useAction, useGet } from "../api/queries";
import { moment, size } from "../format";
import { DownloadLink } from "../panel/Preview";
import { t } from "../preferences";
import { Badge, Button } from "../ui/controls";
import { toast } from "../ui/toasts";
import { CitationContext } from "./citations";
import { Author } from "./parts";
import { mayWrite, type FileVersion, type Project } from "./project";

export function Versions({
  project,
  versions,
  shown,
}: {
  project: string;
  versions: FileVersion[];
  shown: FileVersion;
}): ReactNode {
  const citations = use(CitationContext)!;
  const details = useGet<Project>(projectUrl(project)).data;
  const restore = useAction(async ({ path, revision }: FileVersion) => {
    await api(`POST ${projectUrl(project)}/restore`, { path, revision });
    toast(t("Restored, as the newest version.", "已恢复为最新版本。"));
  });
  const item = (version: FileVersion, index: number): ReactNode => {
    const { path, revision, content, at } = version;
    const name = t(`Revision ${revision}`, `修订 ${revision}`);
    const differs = content?.hash !== versions[0]!.content?.hash;
    return (
      <li key={revision} className="flex flex-wrap items-center justify-end gap-x-1 py-2.5 pr-2 pl-4">
        <div className="min-w-0 flex-1 basis-48">
          <p className="flex flex-wrap items-center gap-x-2 font-medium">
            {moment(at)}
            {!content && <Badge tone="bad">{t("Deleted or moved", "已删除或移动")}</Badge>}
            {content && !index && <Badge tone="good">{t("Current", "当前版本")}</Badge>}
          </p>
          <p className="text-[13px] wrap-anywhere text-dim">
            <Author version={version} /> · {name}
            {content && ` · ${size(content.size)}`}
          </p>
        </div>
        <div className="flex items-center">
          {content && revision !== shown.revision && (
            <Button
              kind="quiet"
              aria-label={t("Open ", "打开") + name}
              onClick={() => citations.open({ path, revision })}
            >
              {t("Open", "打开")}
            </Button>
          )}
          {content && differs && details && mayWrite(details) && (
            <Button
              kind="quiet"
              icon={Undo2}
              aria-label={t("Restore ", "恢复") + name}
              disabled={restore.isPending}
              onClick={() => restore.mutate(version)}
            >
              {t("Restore", "恢复")}
            </Button>
          )}
          {content && <DownloadLink source={projectFile(project, path, revision)} />}
        </div>
      </li>
    );
  };
  return <ol className="divide-y">{versions.map(item)}</ol>;
}
