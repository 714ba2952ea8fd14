// The first page: a new task, or what has to be set up before one.

import { Play } from "lucide-react";
import type { ReactNode } from "react";
import { useLocation, useSearchParams } from "wouter";

import { api } from "../api/client";
import { useAction, useChoices, useIsAdmin, useThreads } from "../api/queries";
import type { Schema } from "../api/types";
import { t } from "../preferences";
import { Page } from "../shell/Shell";
import { Composer } from "../thread/Composer";
import { useTerms } from "../thread/Terms";
import { Button } from "../ui/controls";
import { Loaded, Notice } from "../ui/states";
import { ModelForm } from "./ModelForm";

export function Home(): ReactNode {
  const [, navigate] = useLocation();
  const [parameters, setParameters] = useSearchParams();
  const choices = useChoices();
  const terms = useTerms();
  const isAdmin = useIsAdmin();
  const threads = useThreads().data;
  const open = (thread: string): void => navigate(`/app/threads/${thread}`);
  const demo = useAction(async () => open((await api<Schema["CreatedThread"]>("POST /api/v1/demo")).thread_id));
  const offer = (
    <div className="flex flex-wrap items-center gap-3 rounded-xl border border-dashed p-4">
      <p className="flex-1 basis-64 text-dim">
        {t(
          "The demo needs no key. Its model is a recording, and its commands really run, in the sandbox.",
          "演示无需密钥：模型的回复是录制好的，命令会在沙箱中真实执行。",
        )}
      </p>
      <Button icon={Play} isBusy={demo.isPending} onClick={() => demo.mutate()}>
        {t("Play the demo", "运行演示")}
      </Button>
    </div>
  );
  const heading = (title: string, text: string): ReactNode => (
    <div className="space-y-1">
      <h2 className="text-2xl font-semibold">{title}</h2>
      <p className="text-dim">{text}</p>
    </div>
  );
  return (
    <Page title={t("New task", "新任务")}>
      <div className="m-auto flex w-full max-w-2xl flex-col gap-5 p-4 pb-[10vh]">
        <Loaded from={choices}>
          {({ models }) =>
            models.length ? (
              <>
                {heading(
                  t("What should get done?", "要完成什么任务？"),
                  t(
                    "Hand over the job with its files. It goes on when you close this page.",
                    "把任务和文件交给它。关闭此页面后，任务仍会继续。",
                  ),
                )}
                <Composer
                  project={parameters.get("project") || "default"}
                  onProject={(project) => setParameters({ project }, { replace: true })}
                  terms={terms}
                  onSent={open}
                />
                {threads?.length === 0 && offer}
              </>
            ) : (
              <>
                {heading(
                  t("Connect a model", "连接模型"),
                  t(
                    "Your key is stored encrypted on this server, and never enters the sandbox.",
                    "密钥会加密保存在这台服务器上，不会进入沙箱。",
                  ),
                )}
                {isAdmin ? (
                  <div className="card p-5">
                    <ModelForm verb={t("Save and start", "保存并开始")} />
                  </div>
                ) : (
                  <Notice tone="info">
                    {t("No model is set up yet. Ask an admin to add one.", "尚未配置模型，请联系管理员添加。")}
                  </Notice>
                )}
                {offer}
              </>
            )
          }
        </Loaded>
      </div>
    </Page>
  );
}
