//! The large programs that an agent's commands can call, and what it costs when a sandbox lacks one.

use itertools::Itertools;

use crate::{Finding, Health, finding};

struct Optional {
    name: &'static str,
    /// A command that succeeds if the sandbox can use the program.
    test: &'static str,
    cost: &'static str,
    /// How to install it, in Debian's names.
    remedy: &'static str,
}

const PROGRAMS: &[Optional] = &[
    Optional {
        name: "LibreOffice",
        test: "type soffice",
        cost: "old Office, WPS, OpenDocument and RTF files cannot be read, Office files cannot be viewed or previewed, and \
               delivered ones are neither recalculated nor checked for overflow",
        remedy: "install `libreoffice-writer`, `libreoffice-calc` and `libreoffice-impress`",
    },
    Optional {
        name: "Tesseract",
        test: "type tesseract",
        cost: "only a model that sees images can read scans and photos of text",
        remedy: "install `tesseract-ocr`",
    },
    Optional {
        name: "Chinese for Tesseract",
        test: "tesseract --list-langs 2>&1 | grep -x chi_sim",
        cost: "only a model that sees images can read Chinese scans",
        remedy: "install `tesseract-ocr-chi-sim`",
    },
    Optional {
        name: "libarchive",
        test: "type bsdtar",
        cost: "RAR, 7-Zip and XZ archives cannot be read",
        remedy: "install `libarchive-tools`",
    },
    Optional {
        name: "libtiff",
        test: "type tiff2pdf tiff2rgba",
        cost: "scans and faxes that are saved as TIFF cannot be read",
        remedy: "install `libtiff-tools`",
    },
    Optional {
        name: "fonts of Office's widths",
        test: "fc-list Carlito | grep . && fc-list 'Liberation Sans' | grep .",
        cost: "pages are drawn in wider fonts than Office's, so text may seem to overflow",
        remedy: "install `fonts-crosextra-carlito` and `fonts-liberation`",
    },
    Optional {
        name: "Chinese fonts",
        test: "fc-list :lang=zh-cn | grep .",
        cost: "LibreOffice and Chromium draw Chinese as boxes; the skills' charts and reports bring their own font",
        remedy: "install `fontconfig` and `fonts-noto-cjk`",
    },
    Optional {
        name: "Chromium",
        // It is run, since Ubuntu's package is only a script that starts a snap.
        test: "chromium --version || chromium-browser --version",
        cost: "the agent has no browser, web_fetch cannot run scripts, and delivered pages are not checked for errors",
        remedy: "install `chromium`, or on Ubuntu, where that is a snap that a sandbox cannot run, Google Chrome",
    },
    Optional {
        name: "Node.js",
        test: "type node npx",
        cost: "the agent cannot run JavaScript, and MCP servers that start with `npx` cannot run in a sandbox",
        remedy: "install `npm`",
    },
];

/// A script that prints the index of each program that is there.
pub(crate) fn script() -> String {
    let tests = PROGRAMS.iter().enumerate();
    tests.map(|(index, it)| format!("if ({}) &> /dev/null; then echo {index}; fi", it.test)).join("\n")
}

/// The finding for what [`script`] printed. The browser can also use a Chrome that commands do not see.
pub(crate) fn diagnose(printed: &str, has_chrome: bool) -> Finding {
    let found: Vec<usize> = printed.split_whitespace().filter_map(|index| index.parse().ok()).collect();
    let missing = PROGRAMS
        .iter()
        .enumerate()
        .filter(|(index, it)| !(found.contains(index) || it.name == "Chromium" && has_chrome));
    let costs = missing.map(|(_, it)| format!("Without {}, {}; {}.", it.name, it.cost, it.remedy)).join("\n");
    if costs.is_empty() {
        return finding("programs", Health::Ok, PROGRAMS.iter().map(|it| it.name).join(", "));
    }
    let summary = "the sandbox lacks some; `scripts/start setup` installs them, or add them to the system or the image";
    finding("programs", Health::Warning, format!("{summary}.\n{costs}"))
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use std::process::Command;

    use super::*;

    /// Runs the script where the given shell functions are the only programs.
    fn diagnose_with(functions: &str) -> Finding {
        let script =
            format!("search=$(type -P grep); grep() {{ $search \"$@\"; }}; PATH=/none\n{functions}\n{}", script());
        diagnose(
            &String::from_utf8(Command::new("bash").args(["-c", &script]).output().unwrap().stdout).unwrap(),
            false,
        )
    }

    #[test]
    fn only_the_programs_that_cannot_be_used_are_given_a_cost() {
        let others = ["soffice", "bsdtar", "tiff2pdf", "tiff2rgba", "fc-list", "node", "npx"];
        let others = others.map(|name| format!("{name}() {{ echo found; }}")).join("; ");
        let complete = diagnose_with(&format!("{others}; tesseract() {{ echo chi_sim; }}; chromium() {{ :; }}"));
        assert!(
            complete.detail.starts_with("LibreOffice, Tesseract, ") && complete.detail.ends_with("Chromium, Node.js")
        );

        let lacking = diagnose_with(&format!("{others}; tesseract() {{ echo eng; }}; chromium-browser() {{ false; }}"));
        let named: Vec<&str> = lacking.detail.lines().skip(1).map(|line| line.split(',').next().unwrap()).collect();
        assert_eq!(named, ["Without Chinese for Tesseract", "Without Chromium"]);
        assert!(matches!((complete.status, lacking.status), (Health::Ok, Health::Warning)));
    }
}
