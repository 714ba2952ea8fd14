//! Writes a number in the notation that a list asks for.

const DIGITS: &str = "〇一二三四五六七八九";

/// `format` is Word's name for a notation. A number that the notation cannot show is written in Arabic digits.
pub fn numeral(number: u32, format: &str) -> String {
    let nth = |signs: &str| signs.chars().nth(number.checked_sub(1)? as usize).map(String::from);
    let after = |first: char, count| {
        (1..=count).contains(&number).then(|| char::from_u32(first as u32 + number - 1)).flatten().map(String::from)
    };
    let written = match format {
        "none" => Some(String::new()),
        "decimalZero" => Some(format!("{number:02}")),
        "lowerLetter" => letters(number),
        "upperLetter" => letters(number).map(|text| text.to_uppercase()),
        "lowerRoman" => roman(number).map(|text| text.to_lowercase()),
        "upperRoman" => roman(number),
        // These two notations have number words up to 99. Larger numbers are spelled digit by digit.
        "chineseCounting" | "taiwaneseCounting" if number > 99 => Some(digit_by_digit(number, DIGITS)),
        "chineseCounting"
        | "chineseCountingThousand"
        | "taiwaneseCounting"
        | "taiwaneseCountingThousand"
        | "japaneseCounting" => chinese_number(number, "零一二三四五六七八九", ["千", "百", "十", ""]),
        "chineseLegalSimplified" => chinese_number(number, "零壹贰叁肆伍陆柒捌玖", ["仟", "佰", "拾", ""]),
        "ideographLegalTraditional" => chinese_number(number, "零壹貳參肆伍陸柒捌玖", ["仟", "佰", "拾", ""]),
        "ideographDigital" | "taiwaneseDigital" => Some(digit_by_digit(number, DIGITS)),
        "decimalFullWidth" | "decimalFullWidth2" => Some(digit_by_digit(number, "０１２３４５６７８９")),
        "ideographTraditional" => nth("甲乙丙丁戊己庚辛壬癸"),
        "ideographZodiac" => nth("子丑寅卯辰巳午未申酉戌亥"),
        "decimalEnclosedCircle" | "decimalEnclosedCircleChinese" => after('①', 20),
        "decimalEnclosedParen" => after('⑴', 20),
        "decimalEnclosedFullstop" => after('⒈', 20),
        "ideographEnclosedCircle" => after('㈠', 10),
        _ => None,
    };
    written.unwrap_or_else(|| number.to_string())
}

/// After z come aa, bb and so on.
fn letters(number: u32) -> Option<String> {
    let index = number.checked_sub(1).filter(|index| *index < 780)?;
    Some(char::from(b'a' + (index % 26) as u8).to_string().repeat(index as usize / 26 + 1))
}

fn roman(number: u32) -> Option<String> {
    let mut rest = Some(number).filter(|number| (1..4_000).contains(number))?;
    let mut text = String::new();
    let values = [1000, 900, 500, 400, 100, 90, 50, 40, 10, 9, 5, 4, 1];
    for (sign, value) in "M CM D CD C XC L XL X IX V IV I".split(' ').zip(values) {
        text += &sign.repeat((rest / value) as usize);
        rest %= value;
    }
    Some(text)
}

fn digit_by_digit(number: u32, digits: &str) -> String {
    number.to_string().bytes().filter_map(|digit| digits.chars().nth(usize::from(digit - b'0'))).collect()
}

fn chinese_number(number: u32, digits: &str, units: [&str; 4]) -> Option<String> {
    let number = Some(number).filter(|number| (1..10_000).contains(number))?;
    let (mut text, mut has_gap) = (String::new(), false);
    for (place, unit) in [1000, 100, 10, 1].into_iter().zip(units) {
        match number / place % 10 {
            0 => has_gap = !text.is_empty(),
            1 if unit == "十" && text.is_empty() => text += unit,
            digit => {
                if std::mem::take(&mut has_gap) {
                    text.push('零');
                }
                text += &(digit_by_digit(digit, digits) + unit);
            }
        }
    }
    Some(text)
}
