use chital_protocol::{Fact, Utterance};
use chital_store::memory::{Claim, IndexedTurn, Indexer, Jobs, Kind};
use chital_store::search::Entry;
use chrono::DateTime;

use crate::*;

const INDEXER: Indexer =
    Indexer { plain: str::to_lowercase, entry: |fact| Entry { data: fact.text.clone().into(), terms: vec![1] } };

fn claim(text: &str, second: i64) -> Claim {
    let (time, (id, agent, confidence, superseded_by)) =
        (DateTime::from_timestamp(second, 0).unwrap(), Default::default());
    let (category, key, source) = ("context".into(), Some("city".into()), "manual".into());
    let fact = Fact { id, text: text.into(), category, key, agent, source, time, confidence, superseded_by };
    Claim { fact, replaces: Vec::new() }
}

#[tokio::test]
async fn a_fact_is_superseded_found_and_forgotten_with_its_history() {
    let (_home, store, thread) = fresh().await;
    let memories = store.memories(thread.owner());
    let saved =
        memories.save_facts(vec![claim("Oslo", 1), claim("OSLO", 2), claim("北京\0", 3)], INDEXER).await.unwrap();
    assert_eq!(saved.iter().map(|it| it.is_new).collect::<Vec<_>>(), [true, false, true]);
    assert_eq!(memories.current_fact(&saved[0].fact.id).await.unwrap().unwrap(), saved[2].fact);

    let collection = memories.search_index(Kind::Facts).await.unwrap().unwrap();
    let page = collection.data().await.unwrap().remove(0);
    assert_eq!((&page.bytes[..], collection.queued(9).await.unwrap().len()), ("北京\0".as_bytes(), 1));
    assert_eq!(memories.facts_at(&page.entries).await.unwrap(), [(page.entries[0], saved[2].fact.clone())]);
    // Saving and forgetting share a statement. This often, they meet on one of the pool's connections.
    for round in 0..8 {
        memories.forget_fact(&saved[2].fact.id).await.unwrap();
        memories.save_facts(vec![Claim { fact: saved[2].fact.clone(), ..claim("", round) }], INDEXER).await.unwrap();
    }
    memories.forget_fact(&saved[2].fact.id).await.unwrap();
    assert!(memories.facts(true).await.unwrap().is_empty() && collection.data().await.unwrap().is_empty());
}

#[tokio::test]
async fn a_job_files_its_turns_once_and_their_vectors_go_with_the_thread() {
    let (_home, store, thread) = fresh().await;
    let (memories, mut journal) = (store.memories(thread.owner()), thread.lock().await.unwrap());
    let events = vec![Event::user_message("hello".into()), Event::RunStopped { outcome: Outcome::Cancelled }];
    journal.store(lead(events)).await.unwrap();
    assert_eq!(store.owners_with_memory_jobs().await.unwrap(), [Owner::default()]);
    let mut job = memories.jobs(Jobs::Of(thread.id())).await.unwrap().remove(0);
    let lease = memories.claim(&job).await.unwrap();
    assert!(lease.is_some() && memories.claim(&job).await.unwrap().is_none());
    assert_eq!(memories.records(&job, 0).await.unwrap().len(), 2);

    let turn = Utterance {
        conversation: "t".into(),
        id: 1.into(),
        speaker: "user".into(),
        text: "a\0b".into(),
        time: Default::default(),
        thread: Some("t".into()),
    };
    let pieces = vec![("a\0".into(), Entry::default()), ("b".into(), Entry::default())];
    memories.store_turns(&mut job, &[IndexedTurn { turn: turn.clone(), pieces }], i64::MAX).await.unwrap();
    assert_eq!(memories.learn(&mut job, 2, vec![claim("Oslo", 1)], INDEXER).await.unwrap().len(), 1);
    assert!(memories.jobs(Jobs::All).await.unwrap().is_empty());
    assert_eq!(memories.turns().await.unwrap(), [turn]);

    let mut collection = memories.search_index(Kind::Turns).await.unwrap().unwrap();
    collection.switch_model("model").await.unwrap();
    let keys: Vec<i64> = collection.queued(9).await.unwrap().into_iter().map(|(key, _)| key).collect();
    assert_eq!(memories.turns_at(&[keys[1], keys[0]]).await.unwrap()[0].1.text, "b");
    let packed = |values: [i8; 3]| [&1_f32.to_le_bytes()[..], &values.map(i8::cast_unsigned)].concat();
    let vectors = [packed([127, -127, 3]), packed([0, 1, -2])];
    assert!(collection.store_vectors(keys.into_iter().zip(vectors.clone()).collect()).await.unwrap());
    assert_eq!(collection.vectors(0).await.unwrap().unwrap()[0].bytes, vectors.concat());
    let products =
        [127.0 * 127.0 + 127.0 * 126.0 + 3.0, -126.0 - 2.0_f32].map(|it| [1_f32.to_le_bytes(), it.to_be_bytes()]);
    let multiplied = collection.products(&packed([127, -126, 1])).await.unwrap().map(|mut pages| pages.remove(0).bytes);
    assert_eq!(multiplied, store.is_shared().then(|| products.concat().concat()));

    journal.delete().await.unwrap();
    assert!(collection.vectors(0).await.unwrap().unwrap().is_empty());
}

#[tokio::test]
async fn memory_is_postponed_charged_switched_and_cleared() {
    let (_home, store, thread) = fresh().await;
    let memories = store.memories(thread.owner());
    thread.lock().await.unwrap().store(lead(vec![Event::RunStopped { outcome: Outcome::Cancelled }])).await.unwrap();
    let job = memories.jobs(Jobs::Except(&id("other"))).await.unwrap().remove(0);
    memories
        .record_cost(&job, &Event::ModelUsed { model: "m".into(), usage: Usage::default(), cost: None })
        .await
        .unwrap();
    memories.postpone(&job, std::time::Duration::from_secs(60), "why").await.unwrap();
    assert!(store.owners_with_memory_jobs().await.unwrap().is_empty());
    assert_eq!(
        (memories.jobs(Jobs::All).await.unwrap()[0].failures, store.spending(thread.owner()).await.unwrap().len()),
        (1, 1)
    );

    let (id, speaker, text, time, thread) = Default::default();
    let turn = Utterance { conversation: "old".into(), id, speaker, text, time, thread };
    let turns = [IndexedTurn { turn, pieces: vec![("hello".into(), Entry::default())] }];
    assert_eq!((memories.import_turns(&turns).await.unwrap(), memories.import_turns(&turns).await.unwrap()), (1, 0));
    assert!(memories.forget_conversation("old").await.unwrap() && memories.turns().await.unwrap().is_empty());
    memories.switch(false).await.unwrap();
    memories.clear().await.unwrap();
    assert!(!memories.is_on().await.unwrap() && memories.jobs(Jobs::All).await.unwrap().is_empty());
}
