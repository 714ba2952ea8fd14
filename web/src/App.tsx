// The pages, by their addresses.

import { Compass } from "lucide-react";
import { Suspense, lazy, type ReactNode } from "react";
import { Link, Route, Switch, useLocation } from "wouter";

import { useSignIn } from "./api/queries";
import { t } from "./preferences";
import { Inbox } from "./shell/Inbox";
import { Page, Shell } from "./shell/Shell";
import { Home } from "./start/Home";
import { SignIn } from "./start/SignIn";
import { ThreadPage } from "./thread/ThreadPage";
import { buttonStyle } from "./ui/controls";
import { Boundary, Empty, Loaded, Loading } from "./ui/states";

const Dashboard = lazy(() => import("./dashboard/Dashboard"));
const ProjectList = lazy(() => import("./projects/ProjectList"));
const ProjectPage = lazy(() => import("./projects/ProjectPage"));
const Settings = lazy(() => import("./settings/Settings"));

export function App(): ReactNode {
  const [path] = useLocation();
  const signIn = useSignIn();
  return (
    <Loaded from={signIn}>
      {(user) =>
        !user || path === "/setup" ? (
          <SignIn />
        ) : (
          <Shell user={user}>
            <Boundary key={path}>
              <Suspense fallback={<Loading />}>
                <Switch>
                  <Route path="/" component={Home} />
                  <Route path="/app/threads/:id">{({ id }) => <ThreadPage id={id} />}</Route>
                  <Route path="/app/projects">
                    <ProjectList />
                  </Route>
                  <Route path="/app/projects/:id">{({ id }) => <ProjectPage id={id} />}</Route>
                  <Route path="/app/inbox" component={Inbox} />
                  <Route path="/app/dashboard">
                    <Dashboard />
                  </Route>
                  <Route path="/app/settings/:page?">{({ page }) => <Settings page={page} />}</Route>
                  <Route component={Lost} />
                </Switch>
              </Suspense>
            </Boundary>
          </Shell>
        )
      }
    </Loaded>
  );
}

function Lost(): ReactNode {
  return (
    <Page title={t("Not found", "未找到")}>
      <Empty
        icon={Compass}
        title={t("There is no such page", "没有这个页面")}
        action={
          <Link href="/" className={buttonStyle()}>
            {t("New task", "新任务")}
          </Link>
        }
      />
    </Page>
  );
}
