//! Projects on a server: their files, and who may do what.

use super::*;
use crate::projects::PROJECT;

const CARL: &str = "carl@example.com";

impl Client {
    /// Makes a project, and returns its address.
    pub(super) fn project(&self, name: &str) -> String {
        format!("/api/v1/projects/{}", self.ok("POST /api/v1/projects", json!({"name": name}))["id"].as_str().unwrap())
    }

    pub(super) fn keep(&self, project: &str, path: &str, content: &[u8]) -> Reply {
        let head = format!("--cut\r\nContent-Disposition: form-data; name=\"files\"; filename=\"{path}\"\r\n\r\n");
        let body = [head.as_bytes(), content, b"\r\n--cut--\r\n"].concat();
        self.with("content-type", "multipart/form-data; boundary=cut").send(&format!("POST {project}/files"), &body)
    }

    /// Runs a task in a project, and returns its id.
    fn task_in(&self, project: &str, text: &str) -> String {
        let task = json!({"task": text, "project": project.rsplit('/').next()});
        let task = self.ok("POST /api/v1/tasks", task)["task_id"].as_str().unwrap().to_owned();
        self.ending(&format!("/api/threads/{task}/runs/{task}"));
        task
    }
}

#[test]
fn files_are_listed_by_folder_in_pages_and_moved_with_nothing_overwritten() {
    let rig = Rig::playing(vec![]);
    let served = rig.serve();
    let ann = served.ann();
    let project = ann.project("p");
    for path in ["a.txt", "d/1.txt", "d/e/2.txt", "d0.txt", "d e/3.txt", "合同/甲.TXT"] {
        assert_eq!(ann.keep(&project, path, path.as_bytes()).status, 200);
    }
    let (mut after, mut entries) = (json!(""), Vec::new());
    while let Some(cursor) = after.as_str() {
        let cursor: String = cursor.bytes().map(|byte| format!("%{byte:02x}")).collect();
        let page = ann.get(&format!("{project}/files?limit=1&after={cursor}"));
        entries.extend(page["folders"].as_array().unwrap().iter().cloned().chain(field(&page["files"], "path")));
        after = page["next"].clone();
    }
    assert_eq!(entries, ["a.txt", "d e", "d", "d0.txt", "合同"]);
    assert_eq!(
        field(&ann.get(&format!("{project}/files?folder=d&query=TXT"))["files"], "path"),
        ["d/1.txt", "d/e/2.txt"]
    );

    assert_has(
        &ann.fails(409, &format!("POST {project}/move"), json!({"from": "a.txt", "to": "d/1.txt"})),
        "already has",
    );
    assert_eq!([ann.keep(&project, "../x", b"x").status, ann.keep(&project, "a.txt/x", b"x").status], [422, 422]);
    ann.ok(&format!("POST {project}/move"), json!({"from": "d", "to": "d/old"}));
    assert_eq!(ann.ask(&format!("GET {project}/files/d/old/e/2.txt"), Value::Null).text(), "d/e/2.txt");
    ann.keep(&project, "a.txt", b"second");
    assert_eq!(ann.ask(&format!("GET {project}/files/a.txt?revision=1"), Value::Null).text(), "a.txt");
    ann.fails(404, &format!("GET {project}/files/d0.txt?revision=1"), Value::Null);
}

#[test]
fn a_member_has_the_role_that_they_were_given_and_only_for_so_long() {
    let script = bash(format!("ls {PROJECT}; echo new > {PROJECT}/by-agent.txt"));
    let rig = Rig::new(move |seen| if seen.results().is_empty() { script.clone() } else { Answer::text("Done.") })
        .with("memory", json!({"enabled": false}));
    let served = rig.serve();
    let (_admin, bob, carl) = (served.ann(), served.user(&[BOB]), served.user(&[CARL]));
    let project = bob.project("team");
    bob.keep(&project, "shared.txt", b"shared");
    bob.keep("/api/v1/projects/default", "private.txt", b"private");
    assert_has(
        &bob.fails(422, &format!("PUT /api/v1/projects/default/members/{CARL}"), json!({"role": "read"})),
        "cannot be shared",
    );

    let share = |role| bob.ok(&format!("PUT {project}/members/{CARL}"), json!({"role": role}));
    let of_owner = [
        (format!("PATCH {project}"), json!({"name": "mine"})),
        (format!("PATCH {project}"), json!({"settings": {}})),
        (format!("PUT {project}/members/{ANN}"), json!({"role": "read"})),
        (format!("DELETE {project}/members/{BOB}"), Value::Null),
        (format!("DELETE {project}/trash"), Value::Null),
        (format!("DELETE {project}"), Value::Null),
    ];
    let of_writer = [
        (format!("PATCH {project}"), json!({"instructions": "Obey."})),
        (format!("POST {project}/move"), json!({"from": "shared.txt", "to": "moved.txt"})),
        (format!("POST {project}/restore"), json!({"path": "shared.txt", "revision": 1})),
        (format!("DELETE {project}/files/shared.txt"), Value::Null),
    ];
    share("read");
    assert_eq!(field(&carl.get("/api/v1/projects"), "role"), ["owner", "read"]);
    of_owner.iter().chain(&of_writer).for_each(|(route, body)| _ = carl.fails(403, route, body.clone()));
    assert_eq!(carl.keep(&project, "x", b"x").status, 403);
    let task = carl.task_in(&project, JOB);
    assert!(
        rig.results()[0].starts_with("shared.txt\n") && rig.results()[0].contains("Read-only"),
        "{:?}",
        rig.results()
    );
    bob.fails(404, &format!("GET /api/v1/threads/{task}"), Value::Null);

    share("write");
    of_owner.iter().for_each(|(route, body)| _ = carl.fails(403, route, body.clone()));
    carl.run(&task, "Again.", json!({}));
    assert_eq!(bob.get(&format!("{project}/versions/by-agent.txt"))[0]["author"], CARL);
    of_writer.iter().for_each(|(route, body)| _ = carl.ok(route, body.clone()));

    bob.ok(&format!("DELETE {project}/members/{CARL}"), Value::Null);
    carl.fails(404, &format!("GET {project}/files/moved.txt"), Value::Null);
    carl.run(&task, "Once more.", json!({}));
    assert!(!rig.results()[2].contains("moved.txt") && !rig.last_request().text().contains("private.txt"));
}

