//! What a page draws besides its words: pictures, lines and figures, and text that cannot be seen.

use hayro_syntax::{
    content::UntypedIter,
    object::{self, Array, Dict, Name, Object, ObjectIdentifier, Stream},
    page::{Page, Resources},
};

use crate::geometry::Rect;

const MAX_FORM_DEPTH: usize = 12;
/// Forms within forms can multiply a small file's operations without end.
const MAX_OPERATIONS: usize = 5_000_000;
/// A line or a filled rectangle that is no higher than this is a rule.
const RULE_HEIGHT: f32 = 2.5;
/// A taller white box is a background, which is often clipped to a part of its area.
const COVER_HEIGHT: f32 = 40.0;
/// No more of each kind of thing are kept, which bounds the cost of comparing them with the words.
const MAX_KEPT: usize = 5_000;

/// Text is rarely narrower than this share of a square for each glyph.
pub const NARROW_GLYPH: f32 = 0.4;

pub type Point = (f32, f32);

#[derive(Default)]
pub struct Graphics {
    /// Each picture's place, and its object unless it is written inline.
    pub pictures: Vec<(Rect, Option<ObjectIdentifier>)>,
    /// Horizontal lines, as in a table or through struck text.
    pub rules: Vec<Rect>,
    /// Filled areas that are not white.
    pub fills: Vec<Rect>,
    /// How many curves and slanted lines there are, and the area that they span.
    pub curves: (usize, Option<Rect>),
    pub runs: Vec<Run>,
    /// Where a font lacks a character, so that a box is drawn.
    pub missing_glyphs: Vec<Point>,
    /// How many glyphs are from fonts that do not say which characters they are. Poppler makes letters up for those.
    pub unmapped_glyphs: usize,
    /// Whether a white box has been drawn over text, as when a figure is corrected.
    pub has_covered_text: bool,
}

/// A stretch of text that is drawn from one point on.
pub struct Run {
    /// This is on the baseline.
    pub start: Point,
    /// How long it would be if each glyph were square. The fonts' real widths are not read.
    pub length: f32,
    pub visibility: Visibility,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Visibility {
    Visible,
    /// White on white.
    Camouflaged,
    /// Not painted, as is the text that OCR puts behind a scan.
    Unpainted,
}

#[derive(Clone, Copy)]
pub struct Matrix([f32; 6]);

impl Matrix {
    const IDENTITY: Self = Self([1.0, 0.0, 0.0, 1.0, 0.0, 0.0]);

    /// From the page's own coordinates to those in which it is seen.
    pub fn of(page: &Page) -> Self {
        Self(page.initial_transform(true).as_coeffs().map(|it| it as f32))
    }

    /// Applies `inner` first.
    fn after(self, Self([a, b, c, d, e, f]): Self) -> Self {
        let linear = Self([self.0[0], self.0[1], self.0[2], self.0[3], 0.0, 0.0]);
        let ((a, b), (c, d), (e, f)) = (linear.apply((a, b)), linear.apply((c, d)), self.apply((e, f)));
        Self([a, b, c, d, e, f])
    }

    fn moved(self, x: f32, y: f32) -> Self {
        self.after(Self([1.0, 0.0, 0.0, 1.0, x, y]))
    }

    pub fn apply(self, (x, y): Point) -> Point {
        let [a, b, c, d, e, f] = self.0;
        (a * x + c * y + e, b * x + d * y + f)
    }

