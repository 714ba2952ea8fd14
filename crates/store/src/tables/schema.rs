//! The tables of [`Stored`](super::Stored) records. `migrations/shared/tables.sql` says what each one holds.

use self::{Scope::*, Type::*};

/// Besides `columns`, a table has `id`, and `owner`, `root` and `due_at` where they apply.
pub struct Table {
    pub(crate) name: &'static str,
    pub(crate) scope: Scope,
    pub(crate) has_due_time: bool,
    pub(crate) columns: &'static [(&'static str, Type)],
}

/// What a table's rows belong to, and so are deleted with.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Scope {
    Shared,
    Owner,
    /// A row has an owner and a thread.
    Thread,
}

#[derive(Clone, Copy)]
pub(crate) enum Type {
    Text,
    Integer,
    Boolean,
    Json,
}

impl Table {
    const fn new(name: &'static str, scope: Scope, columns: &'static [(&'static str, Type)]) -> Self {
        Self { name, scope, has_due_time: false, columns }
    }

    const fn with_due_time(self) -> Self {
        Self { has_due_time: true, ..self }
    }
}

pub const AGENTS: Table = Table::new("agents", Owner, &[("definition", Json)]);
pub const PREFERENCES: Table = Table::new("preferences", Owner, &[("value", Text)]);
pub const SKILL_HISTORIES: Table = Table::new("skill_histories", Owner, &[("changes", Json)]);
pub const SCHEDULES: Table = Table::new(
    "schedules",
    Owner,
    &[
        ("title", Text),
        ("prompt", Text),
        ("when", Json),
        ("timezone", Text),
        ("thread", Text),
        ("is_paused", Boolean),
        ("created_at", Text),
        ("next_at", Text),
        ("last_at", Text),
        ("last_error", Text),
        ("report_to", Json),
        ("choice", Json),
        ("project", Text),
        ("files", Json),
        ("notes", Text),
        ("ends_at", Text),
        ("max_firings", Integer),
        ("stop_when", Text),
        ("firing_count", Integer),
        ("end_reason", Text),
        ("pause_reason", Text),
        ("resumed_at", Text),
        ("revision", Integer),
    ],
)
.with_due_time();
pub const FIRINGS: Table = Table::new(
    "firings",
    Owner,
    &[
        ("schedule", Text),
        ("at", Integer),
        ("cause", Text),
        ("thread", Text),
        ("input", Json),
        ("status", Text),
        ("summary", Text),
        ("code", Text),
        ("receipt", Json),
        ("seq", Integer),
        ("is_final", Boolean),
    ],
)
.with_due_time();
// These four have their own queries, and are listed so that they are copied and removed like the others.
const WAITS: Table = Table::new(
    "waits",
    Thread,
    &[
        ("wait", Json),
        ("seq", Integer),
        ("project", Text),
        ("webhook", Text),
        ("position", Integer),
        ("is_local", Boolean),
        ("is_woken", Boolean),
        ("ending", Json),
    ],
)
.with_due_time();
const INCOMING_WEBHOOKS: Table = Table::new(
    "incoming_webhooks",
    Owner,
    &[
        ("root", Integer),
        ("schedule", Text),
        ("name", Text),
        ("sealed", Text),
        ("received", Integer),
        ("taken", Integer),
        ("created_at", Integer),
    ],
);
const INCOMING_DELIVERIES: Table = Table::new(
    "incoming_deliveries",
    Owner,
    &[("webhook", Text), ("number", Integer), ("at", Integer), ("body", Text)],
);
const KEPT_SIGN_INS: Table =
    Table::new("kept_sign_ins", Owner, &[("project", Text), ("site", Text), ("kept_at", Integer), ("sealed", Text)]);
pub(crate) const ENVIRONMENT_ADDRESSES: Table =
    Table::new("environment_addresses", Thread, &[("address", Text), ("sealed", Text)]);
pub const WEBHOOK_DELIVERIES: Table =
    Table::new("webhook_deliveries", Owner, &[("hook", Text), ("body", Text), ("failures", Integer)]).with_due_time();
pub const SETTINGS: Table = Table::new("settings", Shared, &[("sealed", Text)]);
pub const FORMER_MODELS: Table = Table::new("former_models", Shared, &[("successors", Json)]);
pub const REMOVED_USERS: Table = Table::new("removed_users", Shared, &[("removal", Text)]);
pub const IMPORTS: Table = Table::new("imports", Shared, &[]);
pub const UPLOADS: Table = Table::new("uploads", Thread, &[("name", Text), ("content", Json)]);
pub const GOALS: Table = Table::new("goals", Thread, &[("objective", Text), ("status", Text), ("created_at", Text)]);
pub const FEEDBACK: Table =
    Table::new("feedback", Thread, &[("rating", Integer), ("comment", Text), ("created_at", Text)]);
pub const DELEGATIONS: Table = Table::new("delegations", Thread, &[("user", Text)]);
pub const EDITOR_SESSIONS: Table = Table::new("editor_sessions", Thread, &[("cwd", Text), ("mount", Json)]);
pub const MCP_TASKS: Table = Table::new("mcp_tasks", Thread, &[("given", Json), ("folders", Json), ("project", Text)]);
pub const MCP_EXPORTS: Table = Table::new("mcp_exports", Thread, &[("folder", Text), ("seq", Integer)]);
pub const GROUP_THREADS: Table = Table::new("group_threads", Thread, &[]);
pub const CHAT_REQUESTS: Table =
    Table::new("chat_requests", Thread, &[("thread", Text), ("request", Json), ("asked_at", Text)]);
pub const CHAT_CONVERSATIONS: Table = Table::new(
    "chat_conversations",
    Owner,
    &[("chat", Json), ("sender", Text), ("thread", Text), ("model", Text), ("effort", Text), ("used_at", Text)],
);
pub const CHAT_PROGRESS: Table =
    Table::new("chat_progress", Owner, &[("chat", Json), ("run", Text), ("message", Text)]).with_due_time();
pub const CHAT_OUTBOX: Table =
    Table::new("chat_outbox", Owner, &[("chat", Json), ("run", Text), ("parts", Json)]).with_due_time();
pub const CHAT_INBOX: Table =
    Table::new("chat_inbox", Shared, &[("channel", Text), ("message", Json), ("downloads", Json)]).with_due_time();
pub const CHAT_SEEN: Table = Table::new("chat_seen", Shared, &[]).with_due_time();
pub const CHAT_CODES: Table = Table::new("chat_codes", Shared, &[("user", Text)]).with_due_time();
pub const CHAT_BINDINGS: Table =
    Table::new("chat_bindings", Shared, &[("channel", Text), ("sender", Text), ("user", Text), ("since", Text)]);
pub const CHAT_CONNECTIONS: Table =
    Table::new("chat_connections", Shared, &[("state", Text), ("error", Text), ("since", Text)]);

pub(crate) const ALL: [Table; 32] = [
    AGENTS,
    PREFERENCES,
    SKILL_HISTORIES,
    SCHEDULES,
    FIRINGS,
    WAITS,
    INCOMING_WEBHOOKS,
    INCOMING_DELIVERIES,
    KEPT_SIGN_INS,
    ENVIRONMENT_ADDRESSES,
    WEBHOOK_DELIVERIES,
    SETTINGS,
    FORMER_MODELS,
    REMOVED_USERS,
    IMPORTS,
    UPLOADS,
    GOALS,
    FEEDBACK,
    DELEGATIONS,
    EDITOR_SESSIONS,
    MCP_TASKS,
    MCP_EXPORTS,
    GROUP_THREADS,
    CHAT_REQUESTS,
    CHAT_CONVERSATIONS,
    CHAT_PROGRESS,
    CHAT_OUTBOX,
    CHAT_INBOX,
    CHAT_SEEN,
    CHAT_CODES,
    CHAT_BINDINGS,
    CHAT_CONNECTIONS,
];
