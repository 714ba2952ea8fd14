// How models write formulas, addresses and paths.

const PARTS = new RegExp(
  [
    // The address of a project's file, in which a model may have left spaces.
    /\]\(\/mnt\/user-data\/project\/(?:[^()\n"]|\([^()\n]{0,200}\)){1,2000}\)/,
    // Left as they are: fenced code, inline code, a link's address, $$ and \$.
    /^[ \t]*(`{3,}|~{3,})[^]*?(?:^[ \t]*\1|(?![^]))|`[^`\n]+`|\]\([^\s)]{1,2000}\)|\$\$[^]{1,5000}?\$\$|\\\$/,
    /^([ \t]*)\\\[([^]{1,5000}?)\\\][ \t]*$/,
    /\\\((.{1,1000}?)\\\)/,
    // Stricter than Pandoc, so that "$5 and $10", "($M) and ($M)" and "$HOME:$PATH" are no formulas.
    /\$([^\s$)\],.;:，。）、](?:[^$\n`]{0,1000}[^\s$\\`])?)\$(?![A-Za-z\d])/,
    // A bare address, and the mark that ends it, unless that is in a link's label.
    /(?<![<[])(https?:\/\/[^\s<>`|[\]*，。；：！？、（）「」“”]{1,2000})(?=([，。；：！？、（）「」“”](?![^[\]\n]{0,500}\]\())?)/,
  ]
    .map((part) => part.source)
    .join("|"),
  "gm",
);

/**
 * Writes every formula between double dollars, the one form that cannot be taken for a price. Ends a bare address at
 * Chinese punctuation, where GFM would go on to the next space. Escapes the spaces in a link to a project's file.
 */
export function disambiguate(text: string): string {
  return text.replace(PARTS, (whole, _, ...groups: (string | undefined)[]) => {
    const [indent, block, inline, single, address, mark] = groups;
    if (whole.startsWith("](")) return whole.replace(/ +\)$/, ")").replaceAll(" ", "%20");
    if (address) return mark && !/[_~.,)]$/.test(address) ? `<${address}>` : whole;
    if (block) return `${indent}$$\n${indent}${block.trim()}\n${indent}$$`;
    return (inline ?? single) ? `$$${(inline ?? single)!.trim()}$$` : whole;
  });
}

/** Such as `outputs/a.png`, for an address in a text that lies in `folder`. Null if it is none of the thread's files. */
export function pathInThread(address: string, folder: string): string | null {
  if (!address || /^([a-z][a-z\d+.-]*:|[/\\]{2}|#)/i.test(address)) return null;
  const base = folder === "outputs" && /^(outputs|uploads|workspace)\//.test(address) ? "" : `${folder}/`;
  try {
    const { pathname } = new URL(address, `file:///mnt/user-data/${base.split("/").map(encodeURIComponent).join("/")}`);
    const path = /^\/mnt\/user-data\/(.+)/.exec(decodeURIComponent(pathname))?.[1];
    return path && !path.split("/").includes("..") ? path : null;
  } catch {
    return null;
  }
}
