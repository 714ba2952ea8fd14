//! Setting up the first admin, registering, and signing in and out. The routes are DeerFlow's.

use axum::{
    http::{HeaderValue, StatusCode, header},
    response::Response,
};
use chital_protocol::{ErrorCode, Owner};
use chital_service::{
    personal,
    store::accounts::{Account, Role, SetUp, Token, TokenKind},
};
use chrono::{TimeDelta, Utc};
use cookie::{Cookie, SameSite, time::Duration};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use super::{CSRF_COOKIE, SIGN_IN_COOKIE, cookie, derived, host_only_name, is_same, keys::add_account, passwords};
use crate::{
    http::{Api, Call, Error, Flag, Form, Json, Output, Result},
    native::OWN_IDS,
};

const SIGN_IN_SECONDS: i64 = 7 * 24 * 3600;

pub(super) fn routes(api: &mut Api) {
    api.public("GET /api/v1/auth/setup-status", "Whether the first admin has yet to be set up", setup_status);
    api.public(
        "POST /api/v1/auth/initialize",
        "Set up the first admin, with the token that `serve` printed",
        initialize,
    );
    api.public("POST /api/v1/auth/register", "Make an account, if registration is open", register);
    api.public("POST /api/v1/auth/login/local", "Sign in with a password", login);
    api.member("POST /api/v1/auth/logout", "End this sign-in", logout);
    api.member(
        "POST /api/v1/auth/change-password",
        "Change the password, which ends all other sign-ins",
        change_password,
    );
    api.member("GET /api/v1/auth/me", "The caller", async |call: Call, ()| Ok(Json(user(&call, call.account()?))));
}

pub(super) fn address(text: &str) -> Result<Owner> {
    let is_reserved = |owner: &Owner| *owner == Owner::default() || owner.as_str().ends_with(OWN_IDS);
    text.parse().ok().filter(|owner| !is_reserved(owner)).ok_or_else(|| Error::invalid("that is not an email address"))
}

fn user(call: &Call, account: &Account) -> Value {
    let provider = super::oidc::provider_of(call, account);
    let role = if account.role == Role::Admin { "admin" } else { "user" };
    json!({"id": account.email, "email": account.email, "system_role": role, "needs_setup": false, "oauth_provider": provider})
}

async fn setup_status(call: Call, (): ()) -> Result<Json<Value>> {
    let needs_setup = super::needs_setup(call.store()).await?;
    Ok(Json(json!({"needs_setup": needs_setup, "registration_enabled": call.runner.config.server.allow_registration})))
}

#[derive(Deserialize, JsonSchema)]
struct Newcomer {
    email: String,
    password: String,
    /// For the first admin: the `token` in the link.
    #[serde(default)]
    token: String,
}

async fn initialize(call: Call, Json(Newcomer { email, password, token }): Json<Newcomer>) -> Result<Response> {
    let too_late = || Error::conflict("the first admin has been set up; sign in instead");
    if !super::needs_setup(call.store()).await? {
        return Err(too_late());
    }
    if !is_same(&token, &call.app.setup_token) {
        return Err(Error::forbidden(
            "open the link that `chital serve` printed when it last started, and send its `token`",
        ));
    }
    let (email, accounts) = (address(&email)?, call.store().accounts());
    let have_skills = [
        personal::has_skills(&call.runner, &email).await?,
        personal::has_skills(&call.runner, &Owner::default()).await?,
    ];
    match accounts.set_up(&email, &passwords::hash(password).await?, have_skills).await? {
        SetUp::Done => {}
        SetUp::TooLate => return Err(too_late()),
        SetUp::BothHaveData => {
            return Err(Error::conflict(
                "this address has threads, memories or skills, and so has the user `default`, whose data the first admin takes \
                 over. Set up another address; it can then make this one an admin",
            ));
        }
    }
    let account = accounts.find(&email).await?.ok_or_else(too_late)?;
    sign_in(&call, &account, true, (StatusCode::CREATED, Json(user(&call, &account))).respond()).await
}

async fn register(call: Call, Json(Newcomer { email, password, .. }): Json<Newcomer>) -> Result<Response> {
    if !call.runner.config.server.allow_registration {
        return Err(Error::forbidden("registration is closed; ask an admin for an account"));
    }
    // Whoever took the first admin's address would keep a key to their account.
    if super::needs_setup(call.store()).await? {
        return Err(Error::forbidden("registration opens once the first admin has been set up"));
    }
    let email = super::claimed_address(&email)?;
    call.app.throttle.attempt(call.address(), email.as_str())?;
    // Nothing proves that the address is theirs, and the command line or a script may have worked under it.
    if call.store().accounts().has_data(&email).await? || personal::has_skills(&call.runner, &email).await? {
        return Err(Error::conflict("this address has an account"));
    }
    let account = add_account(&call, &email, Role::Member, Some(password)).await?;
    sign_in(&call, &account, true, (StatusCode::CREATED, Json(user(&call, &account))).respond()).await
}

