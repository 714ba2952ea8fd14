//! A terminal's screen: what the model has not read of it, and what a watcher is shown.

use std::{fmt::Write, num::NonZeroU16};

use chital_agent::prompt;
use chital_protocol::text;
use chital_sandbox::{Output, TerminalSize};
use itertools::Itertools;
use unicode_width::UnicodeWidthChar;
use vt100::{
    Parser,
    capture::{BasicFormattedCaptureRange, BasicFormattedCaptureState, RowContents, basic_formatted_to_plain},
};

use super::secrets::Secrets;

/// How much of what has scrolled off a watcher gets, at least.
const HISTORY_BYTES: usize = 128 << 10;
const MAX_UNREAD_BYTES: usize = 8 << 20;
const MAX_HIGHLIGHTS: usize = 3;
/// Fills a row's last column when a wide character does not fit there. Otherwise the emulator would take the row for a
/// whole line. It is a kind of space that programs hardly ever print.
const FILLER: char = '\u{2000}';

pub struct Screen {
    parser: Parser<Listener>,
    secrets: Secrets,
    /// The lines that were on the main screen when new ones were last collected.
    seen: Vec<String>,
    /// New lines that have been collected, and not read.
    unread: String,
}

/// Keeps the rows that scroll off the main screen, and answers the program's queries.
#[derive(Default)]
struct Listener {
    /// Whether the last row that scrolled off ended its line.
    capture: BasicFormattedCaptureState,
    /// What has scrolled off since new lines were last collected.
    scrolled: Output,
    /// The newest part of all that has scrolled off, and how many bytes came before it.
    history: String,
    history_start: usize,
    answers: String,
}

impl vt100::Callbacks for Listener {
    fn on_scroll(&mut self, row: RowContents<'_>, is_alternate: bool) {
        if is_alternate {
            return;
        }
        let mut formatted = String::new();
        let _ = row.write_formatted_basic(&mut formatted, &mut self.capture);
        for piece in basic_formatted_to_plain(&formatted) {
            self.scrolled.push(piece.as_bytes());
            self.history += piece;
        }
        if self.history.len() > 2 * HISTORY_BYTES {
            let cut = self.history.ceil_char_boundary(self.history.len() - HISTORY_BYTES);
            self.history.drain(..cut);
            self.history_start += cut;
        }
    }

    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        kind: Option<u8>,
        _: Option<u8>,
        values: &[&[u16]],
        c: char,
    ) {
        let ((row, column), TerminalSize { rows, columns }) = (screen.cursor_position(), size_of(screen));
        let (row, column) = (row + 1, (column + 1).min(columns));
        let _ = match (kind, values.first().and_then(|value| value.first()).unwrap_or(&0), c) {
            (None, 5, 'n') => write!(self.answers, "\x1b[0n"),
            (None, 6, 'n') => write!(self.answers, "\x1b[{row};{column}R"),
            (Some(b'?'), 6, 'n') => write!(self.answers, "\x1b[?{row};{column}R"),
            // The kind of terminal, and its version.
            (None, 0, 'c') => write!(self.answers, "\x1b[?1;2c"),
            (Some(b'>'), 0, 'c') => write!(self.answers, "\x1b[>0;0;0c"),
            (None, 18, 't') => write!(self.answers, "\x1b[8;{rows};{columns}t"),
            _ => Ok(()),
        };
    }

    /// Programs ask for the colours of the text and the background in order to choose a theme.
    fn unhandled_osc(&mut self, _: &mut vt100::Screen, values: &[&[u8]]) {
        match values {
            [b"10", b"?"] => self.answers += "\x1b]10;rgb:ffff/ffff/ffff\x1b\\",
            [b"11", b"?"] => self.answers += "\x1b]11;rgb:0000/0000/0000\x1b\\",
            _ => {}
        }
    }
}

impl Screen {
    pub fn new(size: TerminalSize, secrets: Secrets) -> Self {
        let (rows, columns) = nonzero(size);
        let parser = Parser::new_with_callbacks(rows, columns, 0, Listener::default());
        Self { parser, secrets, seen: Vec::new(), unread: String::new() }
    }