    pub fn rect(self, [x0, y0, x1, y1]: [f32; 4]) -> Rect {
        Rect::around([(x0, y0), (x1, y0), (x0, y1), (x1, y1)].map(|it| Rect::point(self.apply(it)))).unwrap_or_default()
    }
}

#[derive(Clone, Copy)]
struct State {
    matrix: Matrix,
    is_white: bool,
    render_mode: u8,
    leading: f32,
    line_width: f32,
    font: Font,
}

#[derive(Clone, Copy, Default)]
struct Font {
    size: f32,
    has_two_byte_codes: bool,
    /// Whether code 0 is the box for a missing character. TeX's fonts and Type 3 fonts use it for a real one.
    has_notdef: bool,
    is_unmapped: bool,
}

struct Interpreter {
    graphics: Graphics,
    operations_left: usize,
    /// The current path's straight pieces.
    path: Vec<Rect>,
    position: Point,
}

pub fn read(page: &Page) -> Graphics {
    let mut interpreter = Interpreter {
        graphics: Graphics::default(),
        operations_left: MAX_OPERATIONS,
        path: Vec::new(),
        position: (0.0, 0.0),
    };
    let state = State {
        matrix: Matrix::of(page),
        is_white: false,
        render_mode: 0,
        leading: 0.0,
        line_width: 1.0,
        font: Font::default(),
    };
    interpreter.run(page.operations(), page.resources(), state, 0);
    interpreter.graphics
}

impl Interpreter {
    fn run(&mut self, mut operations: UntypedIter, resources: &Resources, mut state: State, depth: usize) {
        let (mut saved, mut line, mut is_run_new, mut numbers) = (Vec::new(), Matrix::IDENTITY, false, Vec::new());
        while let Some(operation) = operations.next().filter(|_| self.operations_left > 0) {
            self.operations_left -= 1;
            numbers.clear();
            numbers.extend(
                operation
                    .operands()
                    .filter_map(|it| if let Object::Number(it) = it { Some(it.as_f32()) } else { None }),
            );
            let name = || operation.operands().next().cloned()?.into_name();
            let operator: &[u8] = operation.operator;
            is_run_new |= matches!(operator, b"BT" | b"Tm" | b"Td" | b"TD" | b"T*" | b"'" | b"\"");
            match (operator, &numbers[..]) {
                (b"q", _) => saved.push(state),
                (b"Q", _) => state = saved.pop().unwrap_or(state),
                (b"cm", &[a, b, c, d, e, f]) => state.matrix = state.matrix.after(Matrix([a, b, c, d, e, f])),
                (b"g" | b"rg", parts) | (b"sc" | b"scn", parts @ [_, _, _]) => {
                    state.is_white = parts.iter().all(|it| *it > 0.98)
                }
                (b"k" | b"sc" | b"scn", parts) => {
                    state.is_white = parts.len() == 4 && parts.iter().all(|it| *it < 0.02)
                }
                (b"cs", _) => state.is_white = false,
                (b"Tr", &[mode]) => state.render_mode = mode as u8,
                (b"w", &[width]) => state.line_width = width,
                (b"TL", &[leading]) => state.leading = leading,
                (b"Tf", &[size]) => state.font = Font::new(name().and_then(|name| resources.get_font(&name)), size),
                (b"BT", _) => line = Matrix::IDENTITY,
                (b"Tm", &[a, b, c, d, e, f]) => line = Matrix([a, b, c, d, e, f]),
                (b"Td", &[x, y]) => line = line.moved(x, y),
                (b"TD", &[x, y]) => (line, state.leading) = (line.moved(x, y), -y),
                (b"T*", _) => line = line.moved(0.0, -state.leading),
                (b"Tj" | b"TJ" | b"'" | b"\"", _) => {
                    if operator.len() == 1 {
                        line = line.moved(0.0, -state.leading);
                    }
                    self.show_text(
                        operation.operands().last(),
                        state.matrix.after(line),
                        std::mem::take(&mut is_run_new),
                        &state,
                    );
                }
                (b"Do", _) => {
                    if let Some(object) = name().and_then(|name| resources.get_x_object(&name)) {
                        self.draw_object(&object, resources, state, depth);
                    }
                }
                (b"BI", _) => keep(&mut self.graphics.pictures, (state.matrix.rect([0.0, 0.0, 1.0, 1.0]), None)),
                // A gradient fills whatever the clipping path allows, which is not tracked.
                (b"sh", _) => keep(&mut self.graphics.fills, Rect::sized(-1e5, -1e5, 2e5, 2e5)),
                (operator, numbers) => self.build_path(operator, numbers, &state),
            }
        }
    }

    fn show_text(&mut self, text: Option<&Object>, matrix: Matrix, is_new: bool, state: &State) {
        let (graphics, start) = (&mut self.graphics, matrix.apply((0.0, 0.0)));
        let is_on_colour = || {
            let mut backgrounds = graphics.fills.iter().chain(graphics.pictures.iter().map(|(rect, _)| rect));
            graphics.fills.len() == MAX_KEPT || backgrounds.any(|rect| rect.grown(6.0, 6.0).contains(start))
        };
        let visibility = match state.render_mode {
            3 | 7 => Visibility::Unpainted,
            0 if state.is_white && !is_on_colour() => Visibility::Camouflaged,
            _ => Visibility::Visible,
        };
        let (mut glyphs, mut has_code_0, code_bytes) = (0, false, 1 + usize::from(state.font.has_two_byte_codes));
        let mut count = |codes: &[u8]| {
            glyphs += codes.len() / code_bytes;
            has_code_0 |= state.font.has_notdef && codes.chunks(code_bytes).any(|code| code.iter().all(|it| *it == 0));
        };
        match text {
            Some(Object::String(codes)) => count(codes.as_bytes()),
            Some(Object::Array(parts)) => {
                parts.iter::<Object>().filter_map(Object::into_string).for_each(|it| count(it.as_bytes()))
            }
            _ => {}
        }
        if has_code_0 && visibility == Visibility::Visible {
            keep(&mut graphics.missing_glyphs, start);
        }
        graphics.unmapped_glyphs += if state.font.is_unmapped { glyphs } else { 0 };
        let length = glyphs as f32 * state.font.size.abs() * matrix.0[0].hypot(matrix.0[1]);
        let start = match graphics.runs.last_mut().filter(|_| !is_new) {
            Some(run) if run.visibility == visibility => return run.length += length,
            Some(run) => (run.start.0 + run.length * NARROW_GLYPH, run.start.1),
            None => start,
        };
        keep(&mut graphics.runs, Run { start, length, visibility });
    }

