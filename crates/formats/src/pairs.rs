//! Lists of `key=value` pairs, as Slurm and PBS log them.

/// The values of `keys` among pairs that are separated by spaces. An absent one is empty.
///
/// PBS puts quotes round a value that holds spaces.
pub fn values<'a, const N: usize>(pairs: &'a str, keys: [&str; N]) -> [&'a str; N] {
    let (mut values, mut rest) = ([""; N], pairs);
    while let Some((before, after)) = rest.split_once('=') {
        let key = before.rsplit([' ', '\t']).next().unwrap_or_default();
        let value;
        (value, rest) =
            quoted(after).or_else(|| after.split_once([' ', '\t'])).unwrap_or((after, ""));
        if let Some(place) = keys.iter().position(|&wanted| wanted == key) {
            values[place] = value;
        }
    }
    values
}

fn quoted(text: &str) -> Option<(&str, &str)> {
    let quote = text.chars().next().filter(|first| "\"'".contains(*first))?;
    text[1..].split_once(quote).filter(|(_, rest)| rest.is_empty() || rest.starts_with(' '))
}
