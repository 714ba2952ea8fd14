// A message from the server. It is worded for the command line, so a known one is given in words that name a page.

import type { ReactNode } from "react";
import { Link } from "wouter";

import { UNREACHABLE } from "../api/client";
import { useIsReachable } from "../api/connection";
import { useIsAdmin } from "../api/queries";
import { t } from "../preferences";
import { Notice } from "./states";

const PAGES = {
  models: t("Settings › Models", "设置 › 模型"),
  skills: t("Settings › Skills", "设置 › 技能"),
  agents: t("Settings › Agents", "设置 › 智能体"),
};

/** How each is recognised, what is said instead, and the page on which it is mended. */
const KNOWN: [pattern: RegExp, words: string, page?: keyof typeof PAGES][] = [
  [/refused the API key/, t("The provider refused the API key.", "服务商拒绝了这个 API 密钥。"), "models"],
  [
    /wants an API key|^model `.*` needs the environment variable/i,
    t("The model has no API key.", "模型缺少 API 密钥。"),
    "models",
  ],
  [
    /is out of credit/,
    t(
      "The account at the provider is out of credit. Add some, or use another model.",
      "服务商账户余额不足。请充值，或改用其他模型。",
    ),
    "models",
  ],
  [
    /does not (know|have) the model/,
    t("The provider has no model of this name.", "服务商没有这个名称的模型。"),
    "models",
  ],
  [
    /is not a model's address|^model `.*answered with a web page/i,
    t("The address does not lead to a model's API.", "接口地址不是模型的 API。"),
    "models",
  ],
  [
    /^model `.*(cannot connect to|cannot reach)/i,
    t("The provider cannot be reached. Check its address and the network.", "无法连接到服务商，请检查接口地址和网络。"),
    "models",
  ],
  [
    /^model `.*(made no progress for|gave no answer within)/i,
    t("The provider did not answer in time.", "服务商长时间没有响应。"),
    "models",
  ],
  [
    /the prompt is too long/,
    t("The model's context window is smaller than it is set to be.", "模型实际的上下文窗口小于设置的值。"),
    "models",
  ],
  [/^model `.*refused an image/i, t("The model does not take images.", "该模型不接受图像。"), "models"],
  [/^no model (is set up|was found)/i, t("No model is set up.", "尚未配置模型。"), "models"],
  [
    /^no model is named|is not one of the `models`: /i,
    t("A model that is needed is not in the list of models.", "所需的模型不在模型列表中。"),
    "models",
  ],
  [
    /a limit on cost cannot be kept/i,
    t("A limit on cost needs prices for every model, in one currency.", "费用上限要求所有模型都设置了同一币种的价格。"),
    "models",
  ],
  [/^there is no agent `/i, t("The agent that was chosen no longer exists.", "所选的智能体已不存在。"), "agents"],
  [
    /Python libraries are missing/,
    t("The skills' Python libraries are not installed.", "技能所需的 Python 库尚未安装。"),
    "skills",
  ],
  [
    /^this account is disabled/i,
    t("This account is disabled. Ask an admin to enable it.", "此账号已停用，请联系管理员启用。"),
  ],
  [/^the address or the password is wrong/i, t("The address or the password is wrong.", "邮箱或密码不正确。")],
  [
    /^too many failed attempts/i,
    t(
      "There were too many failed attempts. Try again in 15 minutes, or ask an admin for a new password.",
      "失败次数过多。请 15 分钟后再试，或请管理员重设密码。",
    ),
  ],
];

interface Props {
  text: string;
  /** What happened, such as "The run failed: ". */
  lead?: string;
  tone?: "bad" | "warn";
  /** It is shown in the form that mends it, so no page is named. */
  isMendedHere?: boolean;
  children?: ReactNode;
}

export function Problem({ text, lead = "", tone = "bad", isMendedHere, children }: Props): ReactNode {
  const isReachable = useIsReachable();
  const [, words, page] = KNOWN.find(([pattern]) => pattern.test(text)) ?? [];
  if (text === UNREACHABLE && isReachable)
    return <Notice tone="warn">{t("The server is back. Try again.", "服务器已恢复，请重试。")}</Notice>;
  return (
    <Notice tone={tone}>
      <p>
        {lead}
        {words ?? withCode(text)} {page && !isMendedHere && <WhereToMend page={page} />}
      </p>
      {page && (
        <details className="mt-1 text-xs text-dim">
          <summary>{t("Details", "详情")}</summary>
          {withCode(text)}
        </details>
      )}
      {children}
    </Notice>
  );
}

function withCode(text: string): ReactNode {
  return text.split("`").map((part, index) => (index % 2 ? <code key={index}>{part}</code> : part));
}

function WhereToMend({ page }: { page: keyof typeof PAGES }): ReactNode {
  if (!useIsAdmin() && page !== "agents")
    return t(`An admin can fix this in ${PAGES[page]}.`, `管理员可在“${PAGES[page]}”中处理。`);
  return (
    <Link href={`/app/settings/${page}`} className="link">
      {t(`Open ${PAGES[page]}`, `打开“${PAGES[page]}”`)}
    </Link>
  );
}
