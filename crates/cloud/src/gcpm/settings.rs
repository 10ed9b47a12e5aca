//! A YAML mapping whose keys are taken one by one, so that what is left over can be named.

use serde_json::{Map, Value};

pub struct Settings {
    /// What goes before a key in a message.
    place: String,
    entries: Map<String, Value>,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn parse(bytes: &[u8]) -> Result<Self, String> {
        let text = encoding_rs::UTF_8.decode(bytes).0;
        // Only true and false are truth values, so that an owner named "no" keeps the name.
        let options = serde_saphyr::options! { strict_booleans: true, with_snippet: false };
        match serde_saphyr::from_str_with_options(&text, options) {
            Ok(value) => Self::of(value, String::new())
                .map_err(|_| "it holds no settings; is it gcpm.yml?".into()),
            Err(error) if error.to_string().contains("duplicate") => {
                let said = error
                    .to_string()
                    .replace(", set DuplicateKeyPolicy in Options if acceptable", "");
                Err(format!(
                    "{said}; GCPM would refuse it too. Write `machines:` once, and begin each type with `- core:`"
                ))
            }
            Err(error) => Err(format!("it is not YAML: {error}")),
        }
    }

    pub fn of(value: Value, place: String) -> Result<Self, String> {
        match value {
            Value::Object(entries) => Ok(Self { place, entries, warnings: Vec::new() }),
            _ => Err(format!("{place}it must have keys and values, such as `core: 1`")),
        }
    }

    /// As for GCPM, an empty value is none.
    pub fn take(&mut self, key: &str) -> Option<Value> {
        self.entries.remove(key).filter(|value| !value.is_null() && value != "")
    }

    pub fn text(&mut self, key: &str) -> Result<Option<String>, String> {
        self.take(key).map(|value| self.as_text(key, value)).transpose()
    }

    pub fn required_text(&mut self, key: &str) -> Result<String, String> {
        self.text(key)?
            .ok_or_else(|| format!("{}{key} is missing, and GCPM needs it too", self.place))
    }

    pub fn texts(&mut self, key: &str) -> Result<Vec<String>, String> {
        self.list(key).into_iter().map(|value| self.as_text(key, value)).collect()
    }

    /// One value counts as a list of one.
    pub fn list(&mut self, key: &str) -> Vec<Value> {
        match self.take(key) {
            Some(Value::Array(items)) => items,
            other => other.into_iter().collect(),
        }
    }

    pub fn number(&mut self, key: &str) -> Result<Option<u32>, String> {
        let Some(value) = self.take(key) else { return Ok(None) };
        let number = match &value {
            Value::Bool(flag) => Some(u32::from(*flag)),
            Value::String(text) => text.trim().parse().ok(),
            _ => value.as_u64().and_then(|number| number.try_into().ok()),
        };
        number
            .map(Some)
            .ok_or_else(|| format!("{}{key} is {value}; write a whole number", self.place))
    }

    pub fn required_number(&mut self, key: &str) -> Result<u32, String> {
        self.number(key)?
            .ok_or_else(|| format!("{}{key} is missing, and GCPM needs it too", self.place))
    }

    /// GCPM's README spells a limit in a way that its code ignores. Whoever wrote it wanted it.
    pub fn number_or_misspelt(&mut self, key: &str, misspelt: &str) -> Result<Option<u32>, String> {
        let (right, wrong) = (self.number(key)?, self.number(misspelt)?);
        if wrong.is_some() {
            let outcome = if right.is_some() {
                format!("polder follows {key}")
            } else {
                "polder applies it".into()
            };
            self.warn(format!("{misspelt} is a spelling of {key} that GCPM ignores; {outcome}"));
        }
        Ok(right.or(wrong))
    }

    pub fn warn(&mut self, warning: String) {
        self.warnings.push(format!("{}{warning}", self.place));
    }

    pub fn take_rest(&mut self) -> Map<String, Value> {
        std::mem::take(&mut self.entries)
    }

    pub fn finish(mut self) -> Vec<String> {
        for key in self.take_rest().keys() {
            self.warn(format!("{key:?} is left out: it is no key of GCPM's"));
        }
        self.warnings
    }

    fn as_text(&self, key: &str, value: Value) -> Result<String, String> {
        match value {
            Value::String(text) => Ok(text),
            Value::Number(number) if number.is_u64() => Ok(number.to_string()),
            _ => Err(format!("{}{key} is not text; put its value in quotes", self.place)),
        }
    }
}
