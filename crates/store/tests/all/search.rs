//! The search index: documents, their postings, and what removes them.

use chital_store::search::{Backlog, Change, Collection, Documents, Extraction, NewPassage, Passage, Term};

use crate::*;

/// A passage for each list of terms.
fn extraction(passages: &[&[Term]]) -> Extraction {
    let new = |(terms, line): (&&[Term], u32)| NewPassage {
        passage: Passage { text: format!("{terms:?}\0"), lines: [line, line], ..Passage::default() },
        terms: terms.to_vec(),
    };
    Extraction { passages: passages.iter().zip(1..).map(new).collect(), ..Extraction::default() }
}

fn put(name: &str, version: i64, passages: &[&[Term]]) -> Change {
    Change::Put { name: name.into(), version, thread: None, extraction: Some(extraction(passages)) }
}

async fn collection(documents: &Documents) -> Collection {
    documents.collection().await.unwrap().unwrap()
}

/// The name, the version and the line of each passage that has the term, and how often it has it.
async fn found(documents: &Documents, term: Term) -> Vec<(String, i64, u32, u8)> {
    let mut found = Vec::new();
    for (entry, frequency) in collection(documents).await.postings(&[term]).await.unwrap()[0].entries() {
        let stored = documents.passages(&[entry]).await.unwrap().remove(0);
        found.push((stored.name, stored.version, stored.passage.lines[0], frequency));
    }
    found.sort();
    found
}

#[tokio::test]
async fn collections_share_neither_postings_nor_counts() {
    let (_site, store, thread) = fresh().await;
    let [own, other] = ["a", "b"].map(|kind| store.documents(thread.owner(), kind));
    own.write(vec![put("x/1", 1, &[&[7, 8, 7], &[9; 6]]), put("y/1", 2, &[&[7]])], Some(2)).await.unwrap();
    other.write(vec![put("x/1", 5, &[&[7]])], None).await.unwrap();
    assert_eq!(found(&own, 7).await, [("x/1".into(), 1, 1, 2), ("y/1".into(), 2, 1, 1)]);
    assert_eq!(found(&own, 9).await, [("x/1".into(), 1, 2, 5)]);
    let counts = |it: Collection| (it.entry_count, it.term_count, it.followed);
    assert_eq!(counts(collection(&own).await), (3, 10, 2));
    let within = own.entries_within(&["x/".into(), "z".into()]).await.unwrap();
    assert!(within.len() == 2 && other.passages(&within).await.unwrap().is_empty());

    own.write(vec![Change::RemovePrefix { prefix: "x/".into() }], None).await.unwrap();
    assert_eq!(found(&own, 7).await, [("y/1".into(), 2, 1, 1)]);
    assert_eq!(counts(collection(&own).await), (1, 1, 2));
    assert_eq!(found(&other, 7).await, [("x/1".into(), 5, 1, 1)]);
}

#[tokio::test]
async fn a_replaced_document_keeps_the_vectors_of_its_unchanged_passages() {
    let (_site, store, thread) = fresh().await;
    let documents = store.documents(thread.owner(), "a");
    documents.write(vec![put("a", 1, &[&[1], &[2]])], None).await.unwrap();
    let mut before = collection(&documents).await;
    let vectors = before.queued(9).await.unwrap().into_iter().map(|(key, _)| (key, vec![0, 0, 0, 0, 1])).collect();
    assert!(before.store_vectors(vectors).await.unwrap());

    documents.write(vec![put("a", 2, &[&[2], &[3]])], None).await.unwrap();
    assert!(found(&documents, 1).await.is_empty());
    assert_eq!(found(&documents, 2).await, [("a".into(), 2, 1, 1)]);
    let after = collection(&documents).await;
    assert_eq!(after.queued(9).await.unwrap().into_iter().map(|(_, text)| text).collect::<Vec<_>>(), ["a\n[3]\0"]);
    assert_eq!(after.vectors(0).await.unwrap().unwrap()[0].entries.len(), 1);
}

