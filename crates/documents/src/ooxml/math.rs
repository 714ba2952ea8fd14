//! Writes Office's equations as LaTeX between dollar signs. Symbols stay in Unicode.

use super::xml::Node;
use crate::marks::Mark;

pub fn formula(node: &Node) -> String {
    match node.name.as_str() {
        "oMathPara" => node.all("oMath").map(formula).collect::<Vec<_>>().join("\n"),
        _ => format!("${}$", latex(node)),
    }
}

fn latex(node: &Node) -> String {
    let part = |name| node.at(name).map(latex).unwrap_or_default();
    let parts = |name, between| node.all(name).map(latex).collect::<Vec<_>>().join(between);
    let sign = |path, default| node.value(path).map_or(default, |sign| chital_protocol::text::head(sign, 4));
    let script = |mark, name| Some(part(name)).filter(|it| !it.is_empty()).map(|it| format!("{mark}{{{it}}}"));
    let scripts = || script("_", "sub").unwrap_or_default() + &script("^", "sup").unwrap_or_default();
    let inner = || node.children.iter().map(latex).collect::<String>();
    let author = || node.attribute("author").unwrap_or_default().to_owned();
    match node.name.as_str() {
        "t" | "delText" => node.text.clone(),
        "del" | "moveFrom" => Mark::Deleted(author()).around(&inner()),
        "ins" | "moveTo" => Mark::Inserted(author()).around(&inner()),
        "f" if node.value("fPr/type") == Some("noBar") => format!(r"{{{} \atop {}}}", part("num"), part("den")),
        "f" => format!(r"\frac{{{}}}{{{}}}", part("num"), part("den")),
        "sSub" | "sSup" | "sSubSup" => group(part("e")) + &scripts(),
        "sPre" => format!("{{}}{}{}", scripts(), group(part("e"))),
        "limLow" => group(part("e")) + &script("_", "lim").unwrap_or_default(),
        "limUpp" => group(part("e")) + &script("^", "lim").unwrap_or_default(),
        "nary" => format!("{}{}{{{}}}", sign("naryPr/chr", "∫"), scripts(), part("e")),
        "rad" => match part("deg").as_str() {
            "" => format!(r"\sqrt{{{}}}", part("e")),
            degree => format!(r"\sqrt[{degree}]{{{}}}", part("e")),
        },
        "d" => [sign("dPr/begChr", "("), &parts("e", sign("dPr/sepChr", "|")), sign("dPr/endChr", ")")].concat(),
        "func" => format!("{}{{{}}}", part("fName"), part("e")),
        "acc" => group(part("e")) + sign("accPr/chr", "\u{302}"),
        "bar" if node.value("barPr/pos") == Some("top") => format!(r"\overline{{{}}}", part("e")),
        "bar" => format!(r"\underline{{{}}}", part("e")),
        "groupChr" => format!(r"\underset{{{}}}{{{}}}", sign("groupChrPr/chr", "⏟"), part("e")),
        "m" => format!(r"\begin{{matrix}}{}\end{{matrix}}", parts("mr", r" \\ ")),
        "mr" => parts("e", " & "),
        "eqArr" => format!(r"\begin{{aligned}}{}\end{{aligned}}", parts("e", r" \\ ")),
        _ => inner(),
    }
}

fn group(base: String) -> String {
    if base.chars().nth(1).is_none() || base.bytes().all(|byte| byte.is_ascii_digit()) {
        base
    } else {
        format!("{{{base}}}")
    }
}
