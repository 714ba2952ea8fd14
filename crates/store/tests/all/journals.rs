use crate::*;

#[tokio::test]
async fn events_and_blobs_are_there_after_reopening() {
    let (home, store, thread) = fresh().await;
    let blob = Blob::new("内容".into());
    let batch = Batch { blobs: vec![blob.clone()], ..lead(vec![notice("a\0b"), notice("二")]) };
    let written = thread.lock().await.unwrap().store(batch).await.unwrap();
    store.close().await;

    let thread = home.open().await.unwrap().find(&Owner::default(), &id("t")).await.unwrap();
    assert_eq!(thread.records().await.unwrap(), written);
    assert_eq!(thread.blob(blob.hash).await.unwrap(), blob.bytes);
    assert_eq!(thread.lock().await.unwrap().store(lead(vec![notice("c")])).await.unwrap()[0].seq, 3);
}

#[tokio::test]
async fn another_owner_reaches_neither_the_thread_nor_its_blobs() {
    let (_home, store, thread) = fresh().await;
    let blob = Blob::new("private".into());
    thread.lock().await.unwrap().store(Batch { blobs: vec![blob.clone()], ..Batch::default() }).await.unwrap();

    let other: Owner = "b@example.com".parse().unwrap();
    assert!(matches!(store.find(&other, &id("t")).await, Err(Error::NoSuchThread(_))));
    assert!(store.threads(&other).await.unwrap().is_empty());
    let namesake = store.find_or_create(&other, &id("t")).await.unwrap();
    assert!(matches!(namesake.blob(blob.hash).await, Err(Error::Thinned)));
}

#[tokio::test]
async fn a_thread_has_one_writer_and_shows_as_crashed_without_it() {
    let (_home, store, thread) = fresh().await;
    let status = async || store.threads(&Owner::default()).await.unwrap()[0].status;
    let mut journal = thread.lock().await.unwrap();
    journal.store(lead(vec![Event::RunStarted { limits: Limits::default(), memory: false }])).await.unwrap();
    assert!(matches!(thread.lock().await, Err(Error::InUse(_))));
    assert_eq!(status().await, Status::Running);

    drop(journal);
    eventually(async || status().await == Status::Crashed).await;
    let stop = Event::RunStopped { outcome: Outcome::Cancelled };
    thread.lock().await.unwrap().store(lead(vec![stop])).await.unwrap();
    assert_eq!(status().await, Status::Cancelled);
}

#[tokio::test]
async fn a_failed_write_stores_nothing_and_spares_those_that_shared_its_commit() {
    let (home, store, _) = fresh().await;
    home.refuse_bad_events().await;
    let writes = (0..20).map(async |n| {
        let thread = store.find_or_create(&Owner::default(), &id(&format!("t{n}"))).await.unwrap();
        (thread.lock().await.unwrap(), if n == 7 { "bad" } else { "good" })
    });
    let mut journals = futures::future::join_all(writes).await;
    let appends = journals.iter_mut().map(|(journal, text)| journal.store(lead(vec![notice("first"), notice(text)])));
    let outcomes = futures::future::join_all(appends).await;
    for (n, ((journal, _), outcome)) in journals.iter().zip(outcomes).enumerate() {
        assert_eq!(outcome.is_ok(), n != 7);
        assert_eq!(journal.thread().records().await.unwrap().len(), if n == 7 { 0 } else { 2 });
    }
}

#[tokio::test]
async fn mail_leaves_the_inbox_with_the_commit_that_answers_it() {
    let (_home, _store, thread) = fresh().await;
    thread.post(&InboxMessage::Steer { agent: AgentId::LEAD, text: "left".into() }).await.unwrap();
    thread.post(&InboxMessage::Cancel).await.unwrap();
    let entries = thread.inbox().await.unwrap();
    let batch = Batch { handled_inbox_entries: vec![entries[0].id], ..lead(vec![notice("left")]) };
    thread.lock().await.unwrap().store(batch).await.unwrap();
    assert_eq!(thread.inbox().await.unwrap(), entries[1..]);
    assert_eq!(entries[1].message, InboxMessage::Cancel);
}

#[tokio::test]
async fn deleting_a_thread_frees_the_blobs_that_its_fork_does_not_need() {
    let (home, store, thread) = fresh().await;
    let (early, late) = (Blob::new("early".into()), Blob::new(vec![7; 2_000_000]));
    let mut journal = thread.lock().await.unwrap();
    for blob in [&early, &late] {
        journal.store(Batch { blobs: vec![blob.clone()], ..lead(vec![notice("n")]) }).await.unwrap();
    }
    let fork = thread.fork(&id("f"), 1.into(), 1, &Default::default()).await.unwrap();
    assert!(matches!(thread.fork(&id("f"), 1.into(), 1, &Default::default()).await, Err(Error::ThreadExists(_))));
    journal.delete().await.unwrap();

    assert_eq!(fork.blob(early.hash).await.unwrap(), early.bytes);
    assert_eq!(fork.records().await.unwrap().len(), 2);
    assert!(matches!(thread.lock().await, Err(Error::NoSuchThread(_))));
    store.close().await;
    assert!(home.database.is_some() || home.folder.path().join("chital.db").metadata().unwrap().len() < 1_500_000);
}

