//! The config's JSON Schema, made from its types.
//!
//! A key's doc comment is its description. Where no value states its default, the comment ends
//! with a paragraph that begins with `Default:` or `Required`.

use polder_model::Seconds;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::{Map, Value, json};

use super::Config;
use super::keys::{default_in_words, is_required};

pub fn schema() -> Value {
    let settings = settings()
        .with_transform(RecursiveTransform(drop_null))
        .with_transform(RecursiveTransform(tidy_description))
        .with_transform(RecursiveTransform(tidy_keys));
    settings.into_generator().into_root_schema_for::<Config>().to_value()
}

/// Editors' TOML plugins know draft 7 best.
fn settings() -> SchemaSettings {
    SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true)
}

/// TOML has no null: an optional key is left out.
fn drop_null(schema: &mut Schema) {
    let Some(schema) = schema.as_object_mut() else { return };
    if let Some([Value::Object(inner), null]) =
        schema.get("anyOf").and_then(Value::as_array).cloned().as_deref()
        && null["type"] == "null"
    {
        schema.remove("anyOf");
        for (keyword, value) in inner {
            schema.entry(keyword).or_insert_with(|| value.clone());
        }
    }
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|it| !it.is_null());
    }
    if let Some(Value::Array(types)) = schema.get_mut("type") {
        types.retain(|it| it != "null");
        if let [only] = &types[..] {
            schema["type"] = only.clone();
        }
    }
    drop_null_values(schema);
}

fn drop_null_values(table: &mut Map<String, Value>) {
    table.retain(|_, value| !value.is_null());
    table.values_mut().filter_map(Value::as_object_mut).for_each(drop_null_values);
}

/// Undoes the wrapping of a doc comment's lines.
fn tidy_description(schema: &mut Schema) {
    if let Some(Value::String(text)) = schema.get_mut("description") {
        let paragraphs: Vec<_> = text.split("\n\n").map(|it| it.replace('\n', " ")).collect();
        *text = paragraphs.join("\n\n");
    }
}

fn tidy_keys(schema: &mut Schema) {
    let table = schema.as_value().clone();
    let Some(Value::Object(keys)) = schema.get_mut("properties") else { return };
    for (name, key) in keys {
        let has_no_default = is_required(&table, name) || default_in_words(key).is_some();
        let Some(key) = key.as_object_mut() else { continue };
        // What `Default` gives for these is a stand-in, or depends on the host.
        if has_no_default {
            key.remove("default");
        }
        // A duration is stored as a number, but people write it with a unit.
        if key.get("title").is_some_and(|it| it == "duration")
            && let Some(seconds) = key.get("default").and_then(Value::as_i64)
        {
            key["default"] = json!(Seconds(seconds).to_string());
        }
        // An enum's tag has no doc comment but its variant's.
        if key.contains_key("const") {
            key.entry("description").or_insert_with(|| table["description"].clone());
        }
    }
}

#[cfg(test)]
mod tests {
    use super::super::keys::{Step, keys_of, table_in};
    use super::super::tests::uncommented_template;
    use super::*;

    /// One of each table that has defaults, with only the keys that it cannot be read without.
    const BARE: &str = r#"
        dashboard = {}
        holds.float = {}
        holds.limits = [{ max_cores = 1, calendar = { time_zone = "UTC", hours = ["Mon"] } }]
        htcondor = {}
        slurm = {}
        pbs = {}
        jobs = {}
        scratch = {}
        portal = {}
        mail = {}
        simulate.scheduler = { groups.NAME = { quota = 1 }, weights = {} }
        [power]
        wake = {}
        tariffs = [{}]
        caps = [{}]
        calendars.NAME = { time_zone = "UTC", hours = ["Mon"] }
        [[power.machines]]
        bmc = {}
        watts = { idle = 1 }
        personalities = [{ name = "a", switch_command = ["a"] }]
        [cloud]
        join.allow_list = {}
        providers.NAME.prices = {}
        templates = [{ gcpm_image = {}, shapes = [{ cores = 1, memory = "1GiB" }] }]
    "#;

    /// The keys at every depth, each with the way to it.
    fn all_keys(schema: &Value) -> Vec<(Vec<Step<'_>>, &Value)> {
        let Some((step, table)) = table_in(schema) else { return Vec::new() };
        let mut all = Vec::new();
        for (name, key, _) in keys_of(table) {
            let path: Vec<_> = step.into_iter().chain([Step::Key(name)]).collect();
            let inner = all_keys(key).into_iter();
            all.extend(inner.map(|(rest, key)| ([&path[..], &rest].concat(), key)));
            all.push((path, key));
        }
        all
    }

    #[test]
    fn every_key_has_a_description() {
        for (path, key) in all_keys(&schema()) {
            assert!(key["description"].as_str().is_some_and(|it| !it.is_empty()), "{path:?}");
        }
    }

    #[test]
    fn every_table_refuses_unknown_keys() {
        let mut check = RecursiveTransform(|table: &mut Schema| {
            let is_closed = table.get("additionalProperties") == Some(&json!(false));
            assert!(is_closed || table.get("properties").is_none(), "{table:?}");
        });
        schemars::transform::Transform::transform(&mut check, &mut schema().try_into().unwrap());
    }

    #[test]
    fn setting_a_key_to_its_default_changes_nothing() {
        let read = |config: &Value| {
            let config = toml::from_str::<Config>(&toml::to_string(config).unwrap());
            format!("{:?}", config.unwrap())
        };
        let bare: Value = toml::from_str(BARE).unwrap();
        for (path, key) in all_keys(&schema()) {
            // The keys of a table are tried one by one.
            let Some(default) = key
                .get("default")
                .filter(|_| table_in(key).is_none() || !key["default"].is_object())
            else {
                continue;
            };
            let mut config = bare.clone();
            let place = path.iter().fold(&mut config, |table, step| match step {
                Step::Key(name) => &mut table[*name],
                Step::Item => &mut table[0],
                Step::Name => &mut table["NAME"],
            });
            *place = default.clone();
            assert!(read(&config) == read(&bare), "{path:?} is not {default} by default");
        }
    }

    /// Otherwise the reference would say "None" of a key whose type cannot be serialized.
    #[test]
    fn every_default_is_stated() {
        // With its nulls, this one still shows which keys are optional.
        let raw = settings().into_generator().into_root_schema_for::<Config>().to_value();
        let keys = all_keys(&raw).into_iter().map(|(_, key)| key).chain([&raw]);
        for (_, table) in keys.filter_map(table_in) {
            for (name, key, is_required) in keys_of(table) {
                let is_optional = key["anyOf"][1]["type"] == "null"
                    || key["type"].as_array().is_some_and(|it| it.contains(&json!("null")));
                let is_table = key["type"] == "object" || key["items"]["type"] == "object";
                let is_stated = key.get("default").is_some() || default_in_words(key).is_some();
                assert!(is_required || is_optional || is_table || is_stated, "{name}");
            }
        }
    }

    #[test]
    fn the_template_uses_only_keys_of_the_schema() {
        fn check(value: &Value, schema: &Value) {
            for item in value.as_array().into_iter().flatten() {
                check(item, &schema["items"]);
            }
            for (name, value) in value.as_object().into_iter().flatten() {
                let named = keys_of(schema).into_iter().find(|it| it.0 == name).map(|it| it.1);
                let key = named.or(schema.get("additionalProperties").filter(|it| it.is_object()));
                check(value, key.unwrap_or_else(|| panic!("the schema has no key {name}")));
            }
        }
        check(&toml::from_str(&uncommented_template()).unwrap(), &schema());
    }
}
