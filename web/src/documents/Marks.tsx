// The marks with which the server keeps formatting that changes what a text means: 10² is not 102.

import { Fragment, type ReactNode } from "react";

import { t } from "../preferences";

const MARKED = /<(sup|sub|s|hidden)>(.*?)<\/\1>/s;

export type Mark = "sup" | "sub" | "s" | "hidden" | "ins" | "del" | "heading" | "note";

export function marked(content: ReactNode, mark: Mark): ReactNode {
  switch (mark) {
    case "sup":
      return <sup>{content}</sup>;
    case "sub":
      return <sub>{content}</sub>;
    case "s":
      return <s>{content}</s>;
    case "hidden":
      return (
        <span title={t("Hidden text", "隐藏的文字")} className="text-dim italic underline decoration-dotted">
          {content}
        </span>
      );
    case "ins":
      return <span className="text-info underline underline-offset-3">{content}</span>;
    case "del":
      return <s className="text-info">{content}</s>;
    case "heading":
      return <b className="font-semibold">{content}</b>;
    case "note":
      return <span className="mx-0.5 inline-block rounded border border-current/30 px-1 text-xs">{content}</span>;
  }
}

/** A cell's text. Whatever is not one of its four marks stays text. */
export function CellText({ text }: { text: string }): ReactNode {
  // Splitting gives a plain text, a mark's name and the marked text in turn.
  return text.split(MARKED).map((part, index, parts) => (
    <Fragment key={index}>
      {index % 3 === 0 && part}
      {index % 3 === 2 && marked(<CellText text={part} />, parts[index - 1] as Mark)}
    </Fragment>
  ));
}
