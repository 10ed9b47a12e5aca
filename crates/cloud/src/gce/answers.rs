//! Reads Google's lists, operations and errors.

use std::collections::BTreeMap;

use polder_model::{CloudError, CloudErrorKind, Instance, InstanceState, Name};
use serde::Deserialize;
use serde_json::Value;

use crate::driver::{OWNER_LABEL, unknown};
use crate::http::Answer;

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Page {
    kind: String,
    #[serde(default)]
    items: BTreeMap<String, Scope>,
    #[serde(default)]
    unreachables: Vec<String>,
    next_page_token: Option<String>,
}

#[derive(Deserialize)]
struct Scope {
    #[serde(default)]
    instances: Vec<Listed>,
    #[serde(default)]
    warning: Value,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Listed {
    id: Name,
    name: Name,
    zone: String,
    status: String,
    #[serde(default)]
    labels: BTreeMap<String, String>,
    #[serde(default)]
    network_interfaces: Value,
}

impl Page {
    /// Returns the next page's token. A zone of ours that did not answer makes the list worthless.
    pub fn add_to(
        self,
        instances: &mut Vec<Instance>,
        owner: &str,
        zones: &[Name],
    ) -> Result<Option<String>, CloudError> {
        if self.kind != "compute#instanceAggregatedList" {
            return Err(unknown("Google's answer is not a list of instances"));
        }
        let silent = self.items.iter().filter(|(_, scope)| scope.warning["code"] == "UNREACHABLE");
        let mut silent = silent.map(|(scope, _)| scope).chain(&self.unreachables);
        if let Some(scope) =
            silent.find(|scope| zones.iter().any(|zone| zone.starts_with(last_part(scope))))
        {
            return Err(unknown(format!("{} is unreachable", last_part(scope))));
        }
        let listed = self.items.into_values().flat_map(|scope| scope.instances);
        instances.extend(listed.map(|listed| {
            let card = &listed.network_interfaces[0];
            let address = |value: &Value| value.as_str()?.parse().ok();
            Instance {
                zone: last_part(&listed.zone).into(),
                state: match &*listed.status {
                    "RUNNING" => InstanceState::Running,
                    "STOPPING" | "SUSPENDING" | "DEPROVISIONING" | "PENDING_STOP" => {
                        InstanceState::Stopping
                    }
                    "TERMINATED" | "STOPPED" | "SUSPENDED" => InstanceState::Stopped,
                    _ => InstanceState::Starting,
                },
                is_ours: listed.labels.get(OWNER_LABEL).is_some_and(|it| it == owner),
                internal_address: address(&card["networkIP"]),
                external_address: address(&card["accessConfigs"][0]["natIP"]),
                name: listed.name,
                id: listed.id,
            }
        }));
        Ok(self.next_page_token.filter(|token| !token.is_empty()))
    }
}

fn last_part(link: &str) -> &str {
    link.rsplit('/').next().unwrap_or(link)
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Operation {
    pub name: String,
    status: String,
    #[serde(default)]
    error: Value,
    http_error_status_code: Option<u16>,
}

impl Operation {
    /// `None` until it is done.
    pub fn outcome(&self) -> Option<Result<(), CloudError>> {
        let error = &self.error["errors"][0];
        let code = error["code"].as_str().unwrap_or_default();
        (self.status == "DONE").then(|| match code {
            _ if self.error.is_null() => Ok(()),
            "RESOURCE_ALREADY_EXISTS" => Ok(()),
            _ => {
                Err(classified(self.http_error_status_code.unwrap_or(500), code, &error["message"]))
            }
        })
    }
}

pub fn refusal(answer: &Answer) -> CloudError {
    let body: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    let reasons = [&body["error"]["errors"][0]["reason"], &body["error"]["details"][0]["reason"]];
    let reason = reasons.into_iter().find_map(Value::as_str).unwrap_or_default();
    classified(answer.status, reason, &body["error"]["message"])
}

/// The same trouble has one spelling in an answer and another in an operation, and 403 stands for
/// rate limits and quotas as well as for rights.
fn classified(status: u16, reason: &str, message: &Value) -> CloudError {
    let plain = reason.to_lowercase().replace('_', "");
    let message = message
        .as_str()
        .map_or_else(|| format!("Google answered with status {status}"), str::to_owned);
    let (kind, advice) = match status {
        _ if plain.contains("resourcepoolexhausted") => (CloudErrorKind::NoCapacity, ""),
        _ if plain.contains("ratelimitexceeded") || plain.contains("rateexceeded") => {
            (CloudErrorKind::Throttled, "")
        }
        _ if plain.contains("quotaexceeded") => (CloudErrorKind::Quota, ""),
        400 | 404 if is_not_in_zone(&message) => (CloudErrorKind::NoCapacity, ""),
        429 => (CloudErrorKind::Throttled, ""),
        401 => (
            CloudErrorKind::Denied,
            "Google refuses the credentials, which may have expired; renew them. ",
        ),
        403 => (
            CloudErrorKind::Denied,
            "The account lacks a right; docs/cloud-drivers.md lists those needed. ",
        ),
        408 | 412 => (CloudErrorKind::Unknown, ""),
        400..=499 => (CloudErrorKind::Invalid, ""),
        _ => (CloudErrorKind::Unknown, ""),
    };
    CloudError::new(kind, format!("{advice}{message}"))
}

/// Zones differ in their machine types and GPUs. Google calls such an order invalid, with no reason
/// of its own, though the next zone may take it.
fn is_not_in_zone(message: &str) -> bool {
    let names_a_type =
        ["/machineTypes/", "/acceleratorTypes/"].iter().any(|it| message.contains(it));
    message.contains("does not exist in zone")
        || (names_a_type && message.contains("was not found"))
}
