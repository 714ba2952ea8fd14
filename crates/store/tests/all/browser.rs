//! Kept sign-ins, and the addresses of environments.

use chital_protocol::ProjectRole;
use chital_store::{EnvironmentAddress, accounts::Role, backup, projects::Project};

use crate::*;

async fn kept(project: &Project) -> Vec<String> {
    let all = project.sealed_sign_ins().await.unwrap();
    all.into_iter().map(|(kept, sealed)| format!("{} {sealed}", kept.site)).collect()
}

#[tokio::test]
async fn renewing_never_brings_back_a_sign_in_that_was_forgotten_or_replaced() {
    let (_site, store, _) = fresh().await;
    let project = store.default_project(&Owner::default()).await.unwrap();
    let first = project.keep_sign_in("a.test", "one".into()).await.unwrap();
    assert!(project.renew_sign_in(&first, "renewed".into()).await.unwrap());
    assert_eq!(kept(&project).await, ["a.test renewed"]);

    let second = project.keep_sign_in("a.test", "two".into()).await.unwrap();
    assert!(!project.renew_sign_in(&first, "stale".into()).await.unwrap());
    assert_eq!(kept(&project).await, ["a.test two"]);

    assert!(project.forget_sign_in("a.test").await.unwrap());
    assert!(!project.renew_sign_in(&second, "stale".into()).await.unwrap());
    assert_eq!(project.sign_ins().await.unwrap(), []);
}

#[tokio::test]
async fn a_sign_in_is_one_users_in_one_project_and_goes_with_the_membership_the_account_or_the_project() {
    let (site, store, _) = fresh().await;
    let [ann, bob]: [Owner; 2] = ["ann@example.com", "bob@example.com"].map(|name| name.parse().unwrap());
    store.accounts().add(&bob, Role::Admin).await.unwrap();
    let anns = store.create_project(&ann, "shared").await.unwrap();
    anns.keep_sign_in("a.test", "ann".into()).await.unwrap();
    assert!(kept(&store.default_project(&ann).await.unwrap()).await.is_empty());

    let account = store.accounts().find(&bob).await.unwrap().unwrap();
    anns.share(&account.owner, ProjectRole::Read).await.unwrap();
    let bobs = store.find_project(&account.owner, &anns.id).await.unwrap();
    assert!(kept(&bobs).await.is_empty() && !bobs.forget_sign_in("a.test").await.unwrap());
    bobs.keep_sign_in("a.test", "bob".into()).await.unwrap();
    assert_eq!([kept(&anns).await, kept(&bobs).await], [["a.test ann"], ["a.test bob"]]);

    anns.unshare(&account.owner).await.unwrap();
    assert!(matches!(bobs.keep_sign_in("b.test", "late".into()).await, Err(Error::NoSuchProject(_))));
    assert!(kept(&bobs).await.is_empty());

    anns.share(&account.owner, ProjectRole::Write).await.unwrap();
    bobs.keep_sign_in("a.test", "bob".into()).await.unwrap();
    store.accounts().remove(&account).await.unwrap();
    assert!(kept(&bobs).await.is_empty());
    assert_eq!(kept(&anns).await, ["a.test ann"]);

    anns.delete().await.unwrap();
    assert!(!site.has_rows("kept_sign_ins").await);
}

#[tokio::test]
async fn a_restore_over_a_home_does_not_bring_back_its_forgotten_sign_ins() {
    let (home, restored) = (Site::on_sqlite(), Site::on_sqlite());
    let store = home.open().await.unwrap();
    let project = store.default_project(&Owner::default()).await.unwrap();
    for site in ["forgotten.test", "kept.test"] {
        project.keep_sign_in(site, "state".into()).await.unwrap();
    }
    let [old, copy] = [&home, &restored].map(|site| site.folder.path().join(backup::DATABASE));
    backup::copy_database(home.folder.path(), &copy).await.unwrap();
    project.forget_sign_in("forgotten.test").await.unwrap();
    store.close().await;

    backup::enable_write_ahead_log(&copy).await.unwrap();
    backup::keep_revocations(&copy, &old).await.unwrap();
    let project = restored.open().await.unwrap().default_project(&Owner::default()).await.unwrap();
    assert_eq!(kept(&project).await, ["kept.test state"]);
}

#[tokio::test]
async fn an_environments_address_counts_only_while_its_lease_is_held() {
    let (site, _store, thread) = fresh().await;
    let seen = site.open().await.unwrap().find(&Owner::default(), &id("t")).await.unwrap();
    let address_of = async || seen.environment_address().await.unwrap().map(|it| it.address);
    let [first, second] = ["first", "second"].map(|it| EnvironmentAddress { address: it.into(), sealed: it.into() });
    let lease = thread.publish_environment(&first).await.unwrap().unwrap();
    assert_eq!(address_of().await.as_deref(), Some("first"));

    drop(lease);
    eventually(async || address_of().await.is_none()).await;
    assert!(site.has_rows("environment_addresses").await);

    let _lease = thread.publish_environment(&second).await.unwrap().unwrap();
    thread.withdraw_environment(&first).await.unwrap();
    assert_eq!(address_of().await.as_deref(), Some("second"));
}
