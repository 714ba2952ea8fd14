//! Finds the commands in a script: in pipes, substitutions, wrappers such as `env`, and the strings of `sh -c`.

use itertools::Itertools;
use tree_sitter::Node;

use super::{
    findings::{Finding, Findings, MAX_DEPTH},
    python,
};

pub const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
/// Programs that run their arguments, each with its option letters that take a value, and the operands to skip.
const WRAPPERS: [(&str, &str, usize); 12] = [
    ("sudo", "ugCDhpRT", 0),
    ("env", "uC", 0),
    ("nohup", "", 0),
    ("time", "fo", 0),
    ("nice", "n", 0),
    ("timeout", "ks", 1),
    ("xargs", "adEILnPs", 0),
    ("exec", "a", 0),
    ("setsid", "", 0),
    ("stdbuf", "ioe", 0),
    ("command", "", 0),
    ("busybox", "", 0),
];

pub fn findings(script: &str) -> Vec<Finding> {
    Findings::of(script, in_script)
}

pub fn in_script(script: &str, depth: usize, found: &mut Findings) {
    let Some(tree) = (depth <= MAX_DEPTH).then(|| found.parse(script)).flatten() else {
        return found.push(Finding::Unreadable("it is nested too deeply"));
    };
    let text = |node: Node| script.get(node.byte_range()).unwrap_or_default();
    if tree.root_node().has_error() {
        found.push(Finding::Unreadable("it does not parse"));
    }

    // Each entry has a node, its here-document, its words after a redirection, and its depth in other commands.
    let mut nodes = vec![(tree.root_node(), None, Vec::new(), 0)];
    while let Some((node, mut input, mut behind, mut nesting)) = nodes.pop() {
        let children: Vec<Node> = node.named_children(&mut node.walk()).collect();
        let fed = children.iter().filter(|child| matches!(child.kind(), "heredoc_redirect" | "herestring_redirect"));
        let mut fed = fed.filter_map(|redirect| {
            let parts: Vec<Node> = redirect.named_children(&mut redirect.walk()).collect();
            let body = parts.iter().find(|part| part.kind() == "heredoc_body").or(parts.first())?;
            Some(unquoted(*body, script))
        });
        input = fed.next().or(input);
        behind.extend(children.iter().flat_map(|child| words_behind(*child)));
        match node.kind() {
            "command" if nesting > 4 * MAX_DEPTH => {
                found.push(Finding::Unreadable("it is nested too deeply"));
                continue;
            }
            "command" => {
                let name = node.child_by_field_name("name").and_then(|name| name.named_child(0));
                let arguments = node.children_by_field_name("argument", &mut node.walk()).collect_vec();
                let words = name.into_iter().chain(arguments).chain(behind.drain(..));
                command(words.map(|word| unquoted(word, script)).collect(), input.take().as_deref(), depth, found);
                nesting += 1;
            }
            "function_definition" => {
                let name = node.child_by_field_name("name").map_or("", text);
                let body = || text(node).split_whitespace().collect::<String>();
                if node.byte_range().len() < 200 && body().contains(&format!("{name}|{name}&")) {
                    found.push(Finding::Danger("a fork bomb"));
                }
            }
            "file_redirect"
                if text(node).contains('>')
                    && children.last().is_some_and(|target| super::destructive::is_disk(text(*target))) =>
            {
                found.push(Finding::Danger("it writes to a disk device"));
            }
            _ => {}
        }
        // Of `a && b <<EOF`, only the last reads the document.
        let reader = match node.kind() {
            "redirected_statement" => 0,
            _ => children.len().saturating_sub(1),
        };
        nodes.extend(children.into_iter().enumerate().rev().map(|(index, child)| match index == reader {
            true => (child, input.take(), std::mem::take(&mut behind), nesting),
            false => (child, None, Vec::new(), nesting),
        }));
    }
}

/// The command's words after a redirection. The grammar counts the `push` of `git 2>log push` as part of it.
fn words_behind(redirect: Node) -> Vec<Node> {
    let (field, own) = match redirect.kind() {
        "file_redirect" => ("destination", 1),
        "heredoc_redirect" => ("argument", 0),
        _ => return Vec::new(),
    };
    redirect.children_by_field_name(field, &mut redirect.walk()).skip(own).collect()
}

