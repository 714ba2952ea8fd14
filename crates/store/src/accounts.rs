//! The server's accounts, and the sign-in tokens and API keys that authenticate them.

use std::sync::Arc;

use chital_protocol::{Hash, Owner};
use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    Result,
    database::Database,
    sql::sql,
    tables::{Scope, for_each_table},
};

const COLUMNS: &str = "accounts.email, owner, role, is_first, disabled, password, identity FROM accounts";

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Role {
    Admin,
    Member,
}

impl Role {
    pub fn as_str(self) -> &'static str {
        if self == Self::Admin { "admin" } else { "member" }
    }
}

#[derive(Clone, Serialize, JsonSchema)]
pub struct Account {
    pub email: String,
    /// The owner under which the account's data is stored.
    #[serde(skip)]
    pub owner: Owner,
    pub role: Role,
    /// Whether this is the first admin, who has the data of the user `default`.
    pub is_first: bool,
    pub disabled: bool,
    #[serde(skip)]
    pub password: Option<String>,
    /// The account's OpenID Connect identity, as `ISSUER SUBJECT`.
    #[serde(skip)]
    pub identity: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TokenKind {
    SignIn,
    Key,
}

impl TokenKind {
    fn as_str(self) -> &'static str {
        if self == Self::Key { "key" } else { "sign_in" }
    }
}

#[derive(Clone, Debug, Serialize, JsonSchema)]
pub struct Token {
    pub id: String,
    pub name: String,
    pub created_at: DateTime<Utc>,
    pub expires_at: Option<DateTime<Utc>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SetUp {
    Done,
    /// There is a first admin already.
    TooLate,
    /// Both the address and `default` have data, and one account cannot have both.
    BothHaveData,
}

type Row = (String, String, String, bool, bool, Option<String>, Option<String>);

fn account((email, owner, role, is_first, disabled, password, identity): Row) -> Option<Account> {
    let role = if role == "admin" { Role::Admin } else { Role::Member };
    Some(Account { email, owner: owner.parse().ok()?, role, is_first, disabled, password, identity })
}

pub struct Accounts(pub(crate) Arc<Database>);

impl Accounts {
    /// Returns false if an account with this address exists.
    pub async fn add(&self, email: &Owner, role: Role) -> Result<bool> {
        let insert =
            sql("INSERT INTO accounts (email, owner, role, created_at) VALUES ($1, $1, $2, $3) ON CONFLICT DO NOTHING");
        Ok(insert.bind(email).bind(role.as_str()).bind(Utc::now()).execute(&self.0).await? == 1)
    }

    /// Creates the first admin, who takes over the data of the user `default`. An existing account keeps its API keys.
    /// `have_files` says whether the address and `default`, in that order, have data outside the store.
    pub async fn set_up(&self, email: &Owner, password: &str, have_files: [bool; 2]) -> Result<SetUp> {
        let mut transaction = self.0.begin_locked("set-up").await?;
        let state = sql(format!(
            "{} SELECT EXISTS (SELECT 1 FROM accounts WHERE is_first), EXISTS (SELECT 1 FROM used WHERE owner = $1),
             EXISTS (SELECT 1 FROM used WHERE owner = 'default')",
            owners_with_data()
        ));
        let (is_set_up, own, defaults): (bool, bool, bool) = state.bind(email).one(&mut transaction).await?;
        let owner = match (is_set_up, own || have_files[0], defaults || have_files[1]) {
            (true, _, _) => return Ok(SetUp::TooLate),
            (_, true, true) => return Ok(SetUp::BothHaveData),
            (_, true, false) => email.as_str(),
            (_, false, _) => "default",
        };
        let upsert = sql(
            "INSERT INTO accounts (email, owner, role, is_first, password, created_at) VALUES ($1, $2, 'admin', TRUE, $3, $4)
             ON CONFLICT (email) DO UPDATE SET owner = $2, role = 'admin', is_first = TRUE, disabled = FALSE, password = $3;
             DELETE FROM tokens WHERE email = $1 AND kind = 'sign_in'",
        );
        upsert.bind(email).bind(owner).bind(password).bind(Utc::now()).execute(&mut transaction).await?;
        transaction.commit().await?;
        Ok(SetUp::Done)
    }

    /// Whether there are threads, memories or other records under this name.
    pub async fn has_data(&self, owner: &Owner) -> Result<bool> {
        let query = sql(format!("{} SELECT EXISTS (SELECT 1 FROM used WHERE owner = $1)", owners_with_data()));
        query.bind(owner).one(&self.0).await
    }

    /// Finds an account by its address. The name `default` finds the first admin.
    pub async fn find(&self, name: &Owner) -> Result<Option<Account>> {
        Ok(self.select("WHERE email = $1 OR is_first AND $1 = 'default'", name.as_str()).await?.pop())
    }

    pub async fn with_identity(&self, identity: &str) -> Result<Option<Account>> {
        Ok(self.select("WHERE identity = $1", identity).await?.pop())
    }

    /// Returns the owner under which the data of user `name` is stored, whether or not they have an account.
    pub async fn owner_of(&self, name: &Owner) -> Result<Owner> {
        Ok(self.find(name).await?.map_or_else(|| name.clone(), |account| account.owner))
    }

    pub async fn all(&self) -> Result<Vec<Account>> {
        self.select("WHERE email > $1 ORDER BY email", "").await
    }

