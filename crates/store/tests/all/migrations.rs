//! What the first release stored, opened by this one.

use chital_store::tables::{self, Stored, Table};
use serde_json::{Value, json};

use crate::*;

const ODD: &str = "a\0b \\u0000 \\\0 '北京'";

/// A store in the first release's format, with the thread `t`.
async fn released() -> Site {
    let site = Site::new().await;
    let sqlite = concat!(
        include_str!("../../migrations/0001_journal.sql"),
        include_str!("../../migrations/0002_memory.sql"),
        include_str!("../../migrations/0003_server.sql"),
        "PRAGMA user_version = 3;"
    );
    let postgres = concat!(
        include_str!("../../migrations/postgres/0001_all.sql"),
        "CREATE TABLE chital_format (version BIGINT NOT NULL); INSERT INTO chital_format VALUES (1);"
    );
    if site.database.is_none() {
        std::fs::write(site.folder.path().join("chital.db"), "").unwrap();
    }
    site.either(&format!("PRAGMA journal_mode = WAL; {sqlite}"), postgres).await;
    site.sql("INSERT INTO threads (key, owner, id, created_at, status) VALUES (7, 'default', 't', 1, 'done')").await;
    site
}

#[tokio::test]
async fn the_terms_of_memory_go_into_the_inverted_index() {
    let site = released().await;
    // Each entry has its group and time, a mark, the lengths of its label and terms, the label, and the terms.
    let long = format!("{}012c010200{}", "00".repeat(16), "61".repeat(300));
    let bare = format!("{}000100000062", "00".repeat(16));
    let insert = |open: &str| {
        format!(
            "INSERT INTO memory_shelves (key, owner, kind) VALUES (1, 'default', 'turns');
             INSERT INTO memory_entries (key, shelf, words) VALUES (1, 1, {open}{long}0700000007000000'), (2, 1, {open}{bare}')"
        )
    };
    site.either(&insert("x'"), &insert(r"'\x")).await;
    let memories = site.open().await.unwrap().memories(&Owner::default());
    let turns = memories.search_index(chital_store::memory::Kind::Turns).await.unwrap().unwrap();
    let data: String = turns.data().await.unwrap()[0].bytes.iter().map(|byte| format!("{byte:02x}")).collect();
    assert!(data == long + &bare && turns.has_unindexed() && !turns.index_more().await.unwrap());
    assert!(turns.postings(&[7]).await.unwrap()[0].entries().eq([(1, 2)]));
}

fn quoted(json: &Value) -> String {
    format!("'{}'", json.to_string().replace('\'', "''"))
}

/// Each case is a note's kind and body, its table, and the fields of its row where they differ from the body.
macro_rules! assert_migrated {
    ($($kind:literal, $body:tt => $table:ident $(, $fields:tt)?;)*) => {
        let site = released().await;
        $(site.sql(&format!("INSERT INTO notes VALUES ('default', '{}', 'n', 7, 1000, {})", $kind, quoted(&json!($body)))).await;)*
        let store = site.open().await.unwrap();
        $({
            #[derive(serde::Serialize, serde::Deserialize)]
            struct Fields(serde_json::Map<String, Value>);
            impl Stored for Fields {
                const TABLE: Table = tables::$table;
            }
            let mut rows = store.table::<Fields>().of(&Owner::default()).values().await.unwrap();
            let Fields(mut fields) = rows.pop().expect($kind);
            fields.remove("id");
            let expected = [json!($body) $(, json!($fields))?];
            assert_eq!(Some(&Value::from(fields)), expected.last(), $kind);
        })*
    };
}

#[tokio::test]
async fn every_kind_of_note_moves_into_its_table() {
    let (chat, at) = (json!({"channel": "slack", "answers": ODD}), "2026-01-02T03:04:05.678Z");
    assert_migrated! {
        "agent", {"persona": ODD} => AGENTS, {"definition": {"persona": ODD}};
        "profile", ODD => PREFERENCES, {"value": ODD};
        "skill_history", [{"action": ODD}] => SKILL_HISTORIES, {"changes": [{"action": ODD}]};
        "schedule", {"title": "", "prompt": ODD, "when": {"cron": "0 9 * * *"}, "timezone": "UTC", "is_paused": true,
            "created_at": at, "next_at": at, "report_to": chat} => SCHEDULES;
        "webhook", {"hook": "ab", "body": "{\"a\": 1}", "failures": 3} => WEBHOOK_DELIVERIES;
        "settings", "c2VhbGVk" => SETTINGS, {"sealed": "c2VhbGVk"};
        "former_models", {"old": null} => FORMER_MODELS, {"successors": {"old": null}};
        "removed_user", "12" => REMOVED_USERS, {"removal": "12"};
        "imported", true => IMPORTS, {};
        "upload", ["北京.csv", {"size": 1}] => UPLOADS, {"name": "北京.csv", "content": {"size": 1}};
        "goal", {"objective": ODD, "status": "active", "created_at": at} => GOALS;
        "feedback", {"run_id": "n", "rating": -1, "comment": null, "created_at": at} => FEEDBACK, {"rating": -1, "created_at": at};
        "acted_for", "ann@example.com" => DELEGATIONS, {"user": "ann@example.com"};
        "editor_session", {"cwd": "/a", "mount": {"path": "/mnt/project"}} => EDITOR_SESSIONS;
        "mcp_task", {"given": {}, "folders": ["/a"], "order": null} => MCP_TASKS, {"given": {}, "folders": ["/a"]};
        "mcp_task_copied", ["/out", 9] => MCP_EXPORTS, {"folder": "/out", "seq": 9};
        "overheard", true => GROUP_THREADS, {};
        "chat_ask", {"thread": "t", "ask": {"pause": {"seq": 2}}} => CHAT_REQUESTS, {"thread": "t", "request": {"pause": {"seq": 2}}};
        "chat_conversation", {"chat": chat, "sender": "u", "thread": "t", "used_at": at} => CHAT_CONVERSATIONS;
        "chat_progress", {"chat": chat, "run": "r", "message": "m"} => CHAT_PROGRESS;
        "chat_outbox", {"chat": chat, "run": null, "pieces": [{"document": ODD}]} => CHAT_OUTBOX, {"chat": chat, "parts": [{"document": ODD}]};
        "chat_inbox", {"channel": "slack", "message": {"id": ODD}, "taken": []} => CHAT_INBOX,
            {"channel": "slack", "message": {"id": ODD}, "downloads": []};
        "chat_seen", true => CHAT_SEEN, {};
        "chat_code", "default" => CHAT_CODES, {"user": "default"};
        "chat_binding", {"channel": "slack", "sender": "u", "user": "default", "since": at} => CHAT_BINDINGS;
        "chat_connection", {"state": "failed", "error": ODD, "since": at} => CHAT_CONNECTIONS;
    }
}

