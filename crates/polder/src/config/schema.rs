//! The config's JSON Schema, and the reference that is made from it.

pub fn schema() -> serde_json::Value {
    serde_json::Value::Null
}

/// The text of docs/config.md.
pub fn reference() -> String {
    String::new()
}
