// The field for a project's name, and the refusals of a name in the user's language.

import { hasCode } from "../api/client";
import { t } from "../preferences";

export const NAME_FIELD = {
  name: "name",
  label: t("Name", "名称"),
  required: true,
  maxLength: 100,
  autoComplete: "off",
  pattern: String.raw`\s*[^\-.\/\s][^\/]*`,
  title: t("A name has no “/”, and does not begin with “-” or “.”.", "名称不能包含“/”，也不能以“-”或“.”开头。"),
};

export function explainName(error: Error): never {
  throw hasCode(error, "conflict")
    ? new Error(t("You already have a project of this name.", "你已有同名的项目。"))
    : error;
}
