use std::fs;

use chital_protocol::{Area, Entry, FilePath, LeftOut};
use chital_workspace::{Options, SnapshotRules, Workspace, export};
use proptest::{prelude::*, test_runner::RngSeed};

use crate::Rig;

/// Everything that a snapshot promises to keep, as another program sees it.
const LISTING: &str = r"find . -printf '%p %y %m %l\n' | sort; find . -type f -exec cksum {} + | sort";

fn small_files() -> Options {
    Options { rules: SnapshotRules { max_file_mb: 1, ..SnapshotRules::default() }, ..Options::default() }
}

fn operation() -> impl Strategy<Value = String> {
    let path = || prop::sample::select(vec!["a", "b", "a/a", "a/b", "a.b", "a/a/b", "报告", r"$'\xb1\xa8'"]);
    (0..11, path(), path(), 0..4usize).prop_map(|(kind, one, other, n)| match kind {
        0 => format!("mkdir -p $(dirname {one}); echo {n} > {one}"),
        1 => format!("seq {} >> {one}", n * 9000),
        2 => format!("mkdir -p {one}"),
        3 => format!("rm -rf {one}"),
        4 => format!("mv -T {one} {other}"),
        5 => format!("ln -s {other} {one}"),
        6 => format!("chmod {} {one}", [755, 700, 555, 750][n]),
        7 => format!("head -c 65536 /dev/zero > {one}"),
        8 => format!("touch {one}"),
        _ => format!("mkdir -p {one}/{other}; echo {n} > {one}/{other}/f"),
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 48, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_step_can_be_restored_from_any_other(
        steps in prop::collection::vec(prop::collection::vec(operation(), 1..5), 2..6),
        visits in prop::collection::vec(any::<prop::sample::Index>(), 4),
    ) {
        let mut rig = Rig::new();
        let mut history = vec![(rig.tree.clone(), rig.shell(LISTING))];
        for step in steps {
            let listing = rig.shell(&format!("{}; {LISTING}", step.join("; ")));
            rig.snapshot();
            history.push((rig.tree.clone(), listing));
        }
        // First to the empty folder and back, as for a fork.
        let ends = [&history[0], &history[history.len() - 1]];
        for (tree, listing) in ends.into_iter().chain(visits.iter().map(|visit| visit.get(&history))) {
            rig.restore(tree);
            prop_assert_eq!(&rig.shell(LISTING), listing);
            prop_assert_eq!(rig.snapshot(), []);
        }
    }
}

#[test]
fn a_change_that_keeps_size_and_time_is_seen() {
    let mut rig = Rig::new();
    rig.shell("mkdir a b; echo one > a/f; echo two > b/f; touch -d 2020-01-01 a/f b/f; sleep 0.05");
    rig.snapshot();
    rig.shell("echo six > a/f; touch -d 2020-01-01 a/f; sleep 0.05");
    assert_eq!(rig.changed(), ["workspace/a/f"]);
    rig.workspace.remember();

    rig.shell("mv a c; mv b a; mv c b");
    rig.workspace = Workspace::open(&rig.home.path().join("thread"), &rig.tree, Options::default()).unwrap();
    assert_eq!(rig.changed(), ["workspace/a/f", "workspace/b/f"]);
}

#[test]
fn changes_are_found_among_thousands_of_unchanged_files() {
    let mut rig = Rig::new();
    rig.shell("mkdir -p a/b c; touch a/{1..1500} a/b/{1..1500} c/1; sleep 0.05");
    assert_eq!(rig.snapshot().len(), 3004);
    rig.shell("echo x > a/b/777; rm a/5; chmod 600 a/1200; mv c d; mkdir c; echo x > c/1");
    let paths = ["a/1200", "a/5", "a/b/777", "c/1", "d", "d/1"];
    assert_eq!(rig.changed(), paths.map(|path| format!("workspace/{path}")));
    rig.shell("echo x > a/9");
    assert_eq!(rig.changed(), ["workspace/a/9"]);
}

#[test]
fn a_file_tools_write_is_recorded_with_its_new_folders() {
    let mut rig = Rig::new();
    assert!(!rig.workspace.may_have_changed());
    rig.files().write_file("/tmp/scratch", b"x").unwrap();
    rig.files().write_file("../outputs/a/b", b"x").unwrap();
    assert_eq!(rig.changed(), ["outputs/a", "outputs/a/b"]);
}

#[test]
fn appending_to_a_large_file_stores_only_its_end() {
    let mut rig = Rig::new();
    let stored = |rig: &Rig| rig.blobs.values().map(Vec::len).sum::<usize>();
    rig.shell("seq 500000 > log");
    rig.snapshot();
    let before = stored(&rig);
    rig.shell("echo more >> log");
    assert_eq!(rig.changed(), ["workspace/log"]);
    assert!(before > 3_000_000 && stored(&rig) - before < 70_000);
}

#[test]
fn what_is_left_out_is_named_and_never_destroyed() {
    let mut rig = Rig::with(small_files());
    rig.shell("echo small > data");
    rig.snapshot();
    let early = rig.tree.clone();
    rig.shell("mkdir -p app/node_modules/x build package/__pycache__/x; touch build/CACHEDIR.TAG; mkfifo pipe; seq 300000 > data");
    rig.snapshot();
    let reason = |path: &str| match rig.tree.get(&FilePath::from_bytes(format!("workspace/{path}").as_bytes())) {
        Some(Entry::LeftOut { reason }) => *reason,
        other => panic!("{path} is {other:?}"),
    };
    let reasons = ["app/node_modules", "build", "pipe", "data"].map(reason);
    assert_eq!(reasons, [LeftOut::Cache, LeftOut::Cache, LeftOut::Special, LeftOut::TooLarge]);

    let late = rig.tree.clone();
    rig.restore(&early);
    assert!(!rig.host("package").exists());
    assert_eq!(rig.shell("cat data; tail -1 data.set-aside; ls app/node_modules"), "small\n300000\nx\n");
    rig.restore(&late);
    assert_eq!(rig.shell("tail -1 data*"), "300000\n");
}

#[test]
fn undoing_a_rewind_brings_back_a_large_file_that_was_set_aside_a_second_time() {
    let mut rig = Rig::with(small_files());
    rig.shell("echo small > data");
    rig.snapshot();
    let early = rig.tree.clone();
    rig.shell("seq 300000 > data");
    rig.snapshot();
    rig.restore(&early);
    rig.shell("seq 400000 > data");
    rig.snapshot();
    let late = rig.tree.clone();

    rig.restore(&early);
    rig.restore(&late);
    assert_eq!(rig.shell("tail -qn1 data data.set-aside"), "400000\n300000\n");
}

#[test]
fn a_folder_of_any_depth_can_be_snapshot_and_deleted() {
    let mut rig = Rig::new();
    rig.shell("p=$(printf 'd/%.0s' $(seq 1500)); mkdir -p $p; chmod 500 d/d");
    let last = rig.snapshot().pop().unwrap();
    assert_eq!(last.entry, Some(Entry::LeftOut { reason: LeftOut::TooDeep }));
}

#[test]
fn export_follows_no_link_and_makes_none_that_leads_out() {
    let mut rig = Rig::with(small_files());
    let (out, victim) = (rig.home.path().join("out"), rig.home.path().join("victim"));
    fs::write(&victim, "kept").unwrap();
    fs::create_dir(&out).unwrap();
    std::os::unix::fs::symlink(&victim, out.join("report")).unwrap();
    rig.shell(&format!(
        "cd ../outputs; echo text > report; chmod 4777 report; seq 300000 > big; mkdir d
         ln -s ../report d/good; ln -s {} absolute; ln -s . here; ln -s here/../victim sly; ln -s ../../victim d/up",
        victim.display()
    ));
    rig.snapshot();

    let live = rig.home.path().join("thread");
    let exported = export(&rig.tree, Area::Outputs, &out, Some(&live), &mut rig.source()).unwrap();
    let skipped: Vec<_> = exported.skipped.iter().map(|(path, _)| path.to_string()).collect();
    assert_eq!(skipped, ["outputs/absolute", "outputs/d/up", "outputs/sly"]);
    assert_eq!(fs::read_to_string(&victim).unwrap(), "kept");
    assert_eq!(
        rig.shell(&format!("cd {}; cat d/good; tail -1 big; stat -c %a report", out.display())),
        "text\n300000\n755\n"
    );
}
