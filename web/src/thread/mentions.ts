// The text of mentions. The server reads `@thread:ID` by the same rule: an `@` within an address is no mention.

/** What has been typed after an `@` that ends `text`. An input method may give the full-width `＠`. */
export function typedMention(text: string): string | undefined {
  return /(?<![\w.%+/=-])[@＠]([^\s@＠]{0,60})$/.exec(text.slice(-100))?.[1];
}

export function mentionedThreads(text: string): string[] {
  const found = text.matchAll(/(?<![\w.%+/=-])[@＠]thread[:：]([\w-]{1,64})(?![\w-])/g);
  return [...new Set([...found].map((match) => match[1]!))];
}

export const threadMention = (id: string): string => `@thread:${id}`;

/** `path` is as the agent knows it. */
export const fileMention = (path: string): string => (/\s/.test(path) ? `@${JSON.stringify(path)}` : `@${path}`);
