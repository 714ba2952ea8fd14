use std::{fs, io};

use chital_workspace::{FileError, Options};

use crate::Rig;

fn read(rig: &Rig, path: &str) -> Result<String, FileError> {
    Ok(io::read_to_string(rig.files().open_file(path)?.file).unwrap())
}

#[test]
fn neither_dots_nor_links_lead_out() {
    let rig = Rig::new();
    let secret = rig.home.path().join("secret");
    fs::write(&secret, "host").unwrap();
    let secret = secret.display();
    rig.shell(&format!("ln -s {secret} absolute; ln -s ../../../secret relative; ln -s ../../.. up; ln -s / root"));

    let climbing = format!("/mnt/user-data/workspace/../../..{secret}");
    let paths = ["absolute", "relative", "up/secret", "../../../secret", "../../boot-id", "root/etc/passwd", &climbing];
    for path in paths {
        assert!(read(&rig, path).is_err(), "{path} was read");
    }
    for path in paths {
        let _ = rig.files().write_file(path, b"changed");
    }
    assert_eq!(fs::read_to_string(secret.to_string()).unwrap(), "host");
    assert!(rig.workspace.is_trusted());
}

#[test]
fn links_lead_where_they_do_for_the_shell() {
    let rig = Rig::new();
    rig.shell(
        "echo data > ../uploads/n.csv; ln -s /mnt/user-data/uploads/n.csv in; ln -s ../outputs out; ln -s loop loop",
    );
    assert_eq!(read(&rig, "in").unwrap(), "data\n");
    rig.shell(r"echo gbk > $'\xb1\xa8.txt'");
    assert_eq!(read(&rig, r"\xb1\xa8.txt").unwrap(), "gbk\n");
    assert_eq!(read(&rig, "out/../uploads/n.csv").unwrap(), "data\n");
    assert!(matches!(rig.files().write_file("in", b""), Err(FileError::ReadOnly(_))));
    assert_eq!(rig.files().write_file("out/a/b.md", b"").unwrap(), "/mnt/user-data/outputs/a/b.md");
    assert_eq!(rig.files().write_file("~/note", b"").unwrap(), "/tmp/note");
    assert!(matches!(read(&rig, "loop"), Err(FileError::LinkLoop(_))));
}

#[test]
fn odd_paths_are_refused_with_their_cause() {
    let rig = Rig::new();
    rig.shell("mkfifo pipe; touch report.md other.py; chmod 444 other.py");
    let refusal = |path: &str| rig.files().write_file(path, b"").unwrap_err().to_string();
    assert!(refusal("/mnt/user-data/new").contains("read-only"));
    assert!(refusal("/etc/hosts").contains("outside"));
    assert!(refusal("report.md/x").contains("not a folder"));
    assert!(refusal(".").contains("is a folder"));
    assert!(refusal("other.py").contains("write-protected"));
    assert!(refusal("new/../../uploads/x").contains("does not exist"));
    assert!(["", "a\0b", &"a/".repeat(200)].iter().all(|path| refusal(path).starts_with("a path must be")));
    assert!(read(&rig, "pipe").unwrap_err().to_string().contains("not a regular file"));
    let missing = read(&rig, "Report.txt").unwrap_err().to_string();
    assert!(missing.contains("Nearest names: /mnt/user-data/workspace/report.md, "), "{missing}");
}

#[test]
fn a_host_shells_paths_work_and_their_neighbours_are_left_alone() {
    let rig = Rig::with(Options { host_paths: true, ..Options::default() });
    let here = rig.shell("echo x > a; pwd -P");
    assert_eq!(read(&rig, &format!("{}/a", here.trim())).unwrap(), "x\n");
    assert!(read(&rig, &here.trim().replace("user-data", "user-data-old")).is_err());
}

#[test]
fn concurrent_edits_all_land() {
    let rig = Rig::new();
    rig.files().write_file("f", b"abcdefghijklmnop").unwrap();
    std::thread::scope(|scope| {
        for index in 0..16 {
            let workspace = &rig.workspace;
            scope.spawn(move || {
                let capitalise = |old: Result<Vec<u8>, FileError>| {
                    let mut bytes = old?;
                    std::thread::yield_now();
                    bytes[index].make_ascii_uppercase();
                    Ok::<_, FileError>(bytes)
                };
                workspace.files(&crate::Anything).edit_file("f", capitalise).unwrap()
            });
        }
    });
    assert_eq!(read(&rig, "f").unwrap(), "ABCDEFGHIJKLMNOP");
}

#[test]
fn uploads_of_one_name_all_survive_and_chitals_state_stays_out() {
    let rig = Rig::new();
    let project = rig.home.path().join("项目");
    fs::create_dir_all(project.join("state")).unwrap();
    fs::write(project.join("a.txt"), "one").unwrap();
    fs::write(project.join("state/chital.db"), "private").unwrap();
    let upload =
        |path: &std::path::Path| rig.workspace.upload(path, |_| vec![project.join("state")]).unwrap().to_string();
    assert_eq!([(); 2].map(|()| upload(&project.join("a.txt"))), ["uploads/a.txt", "uploads/a-2.txt"]);
    assert_eq!(upload(&project), "uploads/项目");
    assert_eq!(rig.shell("cd ../uploads/项目; find . -type f"), "./a.txt\n");
}

#[test]
fn a_withheld_file_is_not_mistaken_for_one_with_its_inode_number_on_another_device() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let withheld = chital_workspace::Withheld::new(&[file.path().into()]);
    let meta = chital_workspace::Meta::from(rustix::fs::stat(file.path()).unwrap());
    assert!(withheld.contains(&meta));
    assert!(!withheld.contains(&chital_workspace::Meta { device: meta.device + 1, ..meta }));
}

#[test]
#[cfg(target_os = "linux")]
fn a_file_that_is_being_put_beside_the_users_has_no_name_that_a_crash_could_leave() {
    let folder = tempfile::tempdir().unwrap();
    let dir = chital_workspace::Dir::open(folder.path(), None).unwrap();
    let fill = |file: &mut fs::File| {
        assert_eq!(fs::read_dir(folder.path())?.count(), 0);
        std::io::Write::write_all(file, b"whole")
    };
    dir.put_file(b"a", 0o644, &dir, fill).unwrap();
    assert_eq!(fs::read(folder.path().join("a")).unwrap(), b"whole");
}