#[derive(Deserialize, JsonSchema)]
struct Credentials {
    username: String,
    password: String,
    /// If false, the cookie goes when the browser closes.
    remember_me: Option<Flag>,
}

async fn login(call: Call, Form(given): Form<Credentials>) -> Result<Response> {
    let account = prove(&call, &address(&given.username)?, given.password).await?;
    let answer = Json(json!({"expires_in": SIGN_IN_SECONDS, "needs_setup": false}));
    sign_in(&call, &account, given.remember_me.is_none_or(|flag| flag.0), answer.respond()).await
}

async fn prove(call: &Call, email: &Owner, password: String) -> Result<Account> {
    let account = call.store().accounts().find(email).await?;
    let hash = account.as_ref().and_then(|account| account.password.clone());
    // Guesses count against one password, so a new one lifts the lock, whichever process has set it.
    let target = derived(email.as_str(), hash.as_deref().unwrap_or_default());
    call.app.throttle.attempt(call.address(), &target)?;
    let is_right = passwords::is_right(password, hash).await;
    let account = account
        .filter(|_| is_right)
        .ok_or_else(|| Error::new(ErrorCode::WrongPassword, "the address or the password is wrong"))?;
    call.app.throttle.succeed(call.address(), &target);
    if account.disabled { Err(super::disabled()) } else { Ok(account) }
}

pub(super) async fn sign_in(call: &Call, account: &Account, lasts: bool, mut response: Response) -> Result<Response> {
    let (secret, created_at) = (chital_service::config::secret(32)?, Utc::now());
    let expires_at = Some(created_at + TimeDelta::seconds(SIGN_IN_SECONDS));
    let token = Token { id: derived("id", &secret), name: String::new(), created_at, expires_at };
    call.store().accounts().add_token(account, TokenKind::SignIn, &secret, &token).await?;
    set_cookie(call, &mut response, CSRF_COOKIE, &derived("csrf", &secret), lasts.then_some(SIGN_IN_SECONDS));
    set_cookie(call, &mut response, SIGN_IN_COOKIE, &secret, lasts.then_some(SIGN_IN_SECONDS));
    Ok(response)
}

pub(super) fn set_cookie(call: &Call, response: &mut Response, name: &str, value: &str, seconds: Option<i64>) {
    // The Origin overrides the public URL, or a browser at 127.0.0.1 would get a cookie that it never sends back.
    let url = call.header(header::ORIGIN).or(call.runner.config.server.public_url.as_deref());
    let is_secure =
        call.header("x-forwarded-proto") == Some("https") || url.is_some_and(|url| url.starts_with("https:"));
    let cookie = Cookie::build((name, value)).path("/").same_site(SameSite::Lax);
    let mut cookie = cookie.secure(is_secure).http_only(name != CSRF_COOKIE).build();
    cookie.set_max_age(seconds.map(Duration::seconds));
    let host_only = host_only_name(call, name).map(|name| {
        let mut twin = cookie.clone();
        twin.set_name(name);
        twin.set_secure(true);
        twin
    });
    for value in [cookie].into_iter().chain(host_only).filter_map(|it| HeaderValue::try_from(it.to_string()).ok()) {
        response.headers_mut().append(header::SET_COOKIE, value);
    }
}

async fn logout(call: Call, (): ()) -> Result<Response> {
    let secret = cookie(&call, SIGN_IN_COOKIE).unwrap_or_default();
    call.store().accounts().revoke(call.account()?, &derived("id", &secret)).await?;
    let mut response = Json(json!({"message": "Signed out"})).respond();
    [SIGN_IN_COOKIE, CSRF_COOKIE].iter().for_each(|name| set_cookie(&call, &mut response, name, "", Some(0)));
    Ok(response)
}

#[derive(Deserialize, JsonSchema)]
struct PasswordChange {
    current_password: String,
    new_password: String,
}

async fn change_password(call: Call, Json(change): Json<PasswordChange>) -> Result<Response> {
    let account = prove(&call, &address(&call.account()?.email)?, change.current_password).await?;
    call.store().accounts().set_password(&account, &passwords::hash(change.new_password).await?).await?;
    sign_in(&call, &account, true, Json(json!({"message": "The password is changed"})).respond()).await
}