    pub fn size(&self) -> TerminalSize {
        size_of(self.parser.screen())
    }

    /// Whether the program has asked for the other codes of the arrow keys.
    pub fn has_application_keys(&self) -> bool {
        self.parser.screen().application_cursor()
    }

    /// Draws the program's output. Returns the answers to its queries.
    pub fn draw(&mut self, output: &str) -> String {
        let mut from = 0;
        for (at, _) in output.char_indices().filter(|(_, c)| !c.is_ascii() && c.width() == Some(2)) {
            self.parser.process(&output.as_bytes()[from..at]);
            if self.parser.screen().cursor_position().1 + 1 == self.size().columns {
                self.parser.process(FILLER.to_string().as_bytes());
            }
            from = at;
        }
        self.parser.process(&output.as_bytes()[from..]);
        std::mem::take(&mut self.parser.callbacks_mut().answers)
    }

    pub fn resize(&mut self, size: TerminalSize) {
        // A narrower screen cuts its rows off, so they are collected first.
        self.collect();
        let (rows, columns) = nonzero(size);
        // Without this, a higher screen would get empty rows at its top in place of those that have scrolled off.
        self.parser.screen_mut().clear_scrollback();
        self.parser.set_size(rows, columns);
        self.parser.callbacks_mut().scrolled = Output::default();
        self.seen = lines_of(&self.main_text()).collect();
    }

    /// The lines that are new since the last call, followed by the screen of a full-screen program.
    pub fn take_new(&mut self) -> String {
        self.collect();
        let mut text = std::mem::take(&mut self.unread);
        if self.parser.screen().alternate_screen() {
            text += &self.full_screen();
        }
        self.secrets.mask_screen(&mut text);
        text
    }

    /// The rows of the screen as they are.
    pub fn rows(&self) -> String {
        let rows = self.parser.screen().rows(0, self.size().columns).join("\n");
        let mut text = lines_of(rows.trim_end()).join("\n");
        self.secrets.mask_screen(&mut text);
        text
    }

    /// Control codes that add to an emulator's history what has scrolled off after `position`, which they advance.
    pub fn history_since(&self, position: &mut usize) -> String {
        let Listener { history, history_start, .. } = self.parser.callbacks();
        let new = history.get(position.saturating_sub(*history_start)..).unwrap_or_default();
        *position = history_start + history.len();
        if new.is_empty() {
            return String::new();
        }
        let mut lines = new.strip_prefix('\n').unwrap_or(new).replace(FILLER, "");
        self.secrets.mask_screen(&mut lines);
        format!("\x1b[m\x1b[H\x1b[J{}{}", lines.replace('\n', "\r\n"), "\r\n".repeat(self.size().rows.into()))
    }

    /// Control codes that draw the whole screen, and tell an emulator what to send for keys.
    pub fn picture(&self) -> String {
        let screen = self.parser.screen();
        let picture = match self.cells_of_secrets() {
            cells if cells.is_empty() => screen.contents_formatted(),
            cells => {
                let stars = cells.iter().map(|(row, column)| format!("\x1b[{};{}H*", row + 1, column + 1)).join("");
                self.copy_after(&format!("\x1b[?6l{stars}{}", screen.cursor_state_formatted())).contents_formatted()
            }
        };
        let mode = |is_on| if is_on { 'h' } else { 'l' };
        format!("{picture}\x1b[?1{}\x1b[?2004{}", mode(screen.application_cursor()), mode(screen.bracketed_paste()))
    }

    /// Moves the main screen's new lines to `unread`: all from the first that differs from what was seen.
    fn collect(&mut self) {
        let on_screen = self.main_text();
        let mut all = std::mem::take(&mut self.parser.callbacks_mut().scrolled);
        all.push(on_screen.as_bytes());
        let (all, _) = super::super::decode(all);
        let mut seen = std::mem::replace(&mut self.seen, lines_of(&on_screen).collect()).into_iter();
        let new = lines_of(&all).skip_while(|line| seen.next().as_ref() == Some(line)).join("\n");
        if !new.trim().is_empty() {
            self.unread.extend([new.trim_start_matches('\n').trim_end(), "\n"]);
        }
        if self.unread.len() > 2 * MAX_UNREAD_BYTES {
            self.unread = text::without_middle(&self.unread, MAX_UNREAD_BYTES).into_owned();
        }
    }

