// Offers the browser's notifications at the moment when they would help: while the user waits for a long run.

import { useEffect, useState, type ReactNode } from "react";

import { t } from "../preferences";
import { Button } from "../ui/controls";
import { Notice } from "../ui/states";
import { canBrowserNotify, setNotificationMode, useNotificationMode } from "./notifications";

const LONG_RUN_MS = 15_000;

/** Mount it while a run works. */
export function NotificationOffer(): ReactNode {
  const mode = useNotificationMode();
  const [isLong, setLong] = useState(false);
  useEffect(() => {
    const timer = setTimeout(() => setLong(true), LONG_RUN_MS);
    return () => clearTimeout(timer);
  }, []);
  if (!isLong || mode || !canBrowserNotify()) return null;
  const answers = (
    <div className="flex gap-1">
      <Button kind="quiet" onClick={() => setNotificationMode("page")}>
        {t("No, thanks", "不用了")}
      </Button>
      <Button onClick={() => setNotificationMode("browser")}>{t("Notify me", "通知我")}</Button>
    </div>
  );
  return (
    <Notice tone="info" action={answers}>
      {t("Get a notification when a run ends or needs you?", "运行结束或需要你处理时，要通知你吗？")}
    </Notice>
  );
}
