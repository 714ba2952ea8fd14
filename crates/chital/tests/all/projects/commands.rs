//! `chital project`.

use std::fs;

use super::*;

#[test]
fn a_folder_is_added_as_users_have_it() {
    let rig = Rig::playing(vec![]);
    rig.host_folder(
        "pile",
        "mkdir sub node_modules; echo a > a.md; echo b > sub/b.md; echo x > node_modules/x; touch .DS_Store '~$a.docx'; \
         echo c > \"$(printf '\\272\\317\\315\\254\\316\\304\\274\\376\\274\\320').txt\"; ln -s /etc/passwd link; \
         echo .env > .gitignore; echo KEY=1 > .env",
    );
    rig.ok(&["project", "create", "合同 2026"]);
    let said = rig.ok(&["project", "add", "合同 2026", "pile"]).err;
    ["pile/link is left out: it is a link", "pile/.env is left out", "Added 4 files"]
        .iter()
        .for_each(|it| assert_has(&said, it));
    assert_eq!(rig.kept("合同 2026"), ["pile/.gitignore", "pile/a.md", "pile/sub/b.md", "pile/合同文件夹.txt"]);
    rig.put("pile/a.md", "changed");
    assert_has(
        &rig.ok(&["project", "add", "合同 2026", "pile"]).err,
        "Added 0 files to 合同 2026. 1 got a new version. It had 3",
    );
}

#[test]
fn bad_input_is_refused_with_its_cause_and_changes_nothing() {
    let rig = Rig::playing(vec![]);
    rig.ok(&["project", "create", "p"]);
    rig.keep("p", "a/b.txt", "b");
    rig.put("one/same.txt", "1");
    rig.put("two/same.txt", "2");
    rig.put("b.txt", "mine");
    for (arguments, why) in [
        (&["create", "p"][..], "already exists"),
        (&["create", "default"], "already exists"),
        (&["create", "a/b"], "a project's name has"),
        (&["create", "q", "--follow", "missing"], "cannot follow missing"),
        (&["create", "q", "--follow", "home"], "Chital's own state"),
        (&["add", "p", "one/same.txt", "missing"], "cannot add missing"),
        (&["add", "p", "one/same.txt", "two/same.txt"], "would both become same.txt"),
        (&["add", "p", "b.txt", "--to", "../x"], "cannot be a path in a project"),
        (&["add", "p", "home"], "Chital's own state"),
        (&["get", "p", "a/b.txt"], "exists and differs"),
        (&["get", "p", "missing"], "has no file missing"),
        (&["remove", "p"], "--yes removes the project p with its 1 file"),
        (&["remove", "default", "--yes"], "the default project cannot be removed"),
        (&["restore", "p", "a/b.txt"], "trash has no a/b.txt"),
        (&["set", "p", "--model", "missing"], "missing"),
        (&["share", "p", "nobody@example.com"], "there is no account"),
    ] {
        assert_has(&rig.exits(2, &[&["project"], arguments].concat()).err, why);
    }
    rig.put("a", "a file in the place of a folder");
    assert_has(&rig.exits(1, &["project", "add", "p", "a"]).err, "has a folder of that name");
    assert_eq!(rig.kept("p"), ["a/b.txt"]);
    assert_eq!(rig.json(&["project", "list"]).as_array().unwrap().len(), 2);
}

#[test]
fn versions_and_the_trash_bring_files_back_until_they_are_emptied() {
    let rig = Rig::playing(vec![]);
    let big = |seed: u64| {
        std::iter::repeat_with({
            let mut random = fastrand::Rng::with_seed(seed);
            move || random.alphanumeric()
        })
        .take(200_000)
        .collect::<String>()
    };
    rig.keep("default", "d/a.txt", big(1));
    rig.keep("default", "d/a.txt", big(2));
    rig.keep("default", "gone.txt", big(3));
    rig.ok(&["project", "restore", "default", "d/a.txt", "--revision", "1"]);
    assert_eq!(rig.kept_text("default", "d/a.txt"), big(1));
    rig.ok(&["project", "remove", "default", "d", "gone.txt"]);
    assert_eq!(rig.kept("default"), [""; 0]);
    rig.ok(&["project", "restore", "default", "d"]);
    assert_eq!(rig.json(&["project", "list", "default", "--trash"])[0]["path"], "gone.txt");

    let freed = |flags: &[&str]| {
        rig.json(&[&["project", "empty-trash", "default"], flags].concat())["freed"].as_u64().unwrap() / 1000
    };
    assert_eq!([freed(&[]), freed(&["--old-versions"])], [200, 200]);
    rig.exits(2, &["project", "restore", "default", "gone.txt"]);
    assert_eq!(rig.kept_text("default", "d/a.txt"), big(1));
    assert_eq!(rig.json(&["storage"])["projects"], 200_000);
}