/// Adds a command, and whatever it would run in turn. `input` is its standard input, if the script spells that out.
pub fn command(words: Vec<String>, input: Option<&str>, depth: usize, found: &mut Findings) {
    let Some((first, arguments)) = words.split_first() else { return };
    if depth > MAX_DEPTH {
        return found.push(Finding::Unreadable("it is nested too deeply"));
    }
    found.push(Finding::Command(words.clone()));
    let name = program(&words);
    let is_option = |word: &String| word.starts_with('-');
    let inline = || {
        let is_flag = |word: &String| word.starts_with('-') && !word.starts_with("--") && word.ends_with('c');
        let flag = arguments.iter().position(is_flag)?;
        arguments[flag + 1..].iter().find(|word| *word != "--")
    };
    let reads_input = arguments.iter().all(is_option) && !arguments.iter().any(|word| word == "--version");

    if first.rsplit('/').next().is_some_and(|name| name.contains(['$', '`'])) {
        found.push(Finding::Unreadable("a program's name is computed"));
    } else if SHELLS.contains(&name) {
        match inline().map(String::as_str).or(input.filter(|_| reads_input)) {
            Some(script) => in_script(script, depth + 1, found),
            None if reads_input => found.push(Finding::Unreadable("a shell reads its commands from its input")),
            None => {}
        }
    } else if name == "eval" {
        in_script(&arguments.join(" "), depth + 1, found);
    } else if name.starts_with("python") {
        let code = inline().map(String::as_str).or(input.filter(|_| reads_input));
        python::in_code(code.unwrap_or_default(), depth + 1, found);
    } else if name == "find" {
        for clause in arguments.split(|word| ["-exec", "-execdir", "-ok"].contains(&&**word)).skip(1) {
            let words = clause.iter().take_while(|word| *word != ";" && *word != "+").cloned().collect();
            command(words, None, depth + 1, found);
        }
    } else if let Some((_, valued, operands)) = WRAPPERS.iter().find(|(wrapper, ..)| *wrapper == name) {
        // `command -v x` only looks `x` up.
        if name != "command" || !arguments.iter().any(|word| word.eq_ignore_ascii_case("-v")) {
            let words = after_options(arguments, valued).iter().skip(*operands).cloned().collect();
            command(words, input, depth + 1, found);
        }
    }
}

/// The name of the program, without its folder.
pub fn program(words: &[String]) -> &str {
    words.first().and_then(|first| first.rsplit('/').next()).unwrap_or_default()
}

/// Normalises a command, so that `/usr/bin/git -C dir push` becomes `git push`.
pub fn plain_spelling(words: &[String]) -> String {
    let arguments = words.get(1..).unwrap_or_default();
    let arguments = if program(words) == "git" { after_options(arguments, "Cc") } else { arguments };
    std::iter::once(program(words)).chain(arguments.iter().map(String::as_str)).join(" ")
}

/// Skips leading options and assignments.
fn after_options<'a>(mut words: &'a [String], valued: &str) -> &'a [String] {
    while let Some((word, rest)) = words.split_first().filter(|(word, _)| word.starts_with('-') || word.contains('=')) {
        let takes_value = word.strip_prefix('-').is_some_and(|letter| letter.len() == 1 && valued.contains(letter));
        words = rest.get(usize::from(takes_value)..).unwrap_or_default();
    }
    words
}

fn unquoted(node: Node, script: &str) -> String {
    let text = script.get(node.byte_range()).unwrap_or_default();
    let inner =
        |open: &str, close: char| text.strip_prefix(open).and_then(|rest| rest.strip_suffix(close)).unwrap_or(text);
    match node.kind() {
        "raw_string" => inner("'", '\'').into(),
        "ansi_c_string" => inner("$'", '\'').into(),
        "string" => unescaped(inner("\"", '"'), |c| "\"\\$`".contains(c)),
        "word" => unescaped(text, |_| true),
        "concatenation" => node.children(&mut node.walk()).map(|part| unquoted(part, script)).collect(),
        _ => text.into(),
    }
}

fn unescaped(text: &str, escapes: impl Fn(char) -> bool) -> String {
    let (mut plain, mut chars) = (String::new(), text.chars().peekable());
    while let Some(c) = chars.next() {
        plain.push(if c == '\\' { chars.next_if(|next| escapes(*next)).unwrap_or(c) } else { c });
    }
    plain
}
