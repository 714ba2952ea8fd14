//! Recognises the rows of a table that add up other rows.

use chital_agent::pattern;

/// For each row, whether it is a total or a subtotal.
pub fn find<'a>(rows: impl ExactSizeIterator<Item = &'a [String]>) -> Vec<bool> {
    let count = rows.len();
    // The rows of data so far, and those since the last total.
    let (mut all, mut group) = (Sums::default(), Sums::default());
    let is_total = |(index, cells): (usize, &[String])| {
        let adds_up = || all.is_in(cells) || group.is_in(cells) || group.is_repeated_by(cells);
        let has_words = |cell: &&String| cell.contains(char::is_alphabetic) && number(cell).is_none();
        let mut words = cells.iter().filter(has_words);
        let label = words.next().map(|label| label.to_lowercase().split_whitespace().collect::<String>());
        let is_bare = words.next().is_none();
        // A list of words, such as strings to translate, has neither amounts nor gaps. A number before a label is an id.
        let has_amount = || cells.iter().skip_while(|cell| !has_words(cell)).any(|cell| number(cell).is_some());
        let has_shape = || has_amount() || all.gaps_of(cells).any(|column| column.filled == all.rows);
        // "Total" is also a company, and a name may end in any of these words, so the row's shape has to agree.
        let is_total = match label {
            Some(label) if pattern!(r"^(sub-?total|grandtotal|[合总總小共][计計])([:：(（].*)?$").is_match(&label) => {
                is_bare && has_shape() || adds_up()
            }
            Some(label) if pattern!(r"^(totals?|sum)([:：(（].*)?$").is_match(&label) => {
                adds_up() || is_bare && (label.ends_with(':') && has_shape() || all.has_words_in_a_gap_of(cells))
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
    columns: Vec<Column>,
}

#[derive(Clone, Default)]
struct Column {
    sum: f64,
    /// How many of its cells have a number other than zero, how many have words, and how many are not blank.
    addends: usize,
    words: usize,
    filled: usize,
}

impl Sums {
    fn add(&mut self, cells: &[String]) {
        self.rows += 1;
        self.columns.resize(self.columns.len().max(cells.len()), Column::default());
        for (column, cell) in self.columns.iter_mut().zip(cells).filter(|(_, cell)| !cell.trim().is_empty()) {
            column.filled += 1;
            match number(cell) {
                Some(number) => {
                    column.sum += number;
                    column.addends += usize::from(number != 0.0);
                }
                None => column.words += 1,
            }
        }
    }

    /// Whether one of the cells is its column's sum, but for rounding. That is chance in a column that counts 1, 2, 3,
    /// and in one with a single number so far, such as a year.
    fn is_in(&self, cells: &[String]) -> bool {
        let is_sum = |number: f64, sum: f64| sum != 0.0 && (number - sum).abs() <= 0.005 * (self.rows + 1) as f64;
        let is_position = |number: f64| number == (self.rows + 1) as f64;
        let mut pairs = cells.iter().zip(&self.columns).filter(|(_, column)| column.addends >= 2);
        pairs.any(|(cell, column)| number(cell).is_some_and(|it| is_sum(it, column.sum) && !is_position(it)))
    }

    /// Whether the cells are the subtotal of a single row: all of their numbers are that row's, and they lack its words.
    fn is_repeated_by(&self, cells: &[String]) -> bool {
        let pairs = cells.iter().zip(&self.columns);
        let mut matches = pairs.filter_map(|(cell, column)| Some(number(cell)? == column.sum)).peekable();
        self.rows == 1 && self.has_words_in_a_gap_of(cells) && matches.peek().is_some() && matches.all(|it| it)
    }

    /// Whether one of the cells is blank in a column where every row has words.
    fn has_words_in_a_gap_of(&self, cells: &[String]) -> bool {
        self.gaps_of(cells).any(|column| column.words == self.rows)
    }

    /// The columns in which the cells are blank.
    fn gaps_of(&self, cells: &[String]) -> impl Iterator<Item = &Column> {
        let is_blank = move |index: usize| cells.get(index).is_none_or(|cell| cell.trim().is_empty());
        self.columns.iter().enumerate().filter(move |(index, _)| is_blank(*index)).map(|(_, column)| column)
    }
}

/// Reads an amount such as `-1,234.50`, `1.234,50 €` or `¥ 12元`.
fn number(cell: &str) -> Option<f64> {
    let plain: String = cell.chars().filter(|c| !c.is_whitespace() && !"$€£¥￥元%'".contains(*c)).collect();
    let has_decimal_comma = plain.rsplit_once(',').is_some_and(|(_, last)| last.len() < 3 && !last.contains('.'));
    let plain = if has_decimal_comma { plain.replace('.', "").replace(',', ".") } else { plain.replace(',', "") };
    plain.parse().ok().filter(|number: &f64| number.is_finite())
}

#[cfg(test)]
mod tests {
    fn has_total(table: &str) -> bool {
        let rows: Vec<Vec<String>> = table.lines().map(|row| row.split(',').map(String::from).collect()).collect();
        super::find(rows.iter().map(Vec::as_slice)).contains(&true)
    }

    #[test]
    fn neither_a_number_that_recurs_nor_a_label_alone_makes_a_total() {
        for table in [
            "Shell,London,2024,90\nTotal,Paris,2024,70",
            "Shell,2024,90\nTotalEnergies,2024,70",
            "Shell,90\nBP,0\nTotal,90",
            "Cart\nSubtotal\nTotal:\n合计",
            "1,Cart,\n2,Subtotal,",
        ] {
            assert!(!has_total(table), "{table}");
        }
        for table in ["Acme,5\nSubtotal,9", "Acme,5\n合计,", "Acme,Oslo,5\nOslo total,,5"] {
            assert!(has_total(table), "{table}");
        }
    }
}
