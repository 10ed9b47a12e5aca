//! Makes docs/config.md from the config's schema.

use serde_json::Value;

use super::keys::{Step, default_in_words, keys_of, meaning, table_in};
use super::schema;

/// The page's general text, with `{keys}` where the tables go.
const FRAME: &str = include_str!("reference.md");

/// The text of docs/config.md.
pub fn reference() -> String {
    let schema = schema();
    let mut text = "## Top level\n\n".to_owned();
    write_rows(&mut text, "Key", &schema);
    for (name, key, _) in keys_of(&schema) {
        write_table(&mut text, &[Step::Key(name)], key);
    }
    FRAME.replace("{keys}\n", &text)
}

/// Writes the table that `key` holds, if it holds one, and then those inside it.
fn write_table(text: &mut String, path: &[Step], key: &Value) {
    let Some((step, table)) = table_in(key) else { return };
    let path = [path, step.as_slice()].concat();
    let header = format!("`{}`", header(&path));
    if path.len() == 1 {
        text.push_str(&format!("## {header}\n\n{}\n\n", meaning(key)));
    }
    write_rows(text, &header, table);
    for (name, key, _) in keys_of(table) {
        write_table(text, &[&path[..], &[Step::Key(name)]].concat(), key);
    }
}

fn write_rows(text: &mut String, header: &str, table: &Value) {
    text.push_str(&format!("| {header} | Type | Default | Meaning |\n|---|---|---|---|\n"));
    // The tables of the top level have a heading in place of a row.
    let is_top = table.get("$schema").is_some();
    for (name, key, is_required) in keys_of(table) {
        if !is_top || table_in(key).is_none() {
            let default = if is_required { "Required".to_owned() } else { default(key) };
            let cells = [format!("`{name}`"), kind(key), default, meaning(key).to_owned()];
            text.push_str(&format!("| {} |\n", cells.map(|it| cell(&it)).join(" | ")));
        }
    }
    text.push('\n');
}

/// As it is written in the file: `[cloud.providers.NAME]` or `[[cloud.templates]]`.
fn header(path: &[Step]) -> String {
    let names = path.iter().filter_map(|step| match step {
        Step::Key(name) => Some(*name),
        Step::Name => Some("NAME"),
        Step::Item => None,
    });
    let names = names.collect::<Vec<_>>().join(".");
    if path.ends_with(&[Step::Item]) { format!("[[{names}]]") } else { format!("[{names}]") }
}

fn cell(text: &str) -> String {
    text.trim_end_matches('.').replace("\n\n", " ").replace('|', "\\|")
}

fn kind(key: &Value) -> String {
    let choices = choices(key);
    match (table_in(key), key["title"].as_str(), key["type"].as_str()) {
        (Some((None, _)), ..) => "table".into(),
        (Some((Some(_), _)), ..) => "tables".into(),
        (_, Some(title), _) => title.into(),
        _ if !choices.is_empty() => choices.join(", "),
        (.., Some("array")) => format!("{}s", kind(&key["items"])),
        (.., Some("object")) => "table".into(),
        (.., name) => name.unwrap_or("any").into(),
    }
}

fn choices(key: &Value) -> Vec<String> {
    let list = |keyword| key[keyword].as_array().into_iter().flatten();
    let own = list("enum").chain(key.get("const")).map(|it| format!("`{it}`"));
    own.chain(list("oneOf").flat_map(choices)).collect()
}

fn default(key: &Value) -> String {
    if let Some(words) = default_in_words(key) {
        let (link, words) = words.split_at(usize::from(words.starts_with('[')));
        let mut letters = words.chars();
        let first: String = letters.next().into_iter().flat_map(char::to_uppercase).collect();
        return format!("{link}{first}{}", letters.as_str());
    }
    match &key["default"] {
        // Its own keys have the defaults.
        Value::Null if table_in(key).is_some_and(|(step, _)| step.is_none()) => String::new(),
        Value::Null | Value::Object(_) => "None".into(),
        Value::String(text) if text.is_empty() => "None".into(),
        Value::Number(number) => format!("`{}`", number.as_f64().unwrap_or_default()),
        value => format!("`{value}`"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_page_in_the_docs_is_up_to_date() {
        let page = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/config.md");
        assert!(
            std::fs::read_to_string(page).unwrap() == reference(),
            "docs/config.md is out of date; run `polder generate reference > docs/config.md`"
        );
    }
}
