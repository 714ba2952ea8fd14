//! Which skills a library has, and which of them can be used.

use chital_skills::{Skill, Source, search};

use crate::rig::{Rig, document, refused};

fn names<'a>(skills: impl IntoIterator<Item = &'a Skill>) -> Vec<&'a str> {
    skills.into_iter().map(|skill| skill.name.as_str()).collect()
}

#[test]
fn the_built_in_skills_load_clean() {
    let catalog = Rig::new().library.load();
    assert_eq!((catalog.usable().count(), &catalog.faults), (14, &vec![]));
    assert!(catalog.skills.iter().all(|skill| skill.warnings.is_empty()));
    let heavy = names(catalog.usable().filter(|skill| skill.needs_libraries));
    assert_eq!(heavy, ["charts", "data-analysis", "excel", "pdf", "report", "skill-creator", "slides", "word"]);
    assert_eq!(catalog.get("report").unwrap().location(), "/mnt/skills/public/report/SKILL.md");
}

#[test]
fn skills_are_found_wherever_people_keep_them() {
    let mut rig = Rig::new();
    rig.skill("path/public/deploy-claimable", "deploy", "");
    rig.skill("path/public/charts", "my-charts", "");
    rig.skill("path/custom/team/a/b", "deep", "");
    rig.skill("path/custom/team/a/b/examples/inner", "inner", "");
    rig.write("path/lower/skill.md", document("lower", ""));
    rig.skill("elsewhere/real", "linked", "");
    rig.link("path/linked", rig.at("elsewhere/real"));
    rig.link("path/circle", rig.at("path"));
    rig.link("path/dangling", "nowhere");
    rig.write("path/broken/SKILL.md", "no front matter");
    rig.skill("single", "single", "");
    rig.library.paths.extend(["single", "path", "missing"].map(|path| rig.at(path)));

    let catalog = rig.library.load();
    let folders = catalog.skills.iter().filter(|skill| skill.source == Source::Path);
    let folders: Vec<_> = folders.map(|skill| skill.folder.strip_prefix("/mnt/skills/").unwrap()).collect();
    assert_eq!(
        folders,
        [
            "custom/deep",
            "public/deploy-claimable",
            "custom/linked",
            "custom/lower",
            "custom/my-charts",
            "custom/single"
        ]
    );
    let faults: Vec<_> = catalog.faults.iter().map(|fault| fault.path.clone()).collect();
    assert_eq!(faults, ["path/dangling", "missing", "path/broken"].map(|path| rig.at(path)));
}

#[test]
fn own_beats_paths_beats_built_in_and_says_so() {
    let rig = Rig::new();
    rig.skill("path/report", "report", "");
    assert_eq!(rig.get("report").source, Source::Path);
    rig.skill("own/mine", "report", "");
    let skill = rig.get("report");
    assert_eq!(skill.source, Source::Own);
    assert!(skill.warnings[0].ends_with("path/report") && skill.warnings[1].contains("built-in"));
}

#[test]
fn the_users_choice_beats_an_imported_one() {
    let mut rig = Rig::new();
    rig.library.defaults.insert("report".into(), false);
    assert!(!rig.get("report").enabled);
    rig.library.set_enabled("report", true).unwrap();
    rig.library.set_enabled("slides", false).unwrap();
    assert!(rig.get("report").enabled && !rig.get("slides").enabled);
    refused(rig.library.set_enabled("nope", true), "no skill `nope`");
    rig.write("user/switches.json", "{");
    assert!(rig.library.load().faults[0].reason.contains("Mend or delete"));
}

#[test]
fn a_skill_is_only_as_usable_as_its_dependencies() {
    let rig = Rig::new();
    rig.skill("path/a", "a", "dependencies: [b]");
    rig.skill("path/b", "b", "dependencies: a, charts");
    rig.skill("path/c", "c", "dependencies: gone");
    let catalog = rig.library.load();
    assert_eq!(names(catalog.with_dependencies(catalog.get("a").unwrap())), ["a", "b", "charts"]);
    assert!(rig.get("a").is_usable() && rig.get("c").unusable.unwrap().contains("not installed"));
    rig.library.set_enabled("charts", false).unwrap();
    assert!(rig.get("b").unusable.unwrap().contains("`charts`, which is disabled") && !rig.get("a").is_usable());
}

#[test]
fn a_thousand_skills_are_loaded_and_searched() {
    let rig = Rig::new();
    (0..1000).for_each(|n| rig.skill(&format!("path/s{n}"), &format!("job-{n}"), ""));
    rig.write("path/周报/SKILL.md", "---\ndescription: 根据销售数据生成周报\n---\n");
    let catalog = rig.library.load();
    let find = |query| names(search(catalog.usable(), query));
    assert_eq!(catalog.usable().count(), 1015);
    assert_eq!(find("select:slides, job-7"), ["job-7", "slides"]);
    assert_eq!((find("job-42")[0], find("job").len()), ("job-42", 5));
    assert_eq!(find("+generation video"), ["video-generation", "image-generation"]);
    assert_eq!(find("分析销售情况"), ["周报"]);
}
