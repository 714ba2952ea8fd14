// A model's Markdown. HTML in it is shown as text, and it can load nothing from another host.

import { ImageOff } from "lucide-react";
import { Suspense, createContext, lazy, memo, use, useId, type ComponentProps, type ReactNode } from "react";
import Renderer, { type Components, type ExtraProps, type Options } from "react-markdown";
import cjk from "remark-cjk-friendly";
import gfm from "remark-gfm";
import maths from "remark-math";

import { projectFile, sourceUrl, threadFile } from "../api/files";
import { t } from "../preferences";
import { CitationContext, citationOf, citationPage, pathInProject } from "../projects/citations";
import { CopyButton } from "../ui/controls";
import { Boundary } from "../ui/states";
import { Code } from "./Code";
import { disambiguate, pathInThread } from "./syntax";

const Diagram = lazy(() => import("./Diagram"));
const Formula = lazy(() => import("./Formula"));

/** Parsing more would freeze the page. */
const MAX_CHARACTERS = 300_000;
const PLUGINS: Options["remarkPlugins"] = [
  [gfm, { singleTilde: false }],
  [maths, { singleDollarTextMath: false }],
  cjk,
];

/** Where a text's paths lead. A project's file is in no thread, and its folder begins with `project`. */
export interface Origin {
  thread?: string;
  folder: string;
  at?: string;
  open?: (path: string) => void;
}

export const OriginContext = createContext<Origin | null>(null);

export function ExternalLink(props: ComponentProps<"a">): ReactNode {
  return /^(https?:\/\/|mailto:)/i.test(props.href ?? "") ? (
    <a target="_blank" rel="noreferrer noopener" {...props} />
  ) : (
    <span>{props.children}</span>
  );
}

function Anchor({ href = "", children, id, "aria-label": label }: ComponentProps<"a">): ReactNode {
  const origin = use(OriginContext);
  const citations = use(CitationContext);
  const path = origin && pathInThread(href, origin.folder);
  const citation = path && citationOf(path, href);
  if (href.startsWith("#"))
    return (
      <a href={href} id={id} aria-label={label}>
        {children}
      </a>
    );
  if (citation && citations)
    return (
      <a
        href={citationPage(citations.project, citation)}
        title={citation.path}
        onClick={(event) => {
          if (event.ctrlKey || event.metaKey || event.shiftKey) return;
          event.preventDefault();
          citations.open(citation);
        }}
      >
        {children}
      </a>
    );
  if (path && origin.thread) {
    return (
      <a
        href={sourceUrl(threadFile(origin.thread, path, origin.at))}
        onClick={(event) => {
          event.preventDefault();
          origin.open?.(path);
        }}
      >
        {children}
      </a>
    );
  }
  // DeerFlow's skills cite as [citation:Title](URL).
  const cited = typeof children === "string" && /^citation:\s*(.+)/.exec(children)?.[1];
  return cited ? (
    <ExternalLink
      href={href}
      title={href}
      className="mx-0.5 rounded-full bg-hover px-2 py-0.5 text-xs text-dim! no-underline!"
    >
      {cited}
    </ExternalLink>
  ) : (
    <ExternalLink href={href} title={href}>
      {children}
    </ExternalLink>
  );
}

/** An image's address can carry data out, so one from elsewhere is only offered as a link. */
function Image({ src = "", alt = "" }: ComponentProps<"img">): ReactNode {
  const origin = use(OriginContext);
  const path = origin && pathInThread(src, origin.folder);
  const project = use(CitationContext)?.project;
  const inProject = path && pathInProject(path);
  const source = inProject
    ? project && projectFile(project, inProject)
    : path && origin.thread && threadFile(origin.thread, path, origin.at);
  if (source)
    return <img src={sourceUrl(source)} alt={alt} className="my-2! max-h-[32rem] rounded-lg border bg-white" />;
  const host = /^https?:\/\/([^/?#]+)/i.exec(src)?.[1];
  return (
    <ExternalLink
      href={src}
      title={src}
      className="inline-flex items-center gap-1.5 rounded-lg border px-2 py-1 text-[13px] no-underline!"
    >
      {host && <ImageOff size={14} className="shrink-0" />}
      {alt || t("Image", "图片")}
      {host && <span className="font-normal text-dim">{t(`Open on ${host}`, `在 ${host} 打开`)}</span>}
    </ExternalLink>
  );
}

function Later({ fallback, children }: { fallback: ReactNode; children: ReactNode }): ReactNode {
  return (
    <Boundary fallback={fallback}>
      <Suspense fallback={fallback}>{children}</Suspense>
    </Boundary>
  );
}

function Block({ node }: ExtraProps): ReactNode {
  const code = node?.children[0];
  if (code?.type !== "element") return null;
  const text = code.children
    .map((child) => (child.type === "text" ? child.value : ""))
    .join("")
    .replace(/\n$/, "");
  const language = /language-([^,]+)/.exec(String(code.properties.className))?.[1] ?? "";
  const listing = (
    <div className="not-prose my-3 overflow-hidden rounded-xl border bg-side">
      <div className="flex min-h-8 items-center justify-between border-b pl-3 text-xs text-dim">
        <span>{language}</span>
        <CopyButton text={text} />
      </div>
      <Code text={text} language={language} className="whitespace-pre!" />
    </div>
  );
  if (language === "math")
    return (
      <Later fallback={listing}>
        <Formula source={text} isBlock />
      </Later>
    );
  return language === "mermaid" ? (
    <Later fallback={listing}>
      <Diagram source={text} fallback={listing} />
    </Later>
  ) : (
    listing
  );
}

const COMPONENTS: Components = {
  a: Anchor,
  img: Image,
  pre: Block,
  code: ({ className, children }) =>
    className?.includes("math-inline") ? (
      <Later fallback={children}>
        <Formula source={String(children)} />
      </Later>
    ) : (
      <code>{children}</code>
    ),
  table: ({ children }) => (
    <div tabIndex={0} className="my-3 overflow-x-auto">
      <table>{children}</table>
    </div>
  ),
  input: ({ checked }) => <input type="checkbox" checked={checked} disabled aria-label={t("Done", "已完成")} />,
};

export const Markdown = memo(function Markdown({ text }: { text: string }): ReactNode {
  const footnotes = { clobberPrefix: useId(), footnoteLabel: t("Sources", "来源") };
  const plain = <p className="whitespace-pre-wrap">{text}</p>;
  return (
    <div className="markdown">
      <Boundary fallback={plain}>
        {text.length > MAX_CHARACTERS ? (
          plain
        ) : (
          <Renderer remarkPlugins={PLUGINS} components={COMPONENTS} remarkRehypeOptions={footnotes}>
            {disambiguate(text)}
          </Renderer>
        )}
      </Boundary>
    </div>
  );
});
