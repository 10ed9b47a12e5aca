//! Numbers with either decimal mark, and with or without marks between thousands.

use super::{Doubt, Style, settle};

/// Marks that only ever stand between thousands.
pub const SPACERS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '\u{2019}'];

/// Reads a finite number, and notes in `style` what it shows about the decimal mark.
pub fn number(text: &str, style: &mut Style) -> Result<f64, Doubt> {
    if let Ok(whole) = text.parse::<i64>() {
        return Ok(whole as f64);
    }
    let unsigned = text.trim_start_matches(['-', '+']);
    let shown = decimal_mark_of(unsigned);
    let mark = shown.or(style.decimal_mark).unwrap_or('.');
    let (whole, fraction) = unsigned.split_once(mark).unwrap_or((unsigned, ""));
    let is_spacer = |c| c == other(mark) || SPACERS.contains(&c);
    let value = if whole.contains(is_spacer) || mark == ',' {
        if whole.contains(is_spacer) && !is_in_thousands(whole, is_spacer) {
            return Err(Doubt::Unreadable);
        }
        let sign = &text[..text.len() - unsigned.len()];
        let point = if whole.len() < unsigned.len() { "." } else { "" };
        format!("{sign}{}{point}{fraction}", whole.replace(is_spacer, "")).parse()
    } else {
        text.parse()
    };
    let value = value.ok().filter(|value: &f64| value.is_finite()).ok_or(Doubt::Unreadable)?;
    match shown {
        Some(mark) => {
            settle(&mut style.decimal_mark, mark, "has another decimal mark than earlier values")?
        }
        None if style.decimal_mark.is_none() && unsigned.contains(['.', ',']) => {
            return Err(Doubt::Ambiguous {
                readings: "a fraction or a number of thousands",
                next_step: "Write numbers with no mark between thousands, and with other than three decimals",
            });
        }
        None => {}
    }
    Ok(value)
}

/// The decimal mark that this number proves, if it proves one.
fn decimal_mark_of(number: &str) -> Option<char> {
    let last = number.rfind(['.', ','])?;
    let mark = char::from(number.as_bytes()[last]);
    if number[..last].contains(mark) {
        Some(other(mark))
    } else if is_in_thousands(number, |c| c == mark) {
        None
    } else {
        Some(mark)
    }
}

fn is_in_thousands(whole: &str, is_spacer: impl Fn(char) -> bool) -> bool {
    let is_digits = |group: &str| group.bytes().all(|byte| byte.is_ascii_digit());
    let mut groups = whole.split(is_spacer);
    let first = groups.next().unwrap_or_default();
    (1..=3).contains(&first.len())
        && is_digits(first)
        && !first.starts_with('0')
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

fn other(mark: char) -> char {
    if mark == '.' { ',' } else { '.' }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_that_show_their_marks_are_read_alone() {
        for (text, value) in [
            ("12.5", 12.5),
            ("-12,5", -12.5),
            ("0.125", 0.125),
            ("1234.567", 1234.567),
            ("1,234.5", 1234.5),
            ("1.234,5", 1234.5),
            ("1.234.567", 1_234_567.0),
            ("1\u{a0}234,567", 1234.567),
            ("16 000", 16_000.0),
            ("1.234e3", 1234.0),
            ("1,5E+03", 1500.0),
            ("1e3", 1000.0),
        ] {
            assert_eq!(number(text, &mut Style::default()), Ok(value), "{text}");
        }
        for text in ["", "NaN", "inf", "1e999", "1.2.3", "12 34", "1,23.5", "about 5", "--5", "."] {
            assert_eq!(number(text, &mut Style::default()), Err(Doubt::Unreadable), "{text}");
        }
    }
}