    async fn select(&self, condition: &'static str, value: &str) -> Result<Vec<Account>> {
        let query = sql(format!("SELECT {COLUMNS} {condition}"));
        Ok(query.bind(value).all(&self.0).await?.into_iter().filter_map(account).collect())
    }

    pub async fn set_role(&self, account: &Account, role: Role) -> Result<()> {
        let update = sql("UPDATE accounts SET role = $2 WHERE email = $1");
        update.bind(&account.email).bind(role.as_str()).run(&self.0).await
    }

    /// Disabling signs the account out. So does enabling, since a sign-in may have raced with the disabling.
    pub async fn set_disabled(&self, account: &Account, disabled: bool) -> Result<()> {
        let update = sql("DELETE FROM tokens WHERE kind = 'sign_in'
                 AND email IN (SELECT email FROM accounts WHERE email = $1 AND disabled <> $2);
             UPDATE accounts SET disabled = $2 WHERE email = $1");
        update.bind(&account.email).bind(disabled).run(&self.0).await
    }

    /// Deletes the account with its tokens, memory and other records. The caller has deleted its threads.
    pub async fn remove(&self, account: &Account) -> Result<()> {
        // Memory writes take the same lock.
        let mut transaction = self.0.begin_locked(account.owner.as_str()).await?;
        crate::memory::remove_memory_of(&mut transaction, &account.owner).await?;
        let delete = sql("DELETE FROM memory_off WHERE owner = $1;
             DELETE FROM project_members WHERE member = $1;
             DELETE FROM commands WHERE owner = $1;
             DELETE FROM accounts WHERE owner = $1");
        let records = for_each_table(&[Scope::Owner, Scope::Thread], "DELETE FROM {table} WHERE owner = $1", "; ");
        for delete in [sql(records), delete] {
            delete.bind(&account.owner).execute(&mut transaction).await?;
        }
        transaction.commit().await
    }

    /// Also signs the account out everywhere.
    pub async fn set_password(&self, account: &Account, password: &str) -> Result<()> {
        let update = sql(
            "DELETE FROM tokens WHERE email = $1 AND kind = 'sign_in'; UPDATE accounts SET password = $2 WHERE email = $1",
        );
        update.bind(&account.email).bind(password).run(&self.0).await
    }

    pub async fn set_identity(&self, account: &Account, identity: &str) -> Result<()> {
        let update = sql("UPDATE accounts SET identity = $2 WHERE email = $1");
        update.bind(&account.email).bind(identity).run(&self.0).await
    }

    /// `secret` must be long and random, since it is stored with a fast hash.
    pub async fn add_token(&self, account: &Account, kind: TokenKind, secret: &str, token: &Token) -> Result<()> {
        let insert = sql(
            "DELETE FROM tokens WHERE email = $2 AND expires_at < $6;
             INSERT INTO tokens (hash, email, kind, id, name, created_at, expires_at) VALUES ($1, $2, $3, $4, $5, $6, $7)",
        );
        let insert = insert.bind(Hash::of(secret.as_bytes())).bind(&account.email).bind(kind.as_str());
        insert.bind(&token.id).bind(&token.name).bind(token.created_at).bind(token.expires_at).run(&self.0).await
    }

    /// Returns the token's account, unless the token is unknown or expired or the account is disabled.
    pub async fn holder(&self, kind: TokenKind, secret: &str) -> Result<Option<Account>> {
        self.holder_by_hash(kind, Hash::of(secret.as_bytes())).await
    }

    /// Like [`holder`](Self::holder), for what has to end with a token but must not contain it.
    pub async fn holder_by_hash(&self, kind: TokenKind, hash: Hash) -> Result<Option<Account>> {
        let query = sql(format!(
            "SELECT {COLUMNS} JOIN tokens USING (email)
             WHERE hash = $1 AND kind = $2 AND NOT disabled AND COALESCE(expires_at > $3, TRUE)"
        ));
        let query = query.bind(hash).bind(kind.as_str()).bind(Utc::now());
        Ok(query.optional(&self.0).await?.and_then(account))
    }

    pub async fn keys(&self, account: &Account) -> Result<Vec<Token>> {
        let query = sql(
            "SELECT id, name, created_at, expires_at FROM tokens WHERE email = $1 AND kind = 'key' ORDER BY created_at",
        );
        let token = |(id, name, created_at, expires_at)| Token { id, name, created_at, expires_at };
        Ok(query.bind(&account.email).all(&self.0).await?.into_iter().map(token).collect())
    }

    /// Returns false if the account has no token with this id.
    pub async fn revoke(&self, account: &Account, id: &str) -> Result<bool> {
        let delete = sql("DELETE FROM tokens WHERE email = $1 AND id = $2").bind(&account.email).bind(id);
        Ok(delete.execute(&self.0).await? > 0)
    }
}

/// A `WITH` clause that defines `used`, a table of every owner who has stored data.
fn owners_with_data() -> String {
    let records = for_each_table(&[Scope::Owner], "SELECT owner FROM {table}", " UNION ALL ");
    format!(
        "WITH used AS (SELECT owner FROM threads UNION ALL SELECT owner FROM search_collections
         UNION ALL SELECT owner FROM projects WHERE name <> 'default' OR revision > 0 OR instructions <> ''
         UNION ALL SELECT owner FROM memory_off UNION ALL {records})"
    )
}
