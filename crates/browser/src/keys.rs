//! Keys, and the events that press them.

use serde_json::{Value, json};

use crate::{Error, Result};

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;
/// Each key's name, and its `keyCode`.
const NAMED: [(&str, u16); 14] = [
    ("Enter", 13),
    ("Tab", 9),
    ("Escape", 27),
    ("Space", 32),
    ("Backspace", 8),
    ("Delete", 46),
    ("ArrowLeft", 37),
    ("ArrowUp", 38),
    ("ArrowRight", 39),
    ("ArrowDown", 40),
    ("PageUp", 33),
    ("PageDown", 34),
    ("End", 35),
    ("Home", 36),
];

/// A key with its modifiers. The fields are as in a `KeyboardEvent`.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Key {
    pub(crate) key: String,
    pub(crate) code: String,
    pub(crate) key_code: u16,
    pub(crate) modifiers: u8,
}

impl Key {
    /// Reads a key such as `Enter`, `a` or `Control+Shift+Home`.
    pub fn parse(written: &str) -> Result<Self> {
        let unknown = || {
            let names = NAMED.map(|(name, _)| name).join(", ");
            Error::Refused(format!("a key is one character or one of {names}, after any of Control+, Shift+ and Alt+"))
        };
        let (mut name, mut modifiers) = (written, 0);
        while let Some((modifier, rest)) = name.split_once('+').filter(|(modifier, _)| !modifier.is_empty()) {
            modifiers |= match &*modifier.to_lowercase() {
                "alt" => ALT,
                "control" | "ctrl" | "meta" | "cmd" => CONTROL,
                "shift" => SHIFT,
                _ => return Err(unknown()),
            };
            name = rest;
        }
        let is_meant =
            |known: &str| [known, known.trim_start_matches("Arrow")].iter().any(|it| it.eq_ignore_ascii_case(name));
        let (key, code, key_code) = match (NAMED.iter().find(|(known, _)| is_meant(known)), name.parse::<char>()) {
            (Some(("Space", key_code)), _) => (" ", "Space".into(), *key_code),
            (Some((known, key_code)), _) => (*known, (*known).into(), *key_code),
            (None, Ok(character)) if character.is_ascii_alphanumeric() => {
                let (kind, upper) =
                    (if character.is_ascii_digit() { "Digit" } else { "Key" }, character.to_ascii_uppercase());
                (name, format!("{kind}{upper}"), upper as u16)
            }
            (None, Ok(_)) => (name, String::new(), 0),
            (None, Err(_)) => return Err(unknown()),
        };
        Ok(Self { key: key.into(), code, key_code, modifiers })
    }

    /// Whether it is a character, and so can write text or paste some.
    pub fn is_character(&self) -> bool {
        self.key.chars().count() == 1 && self.key != " "
    }

    /// The parameters of `Input.dispatchKeyEvent`.
    pub(crate) fn event(&self, is_down: bool) -> Value {
        // The browser runs on Linux, where Control does what Command does on a user's Mac.
        let modifiers = if self.modifiers & META == 0 { self.modifiers } else { self.modifiers & !META | CONTROL };
        // Windows reports AltGr, which writes a character, as Control with Alt.
        let is_shortcut = modifiers & (CONTROL | ALT) == CONTROL;
        let text = match &*self.key {
            _ if !is_down || is_shortcut => "",
            "Enter" => "\r",
            key if key.chars().count() == 1 => key,
            _ => "",
        };
        let kind = match (is_down, text.is_empty()) {
            (false, _) => "keyUp",
            (true, true) => "rawKeyDown",
            (true, false) => "keyDown",
        };
        json!({"type": kind, "key": self.key, "code": self.code, "windowsVirtualKeyCode": self.key_code, "modifiers": modifiers, "text": text})
    }
}

#[cfg(test)]
#[allow(clippy::unwrap_used)]
mod tests {
    use super::*;

    #[test]
    fn a_key_writes_its_text_unless_it_is_a_shortcut() {
        let text = |written| Key::parse(written).unwrap().event(true)["text"].take();
        assert_eq!(
            ["a", "+", "enter", "Space", "Ctrl+a", "Shift++", "down"].map(text),
            ["a", "+", "\r", " ", "", "+", ""]
        );
        assert_eq!(Key::parse("Control+Shift+Home").unwrap().event(false)["modifiers"], 10);
        assert!(["hello", "Super+a", ""].iter().all(|written| Key::parse(written).is_err()));
    }
}