#[test]
fn a_project_follows_a_folder_and_keeps_what_was_changed_in_the_project() {
    let rig = Rig::playing(vec![bash(format!("cat {PROJECT}/new.txt"))]);
    rig.host_folder("inbox", "for name in a b c d; do echo $name > $name.txt; done");
    rig.ok(&["project", "create", "p", "--follow", "inbox"]);
    rig.keep("p", "b.txt", "edited in the project");
    rig.keep("p", "c.txt", "edited in the project");
    rig.put("inbox/a.txt", "changed");
    rig.put("inbox/new.txt", "new");
    ["c", "d"].iter().for_each(|name| fs::remove_file(rig.path(format!("inbox/{name}.txt"))).unwrap());
    assert_eq!(rig.run(&["--project", "p"]), ["new"]);
    // What this machine has seen of the folder is only a cache.
    fs::remove_dir_all(rig.path("home/cache/projects")).unwrap();
    assert_eq!(rig.kept("p"), ["a.txt", "b.txt", "c.txt", "new.txt"]);
    assert_eq!([rig.kept_text("p", "a.txt"), rig.kept_text("p", "b.txt")], ["changed", "edited in the project"]);

    // A disk that is not mounted looks like a folder that is missing or empty.
    fs::rename(rig.path("inbox"), rig.path("elsewhere")).unwrap();
    assert_eq!(rig.kept("p").len(), 4);
    assert_has(&rig.ok(&["project", "list", "p"]).err, "the project is behind its folder: cannot follow");
    assert_has(rig.json(&["project", "show", "p"])["folder_problem"].as_str().unwrap(), "No such file");
    fs::create_dir(rig.path("inbox")).unwrap();
    assert_eq!(rig.kept("p").len(), 4);
}

#[test]
fn a_removed_project_leaves_its_threads_without_one() {
    let rig =
        Rig::new(|seen| if seen.results().is_empty() { bash(format!("ls {PROJECT}")) } else { Answer::text("Done.") });
    rig.keep("default", "private.txt", "private");
    rig.ok(&["project", "create", "p"]);
    rig.keep("p", "a.txt", "a");
    rig.run(&["--project", "p"]);
    rig.ok(&["project", "remove", "p", "--yes"]);
    assert!(!rig.run(&[])[1].contains(".txt"));
    assert_eq!(rig.json(&["storage"])["projects"], 7);
}

#[test]
fn a_backup_has_the_projects() {
    let rig = Rig::playing(vec![]);
    rig.ok(&["project", "create", "p", "--instructions", "Be brief."]);
    rig.keep("p", "a.txt", "a");
    rig.ok(&["backup", "backup"]);
    fs::remove_dir_all(rig.path("home")).unwrap();
    rig.ok(&["restore", "backup"]);
    assert_eq!(rig.kept_text("p", "a.txt"), "a");
    assert_eq!(rig.json(&["project", "show", "p"])["instructions"], "Be brief.");
}

#[test]
fn after_a_restore_agents_get_the_files_of_the_backup_and_of_the_followed_folder() {
    let rig = Rig::playing(vec![bash(format!("cd {PROJECT}; grep . *"))]);
    rig.put("inbox/a", "old");
    rig.ok(&["project", "create", "p", "--follow", "inbox"]);
    rig.ok(&["backup", "backup"]);
    rig.keep("p", "a", "undone");
    rig.put("inbox/b", "scan");
    rig.ok(&["run", JOB, "--project", "p"]);
    rig.ok(&["restore", "backup", "--replace"]);
    rig.keep("p", "c", "new");
    assert_eq!(rig.run(&["--project", "p"]).last().unwrap(), "a:old\nb:scan\nc:new\n");
}

#[test]
fn a_followed_file_that_cannot_be_taken_over_is_named_and_tried_again() {
    let rig = Rig::playing(vec![]);
    rig.put("inbox/a", "a");
    rig.ok(&["project", "create", "p", "--follow", "inbox"]);
    rig.keep("p", "scan", "a file");
    rig.keep("p", "a", "edited");
    rig.ok(&["project", "empty-trash", "p", "--old-versions"]);
    rig.put("inbox/a", "a");
    rig.put("inbox/scan/1.txt", "1");
    assert_has(&rig.ok(&["project", "remove", "p", "scan"]).err, "scan/1.txt is not taken over");
    assert_eq!(rig.kept("p"), ["a", "scan/1.txt"]);
    assert_eq!(rig.kept_text("p", "a"), "edited");
}
