//! The body that creates an instance.

use polder_model::{Market, Seconds, Timestamp};
use polder_process::{Clock, SystemClock};
use serde_json::{Map, Value, json};

use super::ending::deleted_at;
use super::machine_type::machine_type;
use crate::driver::{OWNER_LABEL, Request};
use crate::script;

/// Google takes no deadline that is less than 30 s away.
const SHORTEST_RUN: Seconds = Seconds(45);
const MAX_LABELS: usize = 60;

pub fn now() -> Timestamp {
    SystemClock.now()
}

pub fn instance(Request { owner, order, template, shape, script }: &Request) -> Value {
    let image = &template.image;
    let image = if image.contains('/') { image.clone() } else { format!("global/images/{image}") };
    let mut body = json!({
        "name": order.machine,
        "machineType": format!("zones/{}/machineTypes/{}", order.zone, machine_type(template, shape)),
        "labels": { OWNER_LABEL: owner },
        "disks": [{
            "boot": true,
            "initializeParams": { "sourceImage": image, "diskSizeGb": shape.disk_gib().to_string() },
        }],
        "networkInterfaces": [{
            "network": "global/networks/default",
            "accessConfigs": [{ "type": "ONE_TO_ONE_NAT" }],
        }],
        "metadata": { "items": [
            { "key": "startup-script", "value": script },
            { "key": "shutdown-script", "value": script::shutdown() },
        ] },
    });
    if let Some(ends_at) = order.ends_at {
        let is_spot = order.market == Market::Spot;
        body["scheduling"] = json!({
            "provisioningModel": if is_spot { "SPOT" } else { "STANDARD" },
            "onHostMaintenance": if is_spot || shape.gpus > 0 { "TERMINATE" } else { "MIGRATE" },
            "automaticRestart": false,
            "instanceTerminationAction": "DELETE",
            // A duration would count from each start, and so pass what was paid for.
            "terminationTime": deleted_at(ends_at).max(now() + SHORTEST_RUN).to_string(),
        });
    }

    let mut extra = with_zone(template.extra.clone().into(), &order.zone);
    // A site adds to these two lists, and replaces any other.
    for list in ["/disks", "/metadata/items"] {
        if let (Some(Value::Array(own)), Some(Value::Array(more))) =
            (body.pointer(list), extra.pointer_mut(list))
        {
            let is_replaced = more.iter().any(|disk| disk["boot"] == true);
            more.splice(..0, own.iter().filter(|_| !is_replaced).cloned());
        }
    }
    lay_over(&mut body, extra);
    // Through the API a disk outlives its machine by default.
    let disks = body["disks"].as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut);
    for disk in disks.filter(|disk| !disk.contains_key("source")) {
        disk.insert("autoDelete".into(), true.into());
    }
    body
}

fn with_zone(value: Value, zone: &str) -> Value {
    match value {
        Value::String(text) => text.replace("{zone}", zone).into(),
        Value::Array(items) => items.into_iter().map(|item| with_zone(item, zone)).collect(),
        Value::Object(fields) => {
            fields.into_iter().map(|(key, it)| (key, with_zone(it, zone))).collect()
        }
        other => other,
    }
}

fn lay_over(base: &mut Value, over: Value) {
    match (base, over) {
        (Value::Object(base), Value::Object(over)) => {
            over.into_iter()
                .for_each(|(key, value)| lay_over(base.entry(key).or_insert(Value::Null), value));
        }
        (base, over) => *base = over,
    }
}

/// Why these extra fields cannot be sent, if they would undo a safeguard or Google would refuse them.
pub fn forbidden_extra(extra: &Map<String, Value>) -> Option<String> {
    let extra = Value::from(extra.clone());
    let own = ["name", "machineType", "deletionProtection"].map(|key| format!("/{key}"));
    let of_life = [
        "maxRunDuration",
        "terminationTime",
        "instanceTerminationAction",
        "provisioningModel",
        "preemptible",
        "automaticRestart",
    ];
    let mut own = own.into_iter().chain(of_life.map(|key| format!("/scheduling/{key}")));
    if let Some(path) = own.find(|path| extra.pointer(path).is_some()) {
        return Some(format!("polder sets {} itself; remove it", path[1..].replace('/', ".")));
    }
    let kinds = [
        ("/labels", true),
        ("/scheduling", true),
        ("/metadata", true),
        ("/metadata/items", false),
        ("/disks", false),
    ];
    for (path, is_table) in kinds {
        if extra
            .pointer(path)
            .is_some_and(|it| if is_table { !it.is_object() } else { !it.is_array() })
        {
            return Some(format!(
                "{} must be a {}",
                path[1..].replace('/', "."),
                if is_table { "table" } else { "list" }
            ));
        }
    }
    let mut items = extra["metadata"]["items"].as_array().into_iter().flatten();
    if items.any(|item| {
        item["key"].as_str().is_some_and(|key| {
            key.starts_with("startup-script") || key.starts_with("shutdown-script")
        })
    }) {
        return Some("polder sets the scripts itself; use startup_hook and shutdown_hook".into());
    }
    let labels = extra["labels"].as_object()?;
    let is_label = |text: &str| {
        text.chars().count() <= 63
            && text.chars().all(|c| c.is_lowercase() || c.is_ascii_digit() || "_-".contains(c))
    };
    let is_sound = |key: &str, value: &Value| {
        key.starts_with(char::is_lowercase)
            && !key.starts_with("polder-")
            && is_label(key)
            && value.as_str().is_some_and(is_label)
    };
    match labels.iter().find(|(key, value)| !is_sound(key, value)) {
        Some((key, value)) => Some(format!(
            "{key} = {value} is not a label: both are text of up to 63 small letters, digits, _ and -, \
             and a key begins with a letter, but not with polder-"
        )),
        None => {
            (labels.len() > MAX_LABELS).then(|| format!("there can be at most {MAX_LABELS} labels"))
        }
    }
}