#[tokio::test]
async fn a_thread_moves_into_the_default_project_unless_it_is_the_task_of_an_mcp_caller() {
    let site = released().await;
    site.sql("INSERT INTO threads (key, owner, id, created_at, status) VALUES (8, 'default', 'task', 1, 'done')").await;
    site.sql("INSERT INTO notes VALUES ('default', 'mcp_task', 'task', 8, 1000, '{}')").await;
    let store = site.open().await.unwrap();
    let project_of = async |name| store.find(&Owner::default(), &id(name)).await.unwrap().project().await.unwrap();
    assert!(project_of("t").await.unwrap().is_default() && project_of("task").await.is_none());
}

#[tokio::test]
async fn a_message_that_was_queued_in_the_inbox_becomes_a_run() {
    let site = released().await;
    let queued = quoted(&json!({"type": "queue", "text": "然后 'this'"}));
    site.sql(&format!("INSERT INTO inbox (root, id, body) VALUES (7, 1, {queued})")).await;
    let thread = site.open().await.unwrap().find(&Owner::default(), &id("t")).await.unwrap();
    assert_eq!(thread.open_runs(9).await.unwrap()[0].request["message"], "然后 'this'");
    assert!(thread.inbox().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_thread_gets_its_overview_when_it_is_first_read() {
    let site = released().await;
    let changes: Value =
        (0..20).map(|at| json!({"path": format!("outputs/{at}"), "entry": {"kind": "folder", "mode": 0}})).collect();
    let event = quoted(&json!({"type": "files_changed", "changes": changes}));
    site.sql(&format!("INSERT INTO events VALUES (7, 1, 0, 0, 'files_changed', {event})")).await;
    let thread = site.open().await.unwrap().find(&Owner::default(), &id("t")).await.unwrap();
    assert_eq!(thread.files(None).await.unwrap().changes.len(), 20);
    eventually(async || site.has_rows("overview_files").await).await;
    site.sql("UPDATE events SET body = '{}'").await;
    assert_eq!(thread.files(None).await.unwrap().changes.len(), 20);
}

#[tokio::test]
async fn an_event_of_an_unknown_kind_leaves_its_thread_readable() {
    let (site, _store, thread) = fresh().await;
    thread.lock().await.unwrap().store(lead(vec![notice("one"), notice("two")])).await.unwrap();
    site.sql(r#"UPDATE events SET kind = 'later', body = '{"type":"later","a":1}' WHERE seq = 1"#).await;
    let events: Vec<Event> = thread.records().await.unwrap().into_iter().map(|record| record.event).collect();
    assert!(matches!(&events[0], Event::Custom { name, .. } if name == "later"));
    assert_eq!(events[1], notice("two"));
}

#[tokio::test]
async fn a_command_that_failed_is_still_marked_as_failed() {
    let results = [
        ("Exit Code: 1", true),
        ("\"北京\" \\\nExit Code: 137 (killed by signal 9)", true),
        ("so far\n[Stopped after 5 s, its time limit.]", true),
        ("Exit Code: 1\nbut then it worked", false),
        ("it prints Exit Code: 1", false),
    ];
    let site = released().await;
    for ((text, _), seq) in results.iter().zip(1..) {
        let body = quoted(&json!({"type": "call_finished", "call": "1.1", "result": {"text": text}}));
        site.sql(&format!("INSERT INTO events VALUES (7, {seq}, 0, 1, 'call_finished', {body})")).await;
    }
    let thread = site.open().await.unwrap().find(&Owner::default(), &"t".parse().unwrap()).await.unwrap();
    let records = thread.records().await.unwrap();
    let marks = records.iter().filter_map(|record| match &record.event {
        Event::CallFinished { result, .. } => Some((&*result.text, result.command_failed)),
        _ => None,
    });
    assert!(marks.eq(results));
}