    /// A run that is covered only in part cannot be marked, since its words' places are not known here.
    fn cover(&mut self, area: Rect) {
        // Each box is compared with every run, which is charged to the same limit as the operations.
        self.operations_left = self.operations_left.saturating_sub(self.graphics.runs.len() / 64);
        for run in self.graphics.runs.iter_mut().filter(|run| run.visibility == Visibility::Visible) {
            let letters = Rect::sized(run.start.0 + 1.0, run.start.1 - 3.0, run.length * NARROW_GLYPH, 1.0);
            let covered = letters.intersection(area).area();
            self.graphics.has_covered_text |= covered > 2.0;
            if covered > 2.0 && covered >= 0.95 * letters.area() {
                run.visibility = Visibility::Camouflaged;
            }
        }
    }

    fn draw_object(&mut self, object: &Stream, resources: &Resources, mut state: State, depth: usize) {
        let dict = object.dict();
        if dict.get::<Name>("Subtype").is_some_and(|kind| kind.as_str() == "Image") {
            keep(&mut self.graphics.pictures, (state.matrix.rect([0.0, 0.0, 1.0, 1.0]), Some(object.obj_id())));
        } else if depth < MAX_FORM_DEPTH
            && let Ok(content) = object.decoded()
        {
            state.matrix = state.matrix.after(dict.get("Matrix").map_or(Matrix::IDENTITY, Matrix));
            let own = dict.get::<Dict>("Resources").map(Resources::new);
            self.run(UntypedIter::new(&content), own.as_ref().unwrap_or(resources), state, depth + 1);
        }
    }

    fn build_path(&mut self, operator: &[u8], numbers: &[f32], state: &State) {
        match (operator, numbers) {
            (b"m", &[x, y]) => self.position = state.matrix.apply((x, y)),
            (b"l" | b"c" | b"v" | b"y", &[.., x, y]) => {
                let from = std::mem::replace(&mut self.position, state.matrix.apply((x, y)));
                let piece = Rect::point(from).union(Rect::point(self.position));
                if operator != b"l" || piece.width().min(piece.height()) > RULE_HEIGHT {
                    let (count, area) = self.graphics.curves;
                    self.graphics.curves = (count + 1, Some(area.map_or(piece, |area| area.union(piece))));
                }
                keep(&mut self.path, piece);
            }
            (b"re", &[x, y, width, height]) => keep(&mut self.path, state.matrix.rect([x, y, x + width, y + height])),
            (b"n", _) => self.path.clear(),
            (b"S" | b"s" | b"f" | b"F" | b"f*" | b"B" | b"B*" | b"b" | b"b*", _) => {
                let is_filled = !operator.eq_ignore_ascii_case(b"s");
                let Some(whole) = Rect::around(self.path.iter().copied()) else { return };
                if is_filled && !state.is_white && whole.height() > RULE_HEIGHT {
                    keep(&mut self.graphics.fills, whole);
                }
                let stroke = state.line_width * state.matrix.0[2].hypot(state.matrix.0[3]);
                if !is_filled && stroke > 2.0 * RULE_HEIGHT {
                    keep(&mut self.graphics.fills, whole.grown(0.0, stroke / 2.0));
                    return self.path.clear();
                }
                if is_filled && state.is_white && self.path.len() == 1 && whole.height() < COVER_HEIGHT {
                    self.cover(whole);
                }
                // The sides of a filled shape are not drawn.
                let pieces = if is_filled { &[whole][..] } else { &self.path };
                let rules = pieces.iter().filter(|it| it.height() <= RULE_HEIGHT && it.width() > RULE_HEIGHT);
                rules.filter(|_| !is_filled || !state.is_white).for_each(|rule| keep(&mut self.graphics.rules, *rule));
                self.path.clear();
            }
            _ => {}
        }
    }
}

fn keep<T>(list: &mut Vec<T>, item: T) {
    if list.len() < MAX_KEPT {
        list.push(item);
    }
}

impl Font {
    fn new(dict: Option<Dict>, size: f32) -> Self {
        let name = |key| dict.as_ref().and_then(|dict| dict.get::<Name>(key));
        let (kind, encoding) = (name("Subtype"), name("Encoding"));
        let has_notdef = match kind.as_ref().map(Name::as_str) {
            Some("Type0") => encoding.is_some_and(|encoding| encoding.as_str().starts_with("Identity")),
            Some("TrueType") => true,
            _ => false,
        };
        let has_two_byte_codes = kind.is_some_and(|kind| kind.as_str() == "Type0");
        let is_unmapped = has_two_byte_codes && has_notdef && dict.is_some_and(|dict| has_no_map(&dict) == Some(true));
        Self { size, has_two_byte_codes, has_notdef, is_unmapped }
    }
}

/// A composite font's glyphs are known by its own map, or by a standard collection such as Adobe's for Chinese.
fn has_no_map(font: &Dict) -> Option<bool> {
    let descendant = font.get::<Array>("DescendantFonts")?.iter::<Dict>().next()?;
    let collection = descendant.get::<Dict>("CIDSystemInfo")?.get::<object::String>("Ordering")?;
    Some(!font.contains_key("ToUnicode") && collection.as_bytes() == b"Identity")
}
