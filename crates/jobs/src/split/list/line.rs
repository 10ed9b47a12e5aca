//! Takes one line of a file list apart: its comment, its quotes and its cells.

use polder_formats::{Cells, Separator, Splitter};

pub const SEPARATORS: [char; 5] = ['\t', ';', ',', '|', ' '];
/// The curly ones come from word processors and mail.
const QUOTES: [(char, char); 4] = [('"', '"'), ('\'', '\''), ('‘', '’'), ('“', '”')];

/// The name on a line of a list that has no header. `has_bare_names` is whether some other line has
/// no separator, which shows that the list is no table.
pub fn plain_name(
    line: &str,
    has_bare_names: bool,
    exists: &dyn Fn(&str) -> bool,
) -> Result<String, String> {
    // Empty columns of a spreadsheet, and the commas of a list in a program.
    let text = without_comment(line)?.trim().trim_end_matches(SEPARATORS);
    if let Some(name) = unquoted(text) {
        return Ok(name);
    }
    let words: Vec<_> = text.split(SEPARATORS).collect();
    let is_one_path = words.split_last().is_some_and(|(last, others)| {
        (has_bare_names || begins_path(text))
            && (has_extension(last) || last.contains('/'))
            && !others.iter().any(|word| has_extension(word))
            && !words[1..].iter().any(|word| begins_path(word))
            && !text.contains('\t')
    });
    let is_clear = (words.len() == 1 || is_one_path) && !text.starts_with(['"', '\'', '[', ']']);
    if text.is_empty() || !(is_clear || exists(text)) {
        return Err(format!(
            "{text:?} could be one name, several columns or a title; put quotes round a name, or \
             the line `file,sites,size` above a table, with the columns that it has"
        ));
    }
    Ok(text.to_owned())
}

/// Leaves out a `#` that follows a space outside quotes, and all after it.
pub fn without_comment(line: &str) -> Result<&str, String> {
    let (mut closing, mut previous) = (None, ' ');
    for (place, character) in line.char_indices() {
        match closing {
            Some(quote) => closing = Some(quote).filter(|quote| *quote != character),
            None if character == '#' && previous.is_whitespace() => {
                let (before, comment) = (line[..place].trim_end(), line[place..].trim_end());
                let is_complete = has_extension(before) || before.ends_with(['"', '\'', ',']);
                if !is_complete && has_extension(comment) {
                    return Err(format!(
                        "{comment:?} could be a comment or the end of a name; put quotes round the name"
                    ));
                }
                return Ok(before);
            }
            None if SEPARATORS.contains(&previous) => {
                closing = QUOTES.iter().find(|(open, _)| *open == character).map(|pair| pair.1);
            }
            None => {}
        }
        previous = character;
    }
    Ok(line)
}

/// With no separator, the line is one cell.
pub fn cells(line: &str, separator: Option<char>) -> Vec<String> {
    let bare = |cell: &str| unquoted(cell.trim()).unwrap_or_else(|| cell.trim().to_owned());
    let Some(separator) = separator else {
        return vec![unquoted(line.trim().trim_end_matches(',')).unwrap_or_else(|| bare(line))];
    };
    let opens_cell = |quote: &char| line.split(separator).any(|cell| cell.starts_with(*quote));
    // With no quoted cell, a quotation mark is part of a name.
    let quote = ['"', '\''].into_iter().find(opens_cell).unwrap_or('\0');
    let (mut splitter, mut cells) = (
        Splitter::new(Separator::Quoted(separator as u8)).quoted_by(quote as u8),
        Cells::default(),
    );
    splitter.split(line.trim_matches(' '), &mut cells);
    cells.pieces().into_iter().map(bare).collect()
}

/// The text within a pair of quotes, in which a quote is doubled.
fn unquoted(text: &str) -> Option<String> {
    QUOTES.into_iter().find_map(|(open, close)| {
        let inner = text.strip_prefix(open)?.strip_suffix(close)?;
        let (single, double) = (close.to_string(), format!("{close}{close}"));
        let is_one = !inner.trim().is_empty() && !inner.replace(&double, "").contains(close);
        is_one.then(|| inner.replace(&double, &single))
    })
}

pub fn is_like_a_path(text: &str) -> bool {
    text.contains('/') || has_extension(text)
}

fn begins_path(text: &str) -> bool {
    ["/", "./", "../", "~/"].iter().any(|start| text.starts_with(start))
        || text.split(SEPARATORS).next().is_some_and(|word| word.contains("://"))
}

/// As in `a.root` or `a.h5`, and not `v1.2` or `2.5GB`.
fn has_extension(text: &str) -> bool {
    text.rsplit_once('.').is_some_and(|(_, ending)| {
        ending.starts_with(char::is_alphabetic) && ending.chars().all(char::is_alphanumeric)
    })
}
