//! A thread's rules, when a server with other rules takes it up.

use super::*;

const STRICT: [&str; 2] = ["--config", "strict.json"];

/// Thread `t` was begun at the command line under strict rules, and waits for an approval.
fn begun_under_strict_rules() -> Rig {
    let steps = vec![write("asked", "x"), write("denied", "x")];
    let rig = mending(steps, vec![write("denied", "again")]);
    let mut strict = rig.config.clone();
    let rule = |name| json!([format!("/mnt/user-data/workspace/{name}")]);
    strict["permissions"] = json!({"filesystem": {"write": {"ask": rule("asked"), "deny": rule("denied")}}});
    rig.put("strict.json", strict.to_string());
    Running::new(&mut rig.unconfigured(&[&["run", JOB, "--thread", "t", "--user", ANN], &STRICT[..]].concat()))
        .exits(3);
    rig
}

#[test]
fn a_thread_keeps_its_rules_until_its_user_names_others() {
    let rig = begun_under_strict_rules();
    let served = rig.serve();
    let ann = served.ann();
    let approval = ann.get("/api/v1/approvals")[0]["id"].clone();
    ann.ok(&format!("POST /api/v1/approvals/{}", approval.as_str().unwrap()), json!({"answer": "once"}));
    wait_until("it is done", || ann.get("/api/v1/threads/t")["status"] == "done");
    assert!(rig.working("user-data/workspace/asked").exists() && !rig.working("user-data/workspace/denied").exists());

    drop(served);
    rig.ok(&["run", "Again.", "--thread", "t", "--user", ANN]);
    assert!(rig.working("user-data/workspace/denied").exists());
}

#[test]
fn a_servers_own_threads_follow_its_rules_as_they_change() {
    let rig = mending(vec![write("a", "x")], vec![write("a", "y")]);
    let mut rig = rig.with("permissions", json!({"tools": {"deny": ["write_file"]}}));
    let served = rig.serve();
    let key = format!("Bearer {}", served.key_for(&[ANN]));
    served.stranger().with("authorization", &key).run("t", JOB, json!({}));
    assert!(!rig.working("user-data/workspace/a").exists());
    drop(served);

    rig.config["permissions"] = json!({});
    rig.serve().stranger().with("authorization", &key).run("t", "Again.", json!({}));
    assert!(rig.working("user-data/workspace/a").exists());
}
