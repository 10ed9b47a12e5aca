//! Reads tables and their keys out of the config's schema.

use serde_json::Value;

/// One part of the way from the top of the file to a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step<'a> {
    Key(&'a str),
    /// Into an array of tables.
    Item,
    /// Into tables whose names the site chooses.
    Name,
}

/// Each key's name and schema, and whether it is required. A table with several forms has the
/// keys of each in turn.
pub fn keys_of(table: &Value) -> Vec<(&str, &Value, bool)> {
    let own = table["properties"].as_object().into_iter().flatten();
    let mut keys: Vec<_> =
        own.map(|(name, key)| (name.as_str(), key, is_required(table, name))).collect();
    keys.sort_by_key(|(name, key, is_required)| (key.get("const").is_none(), !is_required, *name));
    keys.extend(table["oneOf"].as_array().into_iter().flatten().flat_map(keys_of));
    keys
}

/// The table that a key holds, with the step into it if it holds many.
pub fn table_in(key: &Value) -> Option<(Option<Step<'_>>, &Value)> {
    let places = [
        (None, key),
        (Some(Step::Item), &key["items"]),
        (Some(Step::Name), &key["additionalProperties"]),
    ];
    places.into_iter().find(|(_, table)| !keys_of(table).is_empty())
}

pub fn is_required(table: &Value, name: &str) -> bool {
    table["required"].as_array().is_some_and(|names| names.iter().any(|it| it == name))
}

/// The description, without the paragraph on the default.
pub fn meaning(key: &Value) -> &str {
    split_description(key).0
}

pub fn default_in_words(key: &Value) -> Option<&str> {
    split_description(key).1
}

fn split_description(key: &Value) -> (&str, Option<&str>) {
    let text = key["description"].as_str().unwrap_or_default();
    let Some((meaning, last)) = text.rsplit_once("\n\n") else { return (text, None) };
    let words = last.strip_prefix("Default: ").or(last.starts_with("Required").then_some(last));
    words.map_or((text, None), |words| (meaning, Some(words)))
}
