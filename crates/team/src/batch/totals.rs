//! Recognises the rows of a table that add up other rows.

use chital_agent::pattern;

/// For each row, whether it is a total or a subtotal.
pub fn find<'a>(rows: impl ExactSizeIterator<Item = &'a [String]>) -> Vec<bool> {
    let count = rows.len();
    // The rows of data so far, and those since the last total.
    let (mut all, mut group) = (Sums::default(), Sums::default());
    let is_total = |(index, cells): (usize, &[String])| {
        let adds_up = || all.is_in(cells) || group.is_in(cells);
        let mut words = cells.iter().filter(|cell| cell.contains(char::is_alphabetic) && number(cell).is_none());
        let label = words.next().map(|label| label.to_lowercase().split_whitespace().collect::<String>());
        let is_bare = words.next().is_none();
        // "Total" is also a company, and a name may end in any of these words, so the row's shape has to agree.
        let is_total = match label {
            Some(label) if pattern!(r"^(sub-?total|grandtotal|[合总總小共][计計])([:：(（].*)?$").is_match(&label) => {
                is_bare || adds_up()
            }
            Some(label) if pattern!(r"^(totals?|sum)([:：(（].*)?$").is_match(&label) => {
                adds_up() || is_bare && (label.ends_with(':') || all.has_words_in_a_gap_of(cells))
            }
            Some(label) => pattern!(r"^total|total:?$|[合总總小][计計]|汇总").is_match(&label) && is_bare && adds_up(),
            None => index + 1 == count && all.has_words_in_a_gap_of(cells) && adds_up(),
        };
        if is_total {
            group = Sums::default();
        } else {
            all.add(cells);
            group.add(cells);
        }
        is_total
    };
    rows.enumerate().map(is_total).collect()
}

#[derive(Default)]
struct Sums {
    rows: usize,
    /// For each column, the sum of its numbers, and how many of its cells have words.
    columns: Vec<(f64, usize)>,
}

impl Sums {
    fn add(&mut self, cells: &[String]) {
        self.rows += 1;
        self.columns.resize(self.columns.len().max(cells.len()), (0.0, 0));
        for ((sum, words), cell) in self.columns.iter_mut().zip(cells) {
            match number(cell) {
                Some(number) => *sum += number,
                None => *words += usize::from(!cell.trim().is_empty()),
            }
        }
    }

    /// Whether one of the cells is its column's sum, but for rounding. In a column that counts 1, 2, 3 that is chance.
    fn is_in(&self, cells: &[String]) -> bool {
        let is_sum = |number: f64, sum: f64| sum != 0.0 && (number - sum).abs() <= 0.005 * (self.rows + 1) as f64;
        let is_position = |number: f64| number == (self.rows + 1) as f64;
        let mut pairs = cells.iter().zip(&self.columns);
        pairs.any(|(cell, (sum, _))| number(cell).is_some_and(|it| is_sum(it, *sum) && !is_position(it)))
    }

    /// Whether one of the cells is blank in a column where every row has words.
    fn has_words_in_a_gap_of(&self, cells: &[String]) -> bool {
        let is_blank = |column: usize| cells.get(column).is_none_or(|cell| cell.trim().is_empty());
        self.columns.iter().enumerate().any(|(column, (_, words))| *words == self.rows && is_blank(column))
    }
}

/// Reads an amount such as `-1,234.50`, `1.234,50 €` or `¥ 12元`.
fn number(cell: &str) -> Option<f64> {
    let plain: String = cell.chars().filter(|c| !c.is_whitespace() && !"$€£¥￥元%'".contains(*c)).collect();
    let has_decimal_comma = plain.rsplit_once(',').is_some_and(|(_, last)| last.len() < 3 && !last.contains('.'));
    let plain = if has_decimal_comma { plain.replace('.', "").replace(',', ".") } else { plain.replace(',', "") };
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}
