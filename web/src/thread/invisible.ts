// Characters that show nothing, pass for a space, or reorder their neighbours. Nobody should approve them unseen.

const INVISIBLE = /(?![\n\t \u3000])[\p{Cc}\p{Cf}\p{Z}\p{Default_Ignorable_Code_Point}]/gu;

/** Writes each as the terminal does, such as `\u{202e}`. */
export function spelledOut(text: string): string {
  return text.replace(INVISIBLE, (found) => (found === "\r" ? "\\r" : `\\u{${found.codePointAt(0)!.toString(16)}}`));
}

/** The same for every text and key in a JSON value. */
export function allSpelledOut<T>(value: T): T {
  if (typeof value === "string") return spelledOut(value) as T;
  if (Array.isArray(value)) return value.map(allSpelledOut) as T;
  if (!value || typeof value !== "object") return value;
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [spelledOut(key), allSpelledOut(item)])) as T;
}

/** JSON in which they are escaped, so that it can be edited and read back. */
export function visibleJson(value: unknown): string {
  const escape = (unit: string): string => `\\u${unit.charCodeAt(0).toString(16).padStart(4, "0")}`;
  return JSON.stringify(value, null, 2).replace(INVISIBLE, (found) => found.split("").map(escape).join(""));
}