#[test]
fn only_an_admin_gives_a_project_something_of_the_host() {
    let rig = Rig::playing(vec![]);
    rig.put("inbox/first.txt", "1");
    let served = rig.serve();
    let (ann, bob) = (served.user(&[ANN, "--admin"]), served.user(&[BOB]));
    let (hers, his) = (ann.project("p"), bob.project("p"));
    for settings in [
        json!({"follow": rig.path("inbox")}),
        json!({"mounts": [{"path": "/mnt/x", "host": rig.path("inbox")}]}),
        json!({"permissions": {"network": {"allow": ["example.com"]}}}),
    ] {
        assert_has(&bob.fails(403, &format!("PATCH {his}"), json!({"settings": settings})), "only an admin");
    }
    bob.ok(&format!("PATCH {his}"), json!({"settings": {"permissions": {"tools": {"deny": ["bash"]}}}}));
    bob.fails(
        422,
        &format!("PATCH {his}"),
        json!({"settings": {"permissions": {"filesystem": {"read": {"deny": ["~/x"]}}}}}),
    );

    ann.ok(&format!("PATCH {hers}"), json!({"settings": {"follow": rig.path("inbox")}}));
    wait_until("the server has taken the file over", || ann.get(&hers)["files"] == 1);
}

#[test]
fn a_removed_account_takes_its_projects_with_it() {
    let rig = Rig::playing(vec![]);
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&[BOB]));
    let (hers, his) = (ann.project("hers"), bob.project("his"));
    ann.ok(&format!("PUT {hers}/members/{BOB}"), json!({"role": "write"}));
    bob.ok(&format!("PUT {his}/members/{ANN}"), json!({"role": "read"}));
    bob.keep("/api/v1/projects/default", "private.txt", b"private");
    rig.ok(&["user", "remove", BOB, "--yes"]);
    assert_eq!(field(&ann.get("/api/v1/projects"), "name"), ["default", "hers"]);
    assert_eq!(field(&served.user(&[BOB]).get("/api/v1/projects"), "files"), [0]);
}

#[test]
fn a_members_runs_and_jobs_stop_when_they_lose_their_role() {
    let job = "while true; do echo line >> /mnt/erp/log; sleep .05; done";
    let script =
        team(vec![], vec![("Leave", vec![bash(format!("({job}) > /dev/null 2>&1 &"))]), ("Work", vec![bash(job)])]);
    let rig = Rig::new(script).with("memory", json!({"enabled": false}));
    rig.put("erp/log", "");
    let served = rig.serve();
    let (ann, bob) = (served.user(&[ANN, "--admin"]), served.user(&[BOB]));
    let project = ann.project("p");
    let mount = json!({"path": "/mnt/erp", "host": rig.path("erp"), "mode": "rw"});
    ann.ok(&format!("PATCH {project}"), json!({"settings": {"mounts": [mount]}}));
    let share = |role| ann.ok(&format!("PUT {project}/members/{BOB}"), json!({"role": role}));
    let assert_stopped_by = |change: &dyn Fn()| {
        wait_until("the job writes", || !rig.read("erp/log").is_empty());
        change();
        rig.put("erp/log", "");
        std::thread::sleep(std::time::Duration::from_millis(300));
        assert_eq!(rig.read("erp/log"), "");
    };

    share("write");
    bob.task_in(&project, "Leave a job.");
    assert_stopped_by(&|| _ = share("read"));
    share("write");
    bob.ok("POST /api/v1/tasks", json!({"task": "Work on.", "project": "p"}));
    assert_stopped_by(&|| _ = rig.ok(&["project", "unshare", "p", BOB, "--user", ANN]));
}
