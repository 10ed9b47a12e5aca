//! Holds requests and answers to Google's own description of its API.

use std::collections::BTreeMap;
use std::path::Path;

use regex::Regex;
use serde_json::Value;

use super::server::Request;
use crate::root::PYTHON_PACKAGES;

const DOCUMENT: &str = "googleapiclient/discovery_cache/documents/compute.v1.json";

pub(super) struct Discovery(Value);

/// A request that fits one of the API's methods.
pub(super) struct Call<'a> {
    /// Such as `compute.instances.insert`.
    pub id: &'a str,
    /// The parts of its path, by name.
    pub parts: BTreeMap<&'a str, String>,
    pub body: Value,
    response: &'a Value,
}

impl Discovery {
    pub fn read(root: &Path) -> Self {
        let text = std::fs::read(root.join(PYTHON_PACKAGES).join(DOCUMENT));
        Self(serde_json::from_slice(&text.expect("the lab's root has it")).expect("it is JSON"))
    }

    pub fn understand(&self, request: &Request) -> Result<Call<'_>, String> {
        let path = request.path.strip_prefix("/compute/v1/").unwrap_or_default();
        let resources =
            ["instances", "zoneOperations"].map(|it| &self.0["resources"][it]["methods"]);
        let methods = resources.into_iter().filter_map(Value::as_object).flat_map(|it| it.values());
        let mut fitting = methods
            .filter(|method| method["httpMethod"] == request.method)
            .filter_map(|method| Some((method, path_parts(method["path"].as_str()?, path)?)));
        let (method, parts) =
            fitting.next().ok_or(format!("no method is {} {}", request.method, request.path))?;
        let given = parts
            .iter()
            .map(|(name, value)| (*name, value))
            .chain(request.query.iter().map(|(name, value)| (&**name, value)));
        for (name, value) in given {
            let known = method["parameters"].get(name).or(self.0["parameters"].get(name));
            fits_pattern(
                known.ok_or(format!("{} has no parameter {name}", method["id"]))?,
                value,
                name,
            )?;
        }
        let body = match method.get("request") {
            Some(schema) => {
                let body =
                    serde_json::from_str(&request.body).map_err(|error| error.to_string())?;
                self.check(&body, schema, "body", true).map(|()| body)?
            }
            None if request.body.is_empty() => Value::Null,
            None => return Err(format!("{} takes no body", method["id"])),
        };
        Ok(Call {
            id: method["id"].as_str().unwrap_or_default(),
            parts,
            body,
            response: &method["response"],
        })
    }

    /// The fake must be no laxer in what it says than in what it takes.
    pub fn check_answer(&self, call: &Call, answer: &Value) -> Result<(), String> {
        self.check(answer, call.response, "answer", false)
    }

    fn check(
        &self,
        value: &Value,
        schema: &Value,
        place: &str,
        is_request: bool,
    ) -> Result<(), String> {
        if is_request && schema["readOnly"] == true {
            return Err(format!("{place} is read-only"));
        }
        let schema = schema["$ref"].as_str().map_or(schema, |name| &self.0["schemas"][name]);
        match (schema["type"].as_str().unwrap_or_default(), value) {
            ("object", Value::Object(fields)) => fields.iter().try_for_each(|(name, value)| {
                let field = schema["properties"].get(name).or(schema.get("additionalProperties"));
                let place = format!("{place}.{name}");
                self.check(
                    value,
                    field.ok_or(format!("there is no field {place}"))?,
                    &place,
                    is_request,
                )
            }),
            ("array", Value::Array(items)) => items
                .iter()
                .try_for_each(|item| self.check(item, &schema["items"], place, is_request)),
            ("string", Value::String(text)) => {
                let is_listed = schema["enum"].as_array().is_none_or(|words| words.contains(value));
                let is_number = schema["format"].as_str().is_none_or(|it| !it.ends_with("int64"))
                    || text.parse::<u64>().is_ok();
                if is_listed && is_number {
                    fits_pattern(schema, text, place)
                } else {
                    Err(format!("{place} cannot be {value}"))
                }
            }
            ("boolean", Value::Bool(_)) | ("integer" | "number", Value::Number(_)) => Ok(()),
            (kind, _) => Err(format!("{place} must be of type {kind}, not {value}")),
        }
    }
}

fn path_parts<'a>(template: &'a str, path: &str) -> Option<BTreeMap<&'a str, String>> {
    let mut parts = BTreeMap::new();
    for (expected, found) in template.split('/').zip(path.split('/')) {
        match expected.strip_prefix('{').and_then(|it| it.strip_suffix('}')) {
            Some(name) => _ = parts.insert(name, found.to_owned()),
            None if expected == found => {}
            None => return None,
        }
    }
    (template.split('/').count() == path.split('/').count()).then_some(parts)
}

fn fits_pattern(schema: &Value, text: &str, place: &str) -> Result<(), String> {
    thread_local! {
        static COMPILED: std::cell::RefCell<BTreeMap<String, Regex>> = const { std::cell::RefCell::new(BTreeMap::new()) };
    }
    let Some(pattern) = schema["pattern"].as_str() else { return Ok(()) };
    let compile = || Regex::new(&format!("^(?:{pattern})$")).expect("Google's patterns are valid");
    let fits = COMPILED.with_borrow_mut(|known| {
        known.entry(pattern.into()).or_insert_with(compile).is_match(text)
    });
    if fits { Ok(()) } else { Err(format!("{place} is {text:?}, which does not match {pattern}")) }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// The drivers' tests trust that it has no complaint.
    #[test]
    #[ignore = "needs Google's discovery document: run `cargo xtask test`"]
    fn live_a_wrong_request_is_caught() {
        let discovery =
            Discovery::read(Path::new(&std::env::var_os(crate::ROOT_VARIABLE).unwrap()));
        let insert = |query: &str, body: Value| {
            let (path, query) = (
                "/compute/v1/projects/p/zones/z/instances".into(),
                super::super::server::pairs(query),
            );
            let request = Request {
                method: "POST".into(),
                path,
                query,
                headers: BTreeMap::new(),
                body: body.to_string(),
            };
            discovery.understand(&request).map(|call| call.id)
        };
        assert_eq!(insert("requestId=1", json!({ "name": "w" })), Ok("compute.instances.insert"));
        assert!(insert("requestID=1", json!({})).is_err());
        for body in [
            json!({ "name": "W" }),
            json!({ "id": "1" }),
            json!({ "lables": {} }),
            json!({ "scheduling": { "provisioningModel": "spot" } }),
            json!({ "disks": [{ "initializeParams": { "diskSizeGb": 50 } }] }),
        ] {
            assert!(insert("", body.clone()).is_err(), "{body}");
        }
    }
}