#[tokio::test]
async fn a_fork_is_not_billed_for_the_steps_that_it_copied() {
    let (_home, store, thread) = fresh().await;
    let usage = Usage { input_tokens: 10, output_tokens: 2, cached_tokens: 4, ..Usage::default() };
    let cost = Some(Cost { amount: 0.25, currency: "CNY".into() });
    let reply = |step| Event::ModelReplied {
        step,
        reply: Reply { model: "m".into(), usage, cost: cost.clone(), ..Reply::default() },
    };
    thread.lock().await.unwrap().store(lead(vec![reply(1), reply(2)])).await.unwrap();
    let fork = thread.fork(&id("f"), 1.into(), 1, &Default::default()).await.unwrap();
    fork.lock().await.unwrap().store(lead(vec![reply(2)])).await.unwrap();

    let spent = store.spending(&Owner::default()).await.unwrap();
    let rows: Vec<_> =
        spent.iter().map(|s| (&*s.thread, s.calls, s.usage.cached_tokens, s.cost.clone().unwrap().amount)).collect();
    assert_eq!(rows, [("f", 1, 4, 0.25), ("t", 2, 8, 0.5)]);
}

#[tokio::test]
async fn a_newer_database_and_a_damaged_blob_are_refused() {
    let (home, store, thread) = fresh().await;
    let blob = Blob::new("whole".into());
    thread.lock().await.unwrap().store(Batch { blobs: vec![blob.clone()], ..Batch::default() }).await.unwrap();
    home.either(
        "UPDATE blobs SET bytes = x'00'; PRAGMA user_version = 999",
        "UPDATE blobs SET bytes = ''; UPDATE chital_format SET version = 999",
    )
    .await;
    assert!(matches!(thread.blob(blob.hash).await, Err(Error::BadBlob(_))));
    store.close().await;
    assert!(matches!(home.open().await, Err(Error::TooNew { found: 999, .. })));
}

#[tokio::test]
async fn nothing_is_stored_after_a_batch_that_failed() {
    let (home, _store, thread) = fresh().await;
    home.refuse_bad_events().await;
    let mut journal = thread.lock().await.unwrap();
    let commits = ["first", "bad", "third"].map(|text| journal.append(lead(vec![notice(text)])).unwrap().synced());
    let stored: Vec<bool> = futures::future::join_all(commits).await.iter().map(Result::is_ok).collect();
    assert_eq!(stored, [true, false, false]);
    assert!(journal.store(lead(vec![notice("later")])).await.is_err());
    assert_eq!(thread.records().await.unwrap().len(), 1);
}

#[tokio::test]
async fn a_sub_agents_events_leave_the_listing_alone() {
    let (_home, store, thread) = fresh().await;
    let (mut journal, child) = (thread.lock().await.unwrap(), AgentId(1));
    journal.store(lead(vec![Event::RunStarted { limits: Limits::default(), memory: false }])).await.unwrap();
    let step = Event::ModelReplied { step: 7, reply: Reply::default() };
    let done = Event::RunStopped { outcome: Outcome::Done { answer: String::new() } };
    journal.store(Batch::of(child, [Event::user_message("brief".into()), step, done])).await.unwrap();

    let listed = store.threads(&Owner::default()).await.unwrap().remove(0);
    assert_eq!((listed.status, listed.steps, &*listed.title), (Status::Running, 0, ""));
    assert_eq!(thread.records_of(child).await.unwrap(), thread.records().await.unwrap()[1..]);
}

#[tokio::test]
async fn large_blobs_keep_their_place_among_a_threads_commits() {
    let (_home, _store, thread) = fresh().await;
    let (mut journal, mut random) = (thread.lock().await.unwrap(), fastrand::Rng::with_seed(1));
    let mut blob = |size| Blob::new(std::iter::repeat_with(|| random.u8(..)).take(size).collect());
    let batches = [vec![blob(65_536), blob(65_536), blob(20_000)], vec![blob(9)], vec![], vec![blob(65_536)]];
    let commits = batches.clone().map(|blobs| journal.append(Batch { blobs, ..lead(vec![notice("n")]) }).unwrap());
    commits.into_iter().nth(2).unwrap().synced().await.unwrap();
    assert!(thread.records().await.unwrap().len() >= 3);
    journal.store(lead(vec![notice("last")])).await.unwrap();
    for blob in batches.concat() {
        assert_eq!(thread.blob(blob.hash).await.unwrap(), blob.bytes);
    }
}

#[tokio::test]
async fn any_text_is_kept_and_metadata_is_merged() {
    let (_home, _store, thread) = fresh().await;
    let odd = "nul \0, \u{ffff}0, \\u0000";
    let reply = Event::ModelReplied { step: 3, reply: Reply { text: odd.into(), ..Reply::default() } };
    thread.lock().await.unwrap().store(lead(vec![reply.clone()])).await.unwrap();
    for patch in [r#"{"a": {"b": 1, "c": 2}, "d": 3}"#, r#"{"a": {"b": null, "e": {"f": null}}, "d": null}"#] {
        thread.describe(Some(odd), &serde_json::from_str(patch).unwrap()).await.unwrap();
    }
    let summary = thread.summary().await.unwrap();
    assert_eq!((&*summary.title, summary.steps, &thread.records().await.unwrap()[0].event), (odd, 3, &reply));
    assert_eq!(serde_json::to_string(&summary.metadata).unwrap(), r#"{"a":{"c":2,"e":{}}}"#);
}