    /// The main screen's text, as it continues what has scrolled off. Rows that are one wrapped line are joined.
    fn main_text(&self) -> String {
        let behind = self.parser.screen().alternate_screen().then(|| self.copy_after("\x1b[?47l"));
        let (mut formatted, mut capture) = (String::new(), self.parser.callbacks().capture.clone());
        let main = behind.as_ref().unwrap_or(self.parser.screen());
        let _ = main.write_contents_formatted_basic(&mut formatted, BasicFormattedCaptureRange::Full(&mut capture));
        basic_formatted_to_plain(&formatted).collect::<String>().trim_end().to_owned()
    }

    fn full_screen(&self) -> String {
        let (screen, TerminalSize { rows, columns }) = (self.parser.screen(), self.size());
        let (row, column) = screen.cursor_position();
        let mut heading = format!("{rows} rows of {columns}");
        if !screen.hide_cursor() {
            heading += &format!("; cursor in row {}, column {}", row + 1, column + 1);
        }
        // A menu shows its selection in inverse video, which the text does not.
        let is_inverse =
            |row: &u16| (0..columns).any(|column| screen.cell(*row, column).is_some_and(vt100::Cell::inverse));
        let highlighted = (0..rows).filter(is_inverse).map(|row| row + 1).collect_vec();
        if (1..=MAX_HIGHLIGHTS).contains(&highlighted.len()) {
            heading += &format!("; highlighted in row {}", highlighted.iter().join(", "));
        }
        format!("{}\n{}\n", prompt!("terminal_screen", heading = heading), self.rows())
    }

    fn cells_of_secrets(&self) -> Vec<(u16, u16)> {
        if self.secrets.is_empty() {
            return Vec::new();
        }
        // A secret may begin in what has just scrolled off.
        let mut text = text::tail(&self.parser.callbacks().history, 8000).to_owned();
        let (mut cells, TerminalSize { rows, columns }) = (Vec::new(), self.size());
        for (row, column) in (0..rows).cartesian_product(0..columns) {
            cells.push((text.len(), (row, column)));
            text += self.parser.screen().cell(row, column).map_or("", vt100::Cell::contents);
        }
        let found = self.secrets.find(&text);
        let is_secret = |at: &usize| found.iter().any(|(_, range)| range.contains(at));
        let has_contents =
            |&(row, column): &(u16, u16)| self.parser.screen().cell(row, column).is_some_and(vt100::Cell::has_contents);
        cells.into_iter().filter(|(at, cell)| is_secret(at) && has_contents(cell)).map(|(_, cell)| cell).collect()
    }

    /// What the screen would be after `codes`.
    fn copy_after(&self, codes: &str) -> vt100::Screen {
        let mut copy = Parser::default();
        *copy.screen_mut() = self.parser.screen().clone();
        copy.process(codes.as_bytes());
        copy.screen().clone()
    }
}

fn lines_of(text: &str) -> impl Iterator<Item = String> {
    text.split('\n').map(|line| line.trim_end().replace(FILLER, ""))
}

fn size_of(screen: &vt100::Screen) -> TerminalSize {
    let (rows, columns) = screen.size();
    TerminalSize { rows: rows.get(), columns: columns.get() }
}

fn nonzero(size: TerminalSize) -> (NonZeroU16, NonZeroU16) {
    let at_least_one = |count| NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN);
    (at_least_one(size.rows), at_least_one(size.columns))
}

#[cfg(test)]
mod tests {
    use super::*;

    const TOKEN: &str = "sk-0123456789abcdef";

    fn screen(rows: u16, columns: u16) -> Screen {
        Screen::new(TerminalSize { rows, columns }, Secrets::new(&[("KEY".into(), TOKEN.into())].into()))
    }

    fn new_after(screen: &mut Screen, output: &str) -> String {
        screen.draw(&output.replace('\n', "\r\n"));
        screen.take_new()
    }

    /// What a watcher's emulator has, in its history and on its screen.
    fn watched(screen: &Screen) -> String {
        let mut emulator = Screen::new(screen.size(), Secrets::default());
        emulator.draw(&(screen.history_since(&mut 0) + &screen.picture()));
        emulator.take_new()
    }

