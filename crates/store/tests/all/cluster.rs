use chital_store::turns::RunLimits;

use crate::{queue::add, *};

#[tokio::test]
#[ignore = "needs PostgreSQL: scripts/test cluster"]
async fn a_writer_whose_lease_has_run_out_appends_nothing() {
    let (site, _store, thread) = fresh().await;
    let mut old = thread.lock().await.unwrap();
    old.store(lead(vec![notice("before")])).await.unwrap();
    let elsewhere = site.open().await.unwrap().find(thread.owner(), thread.id()).await.unwrap();
    assert!(matches!(elsewhere.lock().await, Err(Error::InUse(_))));

    site.sql("UPDATE nodes SET expires_at = now() WHERE id IN (SELECT node FROM leases)").await;
    let mut new = elsewhere.lock().await.unwrap();
    assert!(matches!(old.set_folder_mark("late").await, Err(Error::LeaseLost)));
    assert!(matches!(old.store(lead(vec![notice("late")])).await, Err(Error::LeaseLost)));
    old.lease().lost().await;
    new.store(lead(vec![notice("after")])).await.unwrap();
    let events: Vec<Event> = thread.records().await.unwrap().into_iter().map(|record| record.event).collect();
    assert_eq!(events, [notice("before"), notice("after")]);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: scripts/test cluster"]
async fn each_commit_is_stored_once_while_connections_are_cut() {
    let (site, _store, thread) = fresh().await;
    let mut journal = thread.lock().await.unwrap();
    let cut = async {
        loop {
            site.sql("SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()").await;
            tokio::time::sleep(std::time::Duration::from_millis(300)).await;
        }
    };
    let write = async {
        for number in 0..400 {
            journal.store(lead(vec![notice(&number.to_string())])).await.unwrap();
        }
    };
    tokio::select! { () = write => {}, _ = cut => {} }
    assert_eq!(thread.records().await.unwrap().len(), 400);
}

#[tokio::test]
#[ignore = "needs PostgreSQL: scripts/test cluster"]
async fn a_turn_goes_to_one_worker_and_first_to_the_user_who_has_the_fewest() {
    let (site, store, _) = fresh().await;
    for (user, name) in [("a", "a1"), ("a", "a2"), ("a", "a3"), ("b", "b1"), ("c", "c1")] {
        add(&store.find_or_create(&format!("{user}@example.com").parse().unwrap(), &id(name)).await.unwrap(), name, 9)
            .await;
    }
    let (one, two) = (store.turns().unwrap(), site.open().await.unwrap().turns().unwrap());
    let places = RunLimits { most: 9, most_per_user: 2, most_per_user_and_worker: 9 };
    let names = |turns: &[(Thread, chital_store::Lease)]| {
        turns.iter().map(|(thread, _)| thread.id().to_string()).collect::<std::collections::BTreeSet<_>>()
    };
    let first = one.claim(3, false, places).await.unwrap();
    assert!(names(&first).iter().eq(["a1", "b1", "c1"]));
    assert!(two.claim(9, false, RunLimits { most: 3, ..places }).await.unwrap().is_empty());
    let (mut second, third) = tokio::try_join!(one.claim(9, false, places), two.claim(9, false, places)).unwrap();
    second.extend(third);
    assert!(second.len() == 1 && names(&second).contains("a2"));

    drop(first);
    eventually(async || two.load().await.unwrap().running == 1).await;
    assert!(names(&two.claim(9, false, places).await.unwrap()).iter().eq(["a1", "b1", "c1"]));
}

#[tokio::test]
#[ignore = "needs PostgreSQL: scripts/test cluster"]
async fn statements_that_are_not_being_polled_hold_no_connection() {
    let (_site, store, thread) = fresh().await;
    let mut reads: Vec<_> = (0..8).map(|_| Box::pin(thread.inbox())).collect();
    let mut writes: Vec<_> = (0..8).map(|_| Box::pin(thread.post(&InboxMessage::Cancel))).collect();
    for (read, write) in reads.iter_mut().zip(&mut writes) {
        let _ = (futures::poll!(read), futures::poll!(write));
    }
    store.ping().await.unwrap();
    eventually(async || thread.inbox().await.unwrap().len() == 8).await;
}

/// A column that is added to one format and not to the copying would be lost without a word.
#[tokio::test]
#[ignore = "needs PostgreSQL: scripts/test cluster"]
async fn postgres_has_every_column_that_sqlite_has_and_a_move_copies_it() {
    let (sqlite, (postgres, ..)) = (Site::on_sqlite(), fresh().await);
    sqlite.open().await.unwrap().close().await;
    let url = format!("sqlite:{}/chital.db", sqlite.folder.path().display());
    let columns = sqlx::query_as::<_, (String, String)>(
        "SELECT it.name, column.name FROM sqlite_schema AS it, pragma_table_info(it.name) AS column
         WHERE it.type = 'table' AND it.name NOT LIKE 'sqlite%' AND it.name NOT LIKE 'search_terms%'",
    );
    for (table, column) in columns.fetch_all(&mut sqlx::SqliteConnection::connect(&url).await.unwrap()).await.unwrap() {
        postgres.sql(&format!("SELECT \"{column}\" FROM {table}")).await;
        let is_derived = table == "search_collections" && ["indexed", "entry_count", "term_count"].contains(&&*column);
        let copied = chital_store::copied_columns().find(|(name, _)| *name == table).map(|(_, columns)| columns);
        assert!(
            table == "blobs" || is_derived || copied.unwrap().split([' ', '\'', '#', '?']).any(|it| it == column),
            "{table}.{column}"
        );
    }
}
