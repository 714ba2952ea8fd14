//! Converts a file with LibreOffice, in a profile of its own that runs no macro and follows no link.

use std::{
    fs,
    path::{Path, PathBuf},
};

use crate::{Error, programs::LIBREOFFICE};

/// A setting's path below `org.openoffice`, its name and its value.
type Setting = (&'static str, &'static str, &'static str);

const SAFE: [Setting; 4] = [
    ("Office.Common/Security/Scripting", "DisableMacrosExecution", "true"),
    ("Office.Common/Security/Scripting", "BlockUntrustedRefererLinks", "true"),
    ("Office.Calc/Content/Update", "Link", "1"),
    ("Office.Writer/Content/Update", "Link", "2"),
];
/// Calc calculates every formula when it loads a workbook, and ignores the saved results. Like Excel, it takes text
/// such as `2024/1/5` or `2024年1月5日` for a date.
pub const RECALCULATE: [Setting; 2] = [
    ("Office.Calc/Formula/Load", "OOXMLRecalcMode", "0"),
    ("Setup/L10N", "DateAcceptancePatterns", "M/D/Y;M/D;Y/M/D;Y年M月D日"),
];
/// A Word document is drawn with its comments. Version 7.4 knows only the second of these.
pub const COMMENTS_IN_MARGIN: [Setting; 2] =
    [("Office.Common/Filter/PDF/Export", "ExportNotesInMargin", "true"), ("Office.Writer/Print/Content", "Note", "4")];

/// Free fonts of about the same widths as those of Office and WPS. Without them, the stand-in is far wider.
const STAND_INS: [(&str, &str); 3] = [
    (
        "Noto Sans CJK SC",
        "微软雅黑,Microsoft YaHei,Microsoft YaHei UI,等线,等线 Light,DengXian,黑体,SimHei,苹方-简,PingFang SC",
    ),
    (
        "Noto Serif CJK SC",
        "宋体,SimSun,新宋体,NSimSun,仿宋,FangSong,仿宋_GB2312,楷体,KaiTi,楷体_GB2312,华文中宋,方正小标宋简体",
    ),
    ("Carlito", "Aptos,Aptos Display,Aptos Narrow,Calibri Light,Segoe UI,Corbel,Candara,Gill Sans MT"),
];

/// Returns the converted file, which is in a new folder within `work`. `extension` names its format.
pub fn convert(file: &Path, extension: &str, settings: &[Setting], work: &Path) -> Result<PathBuf, Error> {
    let folder = std::path::absolute(tempfile::tempdir_in(work)?.keep())?;
    let profile = write_profile(&folder, settings)?;
    let output = LIBREOFFICE.run(|command| {
        command.arg(format!("-env:UserInstallation={profile}")).args(["--headless", "--norestore", "--nolockcheck"]);
        command.args(["--convert-to", extension, "--outdir"]).arg(&folder).arg(file);
        command.env("XDG_CONFIG_HOME", &folder).env("TMPDIR", &folder)
    })?;
    let converted = folder.join(file.file_name().unwrap_or_default()).with_extension(extension);
    // It exits with 0 even if it has written nothing.
    match converted.exists() {
        true => Ok(converted),
        false if output.status.success() && lacks_a_component() => Err(LIBREOFFICE.not_installed()),
        false if output.status.success() => Err(Error::damaged("LibreOffice cannot open it; it may need a password")),
        false => {
            Err(std::io::Error::other(format!("LibreOffice failed: {}", crate::programs::last_message(&output))).into())
        }
    }
}

/// Debian packs Writer, Calc and Impress apart, and without one of them its files fail as damaged ones do.
fn lacks_a_component() -> bool {
    let folders = std::env::var_os("PATH").map(|path| std::env::split_paths(&path).collect::<Vec<_>>());
    let program = folders.into_iter().flatten().find_map(|it| it.join(LIBREOFFICE.command).canonicalize().ok());
    let registry = program.and_then(|program| Some(program.parent()?.parent()?.join("share/registry")));
    let lacks =
        |registry: PathBuf| ["writer.xcd", "calc.xcd", "impress.xcd"].iter().any(|it| !registry.join(it).exists());
    registry.filter(|registry| registry.is_dir()).is_some_and(lacks)
}

/// Writes the settings and the rules for fonts into `folder`, and returns the profile's URL.
fn write_profile(folder: &Path, settings: &[Setting]) -> Result<url::Url, Error> {
    let item = |(path, name, value): &Setting| {
        format!(
            r#"<item oor:path="/org.openoffice.{path}"><prop oor:name="{name}"><value>{value}</value></prop></item>"#
        )
    };
    let items: String = SAFE.iter().chain(settings).map(item).collect();
    fs::create_dir_all(folder.join("profile/user"))?;
    fs::write(
        folder.join("profile/user/registrymodifications.xcu"),
        format!(
            r#"<?xml version="1.0"?><oor:items xmlns:oor="http://openoffice.org/2001/registry">{items}</oor:items>"#
        ),
    )?;

    let alias = |name, stand_in| {
        format!(r#"<alias binding="same"><family>{name}</family><accept><family>{stand_in}</family></accept></alias>"#)
    };
    let aliases =
        STAND_INS.iter().flat_map(|(stand_in, names)| names.split(',').map(move |name| alias(name, stand_in)));
    fs::create_dir(folder.join("fontconfig"))?;
    fs::write(
        folder.join("fontconfig/fonts.conf"),
        format!("<fontconfig>{}</fontconfig>", aliases.collect::<String>()),
    )?;
    url::Url::from_file_path(folder.join("profile"))
        .map_err(|()| std::io::Error::other("the path is not absolute").into())
}
