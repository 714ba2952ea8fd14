//! Searching projects over HTTP, and the server's indexing.

use super::*;
use crate::project_search::{by_keywords, by_meaning, embeddings_api};

fn upload(client: &Client, project: &str, name: &str, content: &[u8]) {
    let head = format!("--b\r\nContent-Disposition: form-data; name=\"files\"; filename=\"{name}\"\r\n\r\n");
    let form = client.with("content-type", "multipart/form-data; boundary=b");
    let reply = form.send(
        &format!("POST /api/v1/projects/{project}/files"),
        &[head.as_bytes(), content, b"\r\n--b--\r\n"].concat(),
    );
    assert!(reply.status < 300, "{}", reply.text());
}

fn found(client: &Client, project: &str, query: &str) -> Vec<Value> {
    field(&client.get(&format!("/api/v1/projects/{project}/search?query={query}"))["hits"], "path")
}

#[test]
fn another_user_and_another_project_get_nothing() {
    let rig = by_keywords();
    let served = rig.serve();
    let (ann, bob) = (served.ann(), served.user(&["bob@example.com"]));
    let id = ann.ok("POST /api/v1/projects", json!({"name": "deals"}))["id"].as_str().unwrap().to_owned();
    upload(&ann, "deals", "plan.txt", b"We buy Acme in May.");
    upload(&ann, "deals", "key.bin", b"\0\x01");
    assert_eq!(found(&ann, "deals", "acme"), ["plan.txt"]);
    assert!(found(&ann, "default", "acme").is_empty() && found(&bob, "default", "acme").is_empty());

    let routes = ["GET @/search?query=acme", "GET @/index", "GET @/index/unreadable", "POST @/index/retry"];
    let refuses_all = || {
        for (route, name) in routes.iter().flat_map(|route| [(route, &*id), (route, "deals")]) {
            bob.fails(404, &route.replace('@', &format!("/api/v1/projects/{name}")), Value::Null);
        }
    };
    refuses_all();
    let membership = format!("/api/v1/projects/{id}/members/bob@example.com");
    ann.ok(&format!("PUT {membership}"), json!({"role": "read"}));
    assert_eq!(found(&bob, &id, "acme"), ["plan.txt"]);
    assert_eq!(field(&bob.get(&format!("/api/v1/projects/{id}/index/unreadable")), "path"), ["key.bin"]);
    bob.fails(403, &format!("POST /api/v1/projects/{id}/index/retry"), Value::Null);
    ann.ok(&format!("DELETE {membership}"), Value::Null);
    refuses_all();

    ann.ok("DELETE /api/v1/projects/deals", Value::Null);
    ann.ok("POST /api/v1/projects", json!({"name": "deals"}));
    assert!(found(&ann, "deals", "acme").is_empty());
}

#[test]
fn a_server_indexes_files_unasked() {
    let api = embeddings_api(|_| {});
    let rig = by_meaning(&api);
    let served = rig.serve();
    let ann = served.ann();
    upload(&ann, "default", "a.txt", b"Our cat is ill.");
    upload(&ann, "default", "b.docx", &std::fs::read(document("zh.docx")).unwrap());
    wait_until("all is indexed", || {
        let state = ann.get("/api/v1/projects/default/index");
        state["passages"].as_u64() > Some(1) && state["waiting_files"] == 0 && state["waiting_passages"] == 0
    });
    // These are the words for "pet" and "logistics".
    assert_eq!(found(&ann, "default", "%E5%AE%A0%E7%89%A9"), ["a.txt"]);
    assert_eq!(found(&ann, "default", "%E7%89%A9%E6%B5%81&limit=1"), ["b.docx"]);
    assert_eq!(ann.refusal("GET /api/v1/projects/default/search?query=", Value::Null).1, "invalid");
    ann.fails(404, "GET /api/v1/projects/default/search?query=cat&folder=nowhere", Value::Null);
}
