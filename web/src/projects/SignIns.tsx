// The sites at which the user has kept the browser signed in for a project.

import { KeyRound } from "lucide-react";
import type { ReactNode } from "react";

import { api, url } from "../api/client";
import { projectUrl } from "../api/files";
import { useGet } from "../api/queries";
import type { Schema } from "../api/types";
import { moment } from "../format";
import { t } from "../preferences";
import { Item, List, Remove, Section } from "../settings/parts";
import { Empty, Loaded } from "../ui/states";

export function SignIns({ project }: { project: string }): ReactNode {
  const address = `${projectUrl(project)}/sign-ins`;
  const signIns = useGet<Schema["KeptSignIn"][]>(address);
  const empty = (
    <Empty icon={KeyRound} title={t("No kept sign-ins", "没有保留的登录状态")}>
      {t(
        "Take over a thread's browser, sign in, and keep the sign-in when you hand back.",
        "接管会话的浏览器并登录，交还时即可选择保留登录状态。",
      )}
    </Empty>
  );
  const list = (all: Schema["KeptSignIn"][]): ReactNode => (
    <List empty={empty}>
      {all.map(({ site, kept_at: keptAt }) => (
        <Item key={site} title={site} detail={t(`Kept ${moment(keptAt)}`, `保留于 ${moment(keptAt)}`)}>
          <Remove name={site} verb={t("Forget", "忘记")} remove={() => api(`DELETE ${address}${url`/${site}`}`)}>
            <p>
              {t(
                "Your threads in this project will no longer be signed in there. The site itself is not told.",
                "你在此项目中的会话将不再保持该网站的登录状态。网站本身不会收到通知。",
              )}
            </p>
          </Remove>
        </Item>
      ))}
    </List>
  );
  return (
    <Section
      title={t("Your sign-ins", "你的登录状态")}
      about={t(
        "In your threads of this project, the agent's browser is signed in to these sites. Other members do not get them.",
        "在你于此项目的会话中，智能体的浏览器已登录这些网站。其他成员无法使用。",
      )}
    >
      <Loaded from={signIns}>{list}</Loaded>
    </Section>
  );
}
