//! The body that creates a server.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use polder_model::{CloudError, Shape, WorkerTemplate};
use serde::Deserialize;
use serde_json::{Map, Value, json};

use super::api::Api;
use super::lookup::Resource;
use crate::driver::{OWNER_LABEL, REQUEST_LABEL, Request, invalid};

/// Nova takes 65,535 bytes of base64.
pub const MAX_SCRIPT_BYTES: usize = 65_535 / 4 * 3;
/// Nova's usual quota is 128, and polder has two of its own.
const MAX_METADATA: usize = 126;

/// A template's `extra`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Extra {
    pub networks: Vec<String>,
    pub security_groups: Vec<String>,
    pub key_name: Option<String>,
    boot_from_volume: bool,
    volume_type: Option<String>,
    metadata: BTreeMap<String, String>,
    scheduler_hints: Map<String, Value>,
}

impl Extra {
    pub fn of(template: &WorkerTemplate) -> Result<Self, String> {
        if template.extra.contains_key("config_drive") {
            return Err("jobs could read the worker's token from a config drive; remove it".into());
        }
        // One at a time, so that an error can name its key.
        for (key, value) in &template.extra {
            Self::deserialize(json!({ key: value })).map_err(|error| format!("{key}: {error}"))?;
        }
        let extra = Self::deserialize(&template.extra).map_err(|error| error.to_string())?;
        let is_sound = |key: &str, value: &str| {
            (1..=255).contains(&key.len())
                && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_:. ".contains(&byte))
                && !key.starts_with("polder-")
                && value.chars().count() <= 255
        };
        match extra.metadata.iter().find(|(key, value)| !is_sound(key, value)) {
            Some((key, _)) => Err(format!(
                "{key:?} cannot be metadata: a key has up to 255 letters, digits and -_:. and is \
                 not polder-*, and a value is text of up to 255"
            )),
            None if extra.metadata.len() > MAX_METADATA => {
                Err(format!("there can be at most {MAX_METADATA} keys of metadata"))
            }
            None => Ok(extra),
        }
    }

    /// Nova refuses a member a local disk on a flavour whose disk is 0.
    pub fn boots_from_volume(&self, flavour: &Resource) -> bool {
        self.boot_from_volume || self.volume_type.is_some() || flavour.number("disk") == 0
    }
}

/// What all servers of a shape have in common, with names turned into ids.
pub fn of_shape(api: &Api, template: &WorkerTemplate, shape: &Shape) -> Result<Value, CloudError> {
    let extra = Extra::of(template).map_err(invalid)?;
    let (flavour, image) = (api.flavour(&shape.name())?, api.image(&template.image)?);
    let networks = api.networks(&extra.networks)?;
    let mut server = json!({
        "flavorRef": flavour.id,
        "networks": networks.iter().map(|it| json!({ "uuid": it.id })).collect::<Value>(),
        "metadata": extra.metadata,
    });
    if extra.boots_from_volume(&flavour) {
        let mut volume = json!({
            "boot_index": 0,
            "source_type": "image",
            "uuid": image.id,
            "destination_type": "volume",
            "volume_size": shape.disk_gib(),
            // By default a volume outlives its server.
            "delete_on_termination": true,
        });
        if let Some(name) = extra.volume_type {
            volume["volume_type"] = name.into();
        }
        server["block_device_mapping_v2"] = json!([volume]);
    } else {
        server["imageRef"] = json!(image.id);
    }
    if let Some(name) = extra.key_name {
        server["key_name"] = name.into();
    }
    if !extra.security_groups.is_empty() {
        server["security_groups"] =
            extra.security_groups.iter().map(|name| json!({ "name": name })).collect();
    }
    Ok(json!({ "server": server, "os:scheduler_hints": extra.scheduler_hints }))
}

pub fn of_order(
    mut body: Value,
    Request { owner, order, script, .. }: &Request,
) -> Result<Value, CloudError> {
    if script.len() > MAX_SCRIPT_BYTES {
        return Err(invalid(format!(
            "the start-up script has {} bytes, and Nova takes {MAX_SCRIPT_BYTES}; move the hooks into the image",
            script.len()
        )));
    }
    let server = &mut body["server"];
    server["name"] = json!(order.machine);
    server["user_data"] = STANDARD.encode(script).into();
    server["metadata"][OWNER_LABEL] = json!(owner);
    server["metadata"][REQUEST_LABEL] = json!(order.request_id);
    if !order.zone.is_empty() {
        server["availability_zone"] = json!(order.zone);
    }
    Ok(body)
}