    #[test]
    fn each_line_is_read_once_however_far_it_has_scrolled() {
        let mut screen = screen(4, 20);
        assert_eq!(new_after(&mut screen, "hello\n> "), "hello\n>\n");
        assert_eq!(screen.take_new(), "");
        let many = (1..=500).map(|number| format!("{number}\n")).join("");
        assert_eq!(new_after(&mut screen, &format!("seq\n{many}> ")), format!("> seq\n{many}>\n"));
        assert_eq!(new_after(&mut screen, "\n\nsame\nsame\n> "), "same\nsame\n>\n");
        assert_eq!(new_after(&mut screen, "\n> "), ">\n");
        assert_eq!(watched(&screen), format!("hello\n> seq\n{many}>\n\nsame\nsame\n>\n>\n"));
    }

    #[test]
    fn what_is_overwritten_is_read_as_it_ends_up() {
        let mut screen = screen(5, 20);
        assert_eq!(new_after(&mut screen, "10%\r50%\r\x1b[32m100%\x1b[m\n> one\n  two\n"), "100%\n> one\n  two\n");
        assert_eq!(new_after(&mut screen, "\x1b[2A  one\n> two\n"), "  one\n> two\n");
        assert_eq!(new_after(&mut screen, "\x1b[H\x1b[2Jcleared"), "cleared\n");
    }

    #[test]
    fn a_wrapped_line_is_one_line_also_with_wide_characters() {
        let mut screen = screen(3, 10);
        let lines = format!("a{}\n{}\n123456789\n中文\n", "汉字很宽".repeat(9), "ab cd".repeat(12));
        assert_eq!(new_after(&mut screen, &lines), lines);
    }

    #[test]
    fn a_full_screen_program_is_read_as_its_screen() {
        let mut screen = screen(4, 20);
        let shown = new_after(&mut screen, "$ menu\n\x1b[?1049h\x1b[H苹果\n\x1b[7m梨\x1b[m");
        assert_eq!(
            shown,
            "$ menu\n[The screen: 4 rows of 20; cursor in row 2, column 3; highlighted in row 2]\n苹果\n梨\n"
        );
        assert!(new_after(&mut screen, &"\nmore".repeat(9)).ends_with("]\nmore\nmore\nmore\nmore\n"));
        assert_eq!(new_after(&mut screen, "\x1b[?1049l$ "), "$\n");
    }

    #[test]
    fn resizing_neither_loses_nor_repeats_a_line() {
        let mut screen = screen(4, 20);
        screen.draw("a\r\nb\r\nc\r\nd\r\na rather long line\r\n");
        screen.resize(TerminalSize { rows: 2, columns: 5 });
        screen.resize(TerminalSize { rows: 9, columns: 40 });
        assert_eq!(new_after(&mut screen, "next\n"), "a\nb\nc\nd\na rather long line\nnext\n");
    }

    #[test]
    fn queries_are_answered() {
        let mut screen = screen(4, 20);
        assert_eq!(screen.draw("\r\n中a\x1b[6n\x1b[c\x1b[18t"), "\x1b[2;4R\x1b[?1;2c\x1b[8;4;20t");
        assert_eq!(screen.draw("\x1b]11;?\x07"), "\x1b]11;rgb:0000/0000/0000\x1b\\");
        assert!(!screen.picture().contains("6n"));
    }

    #[test]
    fn a_secret_is_masked_however_it_was_drawn() {
        let (start, rest) = TOKEN.split_at(7);
        for drawn in [format!("{start}\x1b[31m{rest}"), format!("{start}\n{rest}"), format!("{start} \x08{rest}")] {
            for opening in ["", "\x1b[?1049h"] {
                let mut screen = screen(6, 12);
                let read = new_after(&mut screen, &format!("{opening}钥={drawn}!"));
                assert!(read.replace('\n', "").ends_with("钥=[secret KEY]!"), "{read}");
                assert_eq!(watched(&screen).replace('\n', ""), format!("钥={}!", "*".repeat(TOKEN.len())));
            }
        }
    }
}
