// What a call of one of the browser's tools did, in a few words.

import {
  ArrowLeft,
  Camera,
  Download,
  FileText,
  Globe,
  Hand,
  Hourglass,
  Keyboard,
  ListChecks,
  MessageSquare,
  MousePointerClick,
  MoveVertical,
  PanelsTopLeft,
  Printer,
  ScrollText,
  Upload,
  X,
  type LucideIcon,
} from "lucide-react";

import type { Call, Item } from "../api/types";
import { t } from "../preferences";

/** An element is looked for in the results of this many items before its call. */
const SEARCHED_ITEMS = 60;

/** Each tool's sign and verb, and the argument that says most. */
export const BROWSER_TOOLS: Record<string, [LucideIcon, string, string]> = {
  browser_navigate: [Globe, t("Browse", "浏览"), "url"],
  browser_snapshot: [FileText, t("Look at the page", "查看页面"), "find"],
  browser_get_text: [FileText, t("Read the page", "阅读页面"), ""],
  browser_click: [MousePointerClick, t("Click", "点击"), ""],
  browser_type: [Keyboard, t("Fill in", "填写"), "text"],
  browser_select: [ListChecks, t("Choose", "选择"), "options"],
  browser_press: [Keyboard, t("Press", "按键"), "key"],
  browser_scroll: [MoveVertical, t("Scroll", "滚动"), "direction"],
  browser_back: [ArrowLeft, t("Go back", "后退"), ""],
  browser_wait: [Hourglass, t("Wait for the page", "等待页面"), "text"],
  browser_dialog: [MessageSquare, t("Answer the page's dialog", "回应页面对话框"), "text"],
  browser_upload: [Upload, t("Upload", "上传"), "paths"],
  browser_download: [Download, t("Download", "下载"), ""],
  browser_tabs: [PanelsTopLeft, t("Tabs", "标签页"), "action"],
  browser_console: [ScrollText, t("Read the console", "查看控制台"), ""],
  browser_screenshot: [Camera, t("Take a screenshot", "截图"), "filename"],
  browser_pdf: [Printer, t("Print to PDF", "打印为 PDF"), "filename"],
  browser_hand_over: [Hand, t("Ask you to take over", "请你接管"), "reason"],
  browser_close: [X, t("Close the browser", "关闭浏览器"), ""],
};

/** The element that a call acts on: its name in the newest result that showed it as `[button 4: Save]`, or its number. */
export function elementOf(call: Call, items: Item[]): string | undefined {
  const reference = Object.hasOwn(BROWSER_TOOLS, call.tool) && /"ref"\s*:\s*"?(\d+)/.exec(call.arguments)?.[1];
  if (!reference) return;
  const shown = new RegExp(`\\[[a-z]+ ${reference}: ([^\\]\\n]{1,200}?)(?: = | \\(|\\])`);
  const end = items.findLastIndex(({ id }) => id === call.id);
  for (const item of items.slice(Math.max(end - SEARCHED_ITEMS, 0), Math.max(end, 0)).reverse()) {
    const name = item.kind === "call" && item.tool.startsWith("browser_") && shown.exec(item.result?.text ?? "")?.[1];
    if (name) return name;
  }
  return `[${reference}]`;
}