#[tokio::test]
async fn a_late_extraction_does_not_bring_back_an_old_version() {
    let (_site, store, thread) = fresh().await;
    let documents = store.documents(thread.owner(), "a");
    let waiting = |version| Change::Put { name: "a".into(), version, thread: None, extraction: None };
    let extracted = |version, term| {
        let extraction = Extraction { text: Some("all".into()), problem: Some("cut".into()), ..extraction(&[&[term]]) };
        Change::Extracted { name: "a".into(), version, extraction }
    };
    documents.write(vec![waiting(1), waiting(2), extracted(1, 1)], None).await.unwrap();
    assert_eq!(documents.next_due().await.unwrap(), Some(("a".into(), 2)));
    assert_eq!(documents.backlog().await.unwrap(), Backlog { waiting: 1, problems: 0 });
    documents.write(vec![extracted(2, 2)], None).await.unwrap();
    assert_eq!((found(&documents, 1).await.len(), found(&documents, 2).await.len()), (0, 1));
    assert_eq!(documents.extracted_text("a", 2).await.unwrap().as_deref(), Some("all"));
    assert_eq!(documents.backlog().await.unwrap(), Backlog { waiting: 0, problems: 1 });
    assert_eq!(documents.problems("", 9).await.unwrap()[0].reason, "cut");
    documents.retry_problems().await.unwrap();
    assert_eq!(documents.backlog().await.unwrap(), Backlog { waiting: 1, problems: 0 });
    assert!(store.projects_to_extract().await.unwrap().is_empty(), "the documents are not a project's");
}

#[tokio::test]
async fn documents_go_with_their_thread_or_project() {
    let (site, store, thread) = fresh().await;
    let documents = store.documents(thread.owner(), "a");
    let said = || Change::Put {
        name: "a".into(),
        version: 1,
        thread: Some(thread.clone()),
        extraction: Some(extraction(&[&[1]])),
    };
    documents.write(vec![said()], None).await.unwrap();
    thread.lock().await.unwrap().mark_deleted().await.unwrap();
    documents.write(vec![said()], None).await.unwrap();
    assert_eq!(collection(&documents).await.entry_count, 0);

    // This is more than one transaction writes, and than one removes.
    let project = store.create_project(thread.owner(), "p").await.unwrap();
    project.documents().write(vec![put("a", 1, &[&[1][..]; 600])], None).await.unwrap();
    assert_eq!(collection(&project.documents()).await.postings(&[1]).await.unwrap()[0].count(), 600);
    assert_eq!(store.projects_to_embed().await.unwrap(), [project.id.as_str()]);
    assert!(store.projects_to_index().await.unwrap().is_empty() && project.count_changes_after(0).await.unwrap() == 0);
    project.delete().await.unwrap();
    store.purge().await.unwrap();
    assert!(project.documents().collection().await.unwrap().is_none());
    for table in ["search_entries", "search_terms", "search_passages", "search_documents"] {
        assert!(!site.has_rows(table).await, "{table}");
    }
}

#[tokio::test]
async fn clearing_memory_leaves_documents() {
    let (_site, store, thread) = fresh().await;
    let project = store.create_project(thread.owner(), "p").await.unwrap();
    let all = [project.documents(), store.documents(thread.owner(), "a")];
    for documents in &all {
        documents.write(vec![put("a", 1, &[&[1]])], None).await.unwrap();
    }
    project.shared_facts().unwrap().clear().await.unwrap();
    project.memories().clear_everywhere().await.unwrap();
    for documents in &all {
        assert_eq!(collection(documents).await.postings(&[1]).await.unwrap()[0].count(), 1);
    }
}

#[tokio::test]
async fn a_copy_of_the_store_makes_its_inverted_index_again() {
    let (_site, store, thread) = fresh().await;
    store.documents(thread.owner(), "a").write(vec![put("a", 1, &[&[1, 1]])], Some(4)).await.unwrap();
    let site = Site::new().await;
    let copy = site.open().await.unwrap();
    store.copy_into(&copy).await.unwrap();
    let documents = copy.documents(thread.owner(), "a");
    let copied = collection(&documents).await;
    assert!(copied.followed == 4 && copied.has_unindexed() && !copied.index_more().await.unwrap());
    assert_eq!(found(&documents, 1).await, [("a".into(), 1, 1, 2)]);
}
