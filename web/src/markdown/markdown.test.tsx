import { renderToStaticMarkup } from "react-dom/server";
import { expect, test } from "vitest";

import { Markdown } from "./Markdown";
import { disambiguate, pathInThread } from "./syntax";

test.each([
  ["a $x^2$ and \\(y\\)", "a $$x^2$$ and $$y$$"],
  ["\\[ a = b \\]", "$$\na = b\n$$"],
  ["质能方程$E=mc^2$成立", "质能方程$$E=mc^2$$成立"],
  ["见 https://example.com/图，然后", "见 <https://example.com/图>，然后"],
  ["[a](/mnt/user-data/project/a (1).md#L3) (b)", "[a](/mnt/user-data/project/a%20(1).md#L3) (b)"],
  ...[
    "`[a](/mnt/user-data/project/a b)`",
    '[a](/mnt/user-data/project/a "A title")',
    "| Revenue ($M) | Cost ($M) |",
    "Revenue ($) rose while cost ($) fell",
    "[来源 https://a.example](https://a.example/x)中提到，很好",
    "[官网（https://a.example）](https://a.example)",
    "|https://a.example|官网，可用|",
    "PATH=$HOME/bin:$PATH",
    "https://example.com/?$filter=a&$_top=5",
    "<https://example.com/a>，[https://example.com/b](https://example.com/b)，**https://example.com**，",
    "from $5 to $10",
    "$5，另一个$10",
    "`$a$` \\$b\\$",
    "```sh\necho $A$B\n```",
    "```\n$a$",
    "see \\[1\\] here",
    "$$x$$",
    "[a](/$b$c)",
  ].map((text) => [text, text]),
])("formulas and addresses in %j", (text, unified) => expect(disambiguate(text)).toBe(unified));

test.each([
  ["chart.png", "outputs/a b#", "outputs/a b#/chart.png"],
  ["/mnt/user-data/uploads/%E5%9B%BE.png", "outputs", "uploads/图.png"],
  ["outputs/r.md", "outputs", "outputs/r.md"],
  ["../workspace/x", "outputs", "workspace/x"],
  ...["https://example.com/a", "//example.com/a", "/api/v1/keys", "../../etc", "..%2F..%2Fkeys", "%E0", "#top", ""].map(
    (address) => [address, "outputs", null],
  ),
])("the path of %j in %j", (address, folder, path) => expect(pathInThread(address!, folder!)).toBe(path));

test("emphasis ends before Chinese, a lone tilde is a range, and HTML is text", () => {
  const html = renderToStaticMarkup(
    <Markdown text={"**注意：**见 3~5 与 7~9 <b>x</b> [citation:Page](https://example.com)"} />,
  );
  expect(html).toContain("<strong>注意：</strong>见 3~5 与 7~9 &lt;b&gt;x&lt;/b&gt;");
  expect(html).toMatch(/rel="noreferrer noopener" href="https:\/\/example.com".*>Page<\/a>/);
});
