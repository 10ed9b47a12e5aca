//! The parameters that launch an instance.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use polder_model::{CloudError, Market};
use serde_json::{Map, Value};

use super::Parameters;
use crate::driver::{OWNER_LABEL, REQUEST_LABEL, Request, invalid};

const MAX_USER_DATA_BYTES: usize = 16 << 10;
const MAX_TAGS: usize = 45;
/// The key of `extra` that holds tags, which the API itself makes awkward to add to.
const TAGS: &str = "Tags";
const OWN: [&str; 12] = [
    "Action",
    "Version",
    "ImageId",
    "InstanceType",
    "MinCount",
    "MaxCount",
    "ClientToken",
    "UserData",
    "TagSpecification",
    "InstanceMarketOptions",
    "InstanceInitiatedShutdownBehavior",
    "DisableApiTermination",
];

pub fn parameters(
    Request { owner, order, template, shape, script }: &Request,
    root_device: &str,
) -> Result<Parameters, CloudError> {
    if script.len() > MAX_USER_DATA_BYTES {
        let size = script.len();
        return Err(invalid(format!(
            "the start-up script has {size} bytes, and EC2 takes 16 KiB; move the hooks into the image"
        )));
    }
    let mut parameters = Parameters::new();
    let mut set = |key: &str, value: &str| parameters.insert(key.to_owned(), value.to_owned());
    set("ImageId", &template.image);
    set("InstanceType", &shape.name());
    set("MinCount", "1");
    set("MaxCount", "1");
    set("ClientToken", &order.request_id);
    set("UserData", &STANDARD.encode(script));
    // EC2 has no limit on run time, so the machine's own power-off has to end it.
    set(
        "InstanceInitiatedShutdownBehavior",
        if order.ends_at.is_some() { "terminate" } else { "stop" },
    );
    set("BlockDeviceMapping.1.DeviceName", root_device);
    set("BlockDeviceMapping.1.Ebs.VolumeSize", &shape.disk_gib().to_string());
    set("BlockDeviceMapping.1.Ebs.DeleteOnTermination", "true");
    if order.market == Market::Spot {
        set("InstanceMarketOptions.MarketType", "spot");
        set("InstanceMarketOptions.SpotOptions.SpotInstanceType", "one-time");
        set("InstanceMarketOptions.SpotOptions.InstanceInterruptionBehavior", "terminate");
    }
    if !order.zone.is_empty() {
        set(
            if order.zone.starts_with("subnet-") {
                "SubnetId"
            } else {
                "Placement.AvailabilityZone"
            },
            &order.zone,
        );
    }
    set("TagSpecification.1.ResourceType", "instance");
    let own = [("Name", &*order.machine), (OWNER_LABEL, owner), (REQUEST_LABEL, &order.request_id)];
    let more = template.extra.get(TAGS).and_then(Value::as_object).into_iter().flatten();
    let tags =
        own.into_iter().chain(more.filter_map(|(key, value)| Some((&**key, value.as_str()?))));
    for (number, (key, value)) in (1..).zip(tags) {
        set(&format!("TagSpecification.1.Tag.{number}.Key"), key);
        set(&format!("TagSpecification.1.Tag.{number}.Value"), value);
    }
    for (key, value) in template.extra.iter().filter(|(key, _)| *key != TAGS) {
        flatten(key.clone(), value, &mut parameters);
    }
    move_into_interfaces(&mut parameters);
    Ok(parameters)
}

/// EC2 refuses a subnet or security groups beside a network interface, so each new interface takes
/// those that it lacks.
fn move_into_interfaces(parameters: &mut Parameters) {
    let has =
        |parameters: &Parameters, start: &str| parameters.keys().any(|it| it.starts_with(start));
    let interfaces = (1..).map(|number| format!("NetworkInterface.{number}."));
    let interfaces: Vec<_> = interfaces.take_while(|it| has(parameters, it)).collect();
    for field in ["SubnetId", "SecurityGroupId"].iter().filter(|_| !interfaces.is_empty()) {
        let moved: Vec<_> = parameters.extract_if(.., |key, _| key.starts_with(field)).collect();
        for interface in &interfaces {
            let has_own = |field| has(parameters, &format!("{interface}{field}"));
            if !has_own(*field) && !has_own("NetworkInterfaceId") {
                parameters.extend(
                    moved.iter().map(|(key, it)| (format!("{interface}{key}"), it.clone())),
                );
            }
        }
    }
}

fn flatten(key: String, value: &Value, parameters: &mut Parameters) {
    match value {
        Value::Object(fields) => {
            fields.iter().for_each(|(name, it)| flatten(format!("{key}.{name}"), it, parameters))
        }
        Value::Array(items) => (1..)
            .zip(items)
            .for_each(|(number, it)| flatten(format!("{key}.{number}"), it, parameters)),
        Value::String(text) => _ = parameters.insert(key, text.clone()),
        other => _ = parameters.insert(key, other.to_string()),
    }
}

/// Why these extra fields cannot be sent, if they would undo a safeguard or EC2 would refuse them.
pub fn forbidden_extra(extra: &Map<String, Value>) -> Option<String> {
    if let Some(key) = extra.keys().find(|key| OWN.contains(&key.split('.').next().unwrap_or(key)))
    {
        return Some(format!("polder sets {key} itself; remove it"));
    }
    let mut flat = Parameters::new();
    extra.iter().for_each(|(key, value)| flatten(key.clone(), value, &mut flat));
    let is_of_root = |field| flat.contains_key(&format!("BlockDeviceMapping.1.{field}"));
    if ["DeviceName", "Ebs.VolumeSize", "Ebs.DeleteOnTermination"].into_iter().any(is_of_root) {
        return Some(
            "the first BlockDeviceMapping is the root disk; begin the list with {}".into(),
        );
    }
    let Some(tags) = extra.get(TAGS)?.as_object().filter(|tags| tags.len() <= MAX_TAGS) else {
        return Some(format!(
            "{TAGS} must be a table of at most {MAX_TAGS} tags, such as {{ team = \"physics\" }}"
        ));
    };
    let is_sound = |key: &str, value: &Value| {
        let is_taken =
            key == "Name" || key.starts_with("polder-") || key.to_lowercase().starts_with("aws:");
        !is_taken
            && (1..=127).contains(&key.chars().count())
            && value.as_str().is_some_and(|it| it.chars().count() <= 256)
    };
    let (key, _) = tags.iter().find(|(key, value)| !is_sound(key, value))?;
    Some(format!(
        "{key:?} is not a tag: a key has 1 to 127 characters and is not Name, aws:* or polder-*, and a value is text of up to 256"
    ))
}
