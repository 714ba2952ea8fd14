//! API keys, and what admins do with accounts.

use axum::http::StatusCode;
use chital_protocol::{Owner, text};
use chital_service::store::{
    Store,
    accounts::{Account, Role, Token, TokenKind},
};
use chrono::{SubsecRound, TimeDelta, Utc};
use futures::future::OptionFuture;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{passwords, sign_in::address};
use crate::http::{Api, Call, Error, Json, Result};

const MAX_KEYS: usize = 100;

pub(super) fn routes(api: &mut Api) {
    api.member("GET /api/v1/keys", "The caller's API keys", async |call: Call, ()| {
        Ok(Json(call.store().accounts().keys(call.account()?).await?))
    });
    api.member("POST /api/v1/keys", "Make an API key, which is shown only now", add_key);
    api.member("DELETE /api/v1/keys/{key_id}", "Revoke an API key", revoke);
    api.admin("GET /api/v1/users", "All accounts", async |call: Call, ()| {
        Ok(Json(call.store().accounts().all().await?))
    });
    api.admin("POST /api/v1/users", "Add an account", add_user);
    api.admin("PATCH /api/v1/users/{email}", "Change an account's role or password, or disable it", change_user);
    api.admin("DELETE /api/v1/users/{email}", "Remove an account, and delete all its data", remove_user);
}

#[derive(Serialize, JsonSchema)]
pub struct NewKey {
    pub key: String,
    #[serde(flatten)]
    pub token: Token,
}

pub async fn create_key(
    store: &Store,
    account: &Account,
    name: &str,
    days: Option<u16>,
) -> chital_service::Result<NewKey> {
    if store.accounts().keys(account).await?.len() >= MAX_KEYS {
        return Err(chital_service::Error::Usage(format!("an account has at most {MAX_KEYS} keys; revoke one")));
    }
    let (id, created_at) = (chital_service::config::secret(4)?, Utc::now().trunc_subsecs(3));
    let key = format!("{}{id}_{}", super::KEY_PREFIX, chital_service::config::secret(24)?);
    let expires_at = days.map(|days| created_at + TimeDelta::days(days.into()));
    let token = Token { id, name: text::one_line(name, 100), created_at, expires_at };
    store.accounts().add_token(account, TokenKind::Key, &key, &token).await?;
    Ok(NewKey { key, token })
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct KeyRequest {
    #[serde(default)]
    name: String,
    /// After this many days it expires.
    days: Option<u16>,
}

/// A stolen key must get nothing that outlives its revocation.
fn refuse_key(call: &Call, act: &str, command: &str) -> Result<()> {
    match call.has_key {
        true => Err(Error::forbidden(format!("a key cannot {act}; sign in, or use `chital {command}`"))),
        false => Ok(()),
    }
}

fn check_grant(call: &Call, role: Option<Role>, password: &Option<String>) -> Result<()> {
    match (role, password) {
        (_, Some(_)) => refuse_key(call, "set a password", "user password"),
        (Some(Role::Admin), _) => refuse_key(call, "make an admin", "user add --admin"),
        _ => Ok(()),
    }
}

async fn add_key(call: Call, Json(KeyRequest { name, days }): Json<KeyRequest>) -> Result<(StatusCode, Json<NewKey>)> {
    refuse_key(&call, "make another", "key create")?;
    Ok((StatusCode::CREATED, Json(create_key(call.store(), call.account()?, &name, days).await?)))
}

async fn revoke(call: Call, (): ()) -> Result<()> {
    let was_there = call.store().accounts().revoke(call.account()?, call.name("key_id")).await?;
    was_there.then_some(()).ok_or_else(|| Error::not_found("you have no such key"))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct NewUser {
    email: String,
    role: Option<Role>,
    password: Option<String>,
}

async fn add_user(call: Call, Json(user): Json<NewUser>) -> Result<(StatusCode, Json<Account>)> {
    check_grant(&call, user.role, &user.password)?;
    let account = add_account(&call, &address(&user.email)?, user.role.unwrap_or(Role::Member), user.password).await?;
    Ok((StatusCode::CREATED, Json(account)))
}

pub(super) async fn add_account(call: &Call, email: &Owner, role: Role, password: Option<String>) -> Result<Account> {
    let hash = OptionFuture::from(password.map(passwords::hash)).await.transpose()?;
    let accounts = call.store().accounts();
    let is_new = accounts.add(email, role).await?;
    let account =
        accounts.find(email).await?.filter(|_| is_new).ok_or_else(|| Error::conflict("this address has an account"))?;
    if let Some(hash) = hash {
        accounts.set_password(&account, &hash).await?;
    }
    Ok(account)
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct UserChange {
    role: Option<Role>,
    disabled: Option<bool>,
    password: Option<String>,
}

async fn change_user(call: Call, Json(change): Json<UserChange>) -> Result<Json<Account>> {
    let UserChange { role, disabled, password } = change;
    check_grant(&call, role, &password)?;
    let (accounts, account) = (call.store().accounts(), named_account(&call).await?);
    if account.email == call.account()?.email && (role == Some(Role::Member) || disabled == Some(true)) {
        return Err(Error::conflict("an admin cannot demote or disable their own account"));
    }
    if let Some(password) = password {
        accounts.set_password(&account, &passwords::hash(password).await?).await?;
    }
    if let Some(role) = role {
        accounts.set_role(&account, role).await?;
    }
    if let Some(disabled) = disabled {
        accounts.set_disabled(&account, disabled).await?;
    }
    if disabled == Some(true) {
        call.service().halt_user(&account.owner).await?;
    }
    Ok(Json(named_account(&call).await?))
}

async fn remove_user(call: Call, (): ()) -> Result<()> {
    let (account, service) = (named_account(&call).await?, call.service());
    if account.email == call.account()?.email {
        return Err(Error::conflict("an admin cannot remove their own account"));
    }
    service.begin_removal(&account).await?;
    service.halt_user(&account.owner).await?;
    for thread in call.store().threads_with_open_runs().await?.iter().filter(|it| *it.owner() == account.owner) {
        service.halt_all(thread).await?;
    }
    Ok(service.remove_account(&account).await?)
}

async fn named_account(call: &Call) -> Result<Account> {
    let account = call.store().accounts().find(&address(call.name("email"))?).await?;
    account.ok_or_else(|| Error::not_found("there is no such account"))
}
