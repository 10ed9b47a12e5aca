//! The fake cloud as Google Compute Engine.

use std::path::Path;

use aws_lc_rs::encoding::AsDer;
use aws_lc_rs::rsa::KeySize;
use aws_lc_rs::signature::{KeyPair, RSA_PKCS1_2048_8192_SHA256, RsaKeyPair, UnparsedPublicKey};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use serde_json::{Value, json};

use super::Dialect;
use super::discovery::{Call, Discovery};
use super::server::{GARBAGE, Reply, Request};
use super::state::{Refusal, State, Vm};

/// It is what the fake's metadata server gives, and what a test's command may print.
const ACCESS_TOKEN: &str = "ya29.test";

pub(super) struct Google {
    discovery: Discovery,
    public_key: Vec<u8>,
    pub key_file: String,
}

/// A status and its reason.
type Failure = (u16, &'static str);

impl Google {
    pub fn new(root: &Path) -> Self {
        let key = RsaKeyPair::generate(KeySize::Rsa2048).expect("a key can be made");
        let encoded = STANDARD.encode(key.as_der().expect("it can be written").as_ref());
        let pem = format!("-----BEGIN PRIVATE KEY-----\n{encoded}\n-----END PRIVATE KEY-----\n");
        let file = json!({ "type": "service_account", "client_email": "polder@test.invalid", "private_key_id": "1", "private_key": pem });
        Self {
            discovery: Discovery::read(root),
            public_key: key.public_key().as_ref().into(),
            key_file: file.to_string(),
        }
    }

    pub fn answer(&self, request: &Request, state: &mut State) -> Reply {
        state.notice_power_offs(Dialect::Gce);
        delete_expired(state);
        if request.path.starts_with("/computeMetadata/")
            && request.headers.get("metadata-flavor").is_some_and(|it| it == "Google")
        {
            return Some((
                200,
                json!({ "access_token": ACCESS_TOKEN, "expires_in": 3599 }).to_string(),
            ));
        }
        let is_change = request.method != "GET";
        let outcome = match self.discovery.understand(request) {
            _ if state.faults.credentials_expired || !self.is_signed(request) => {
                Err((401, "authError"))
            }
            _ if is_change && state.is_throttled() => Err((403, "rateLimitExceeded")),
            _ if !is_change && state.faults.lists_are_garbage => {
                return Some((200, GARBAGE.into()));
            }
            Ok(call)
                if call.body["machineType"].is_string()
                    && state.faults.lacking_the_type.contains(&call.parts["zone"]) =>
            {
                let message = format!(
                    "Invalid value for field 'resource.machineType': {}. Machine type with name 'it' does not exist in zone '{}'.",
                    call.body["machineType"], call.parts["zone"]
                );
                let error = json!({ "message": message, "errors": [{ "reason": "invalid" }] });
                return Some((400, json!({ "error": error }).to_string()));
            }
            Ok(call) => carry_out(&call, request, state).inspect(|answer| {
                state.complaints.extend(self.discovery.check_answer(&call, answer).err());
            }),
            Err(complaint) => {
                state.complaints.push(complaint);
                Err((400, "invalid"))
            }
        };
        let (status, body) = outcome.map_or_else(
            |(status, reason)| {
                let error = json!({ "code": status, "message": format!("Refused: {reason}."), "errors": [{ "reason": reason }] });
                (status, json!({ "error": error }))
            },
            |answer| (200, answer),
        );
        (!(is_change && status == 200 && state.loses_reply())).then(|| (status, body.to_string()))
    }

    fn is_signed(&self, request: &Request) -> bool {
        let token = request.headers.get("authorization").and_then(|it| it.strip_prefix("Bearer "));
        let verify = |token: &str| {
            let (signed, signature) = token.rsplit_once('.')?;
            let key = UnparsedPublicKey::new(&RSA_PKCS1_2048_8192_SHA256, &self.public_key);
            key.verify(signed.as_bytes(), &URL_SAFE_NO_PAD.decode(signature).ok()?).ok()?;
            let claims: Value =
                serde_json::from_slice(&URL_SAFE_NO_PAD.decode(signed.split_once('.')?.1).ok()?)
                    .ok()?;
            let lasts = claims["exp"].as_i64()? - claims["iat"].as_i64()?;
            Some(
                claims["aud"] == "https://compute.googleapis.com/"
                    && claims["iss"] == claims["sub"]
                    && lasts <= 3600,
            )
        };
        token.is_some_and(|token| token == ACCESS_TOKEN || verify(token) == Some(true))
    }
}

/// Google forgets the deadline of a machine that has stopped.
fn delete_expired(state: &mut State) {
    let deadline = |vm: &Vm| vm.request["scheduling"]["terminationTime"].as_str()?.parse().ok();
    let is_expired =
        |vm: &&Vm| !vm.is_stopped && deadline(vm).is_some_and(|at| jiff::Timestamp::now() >= at);
    for id in Vec::from_iter(state.vms.iter().filter(is_expired).map(|vm| vm.id)) {
        state.delete(id);
    }
}

fn carry_out(call: &Call, request: &Request, state: &mut State) -> Result<Value, Failure> {
    let verb = call.id.trim_start_matches("compute.");
    match verb {
        "instances.aggregatedList" => return list(request, state),
        "zoneOperations.get" | "zoneOperations.wait" => {
            return state.requests.get(&call.parts["operation"]).cloned().ok_or((404, "notFound"));
        }
        "instances.get" => return Ok(describe(find(call, state)?)),
        _ => {}
    }
    // An operation is named for its request, so a repeat finds it.
    let name = request
        .query
        .get("requestId")
        .map_or_else(|| format!("op-{}", state.requests.len()), |id| format!("op-{id}"));
    if let Some(operation) = state.requests.get(&name) {
        return Ok(operation.clone());
    }
    let mut done = json!({ "name": name, "status": "DONE" });
    if verb == "instances.insert" {
        if let Err(refusal) = insert(call, state)? {
            let (code, status, message) = match refusal {
                Refusal::NoCapacity => (
                    "ZONE_RESOURCE_POOL_EXHAUSTED",
                    503,
                    "The zone does not have enough resources.",
                ),
                Refusal::Quota => ("QUOTA_EXCEEDED", 403, "Quota 'CPUS' exceeded."),
            };
            (done["error"], done["httpErrorStatusCode"]) =
                (json!({ "errors": [{ "code": code, "message": message }] }), status.into());
        }
    } else {
        change(verb, call, state)?;
    }
    state.requests.insert(name.clone(), done);
    Ok(json!({ "name": name, "status": "RUNNING" }))
}

/// What the discovery document does not say is checked here.
fn insert(call: &Call, state: &mut State) -> Result<Result<u64, Refusal>, Failure> {
    let (body, zone) = (&call.body, &call.parts["zone"]);
    let text = |value: &Value| value.as_str().unwrap_or_default().to_owned();
    let labels = body["labels"]
        .as_object()
        .into_iter()
        .flatten()
        .map(|(key, value)| (key.clone(), text(value)));
    let mut vm = Vm {
        name: text(&body["name"]),
        zone: zone.clone(),
        labels: labels.collect(),
        request: body.clone(),
        ..Vm::default()
    };
    vm.is_spot = body["scheduling"]["provisioningModel"] == "SPOT";
    take_metadata(&mut vm, &body["metadata"]);
    let is_label = |text: &String| {
        text.len() <= 63
            && text.bytes().all(|byte| matches!(byte, b'a'..=b'z' | b'0'..=b'9' | b'_' | b'-'))
    };
    let scheduling = &body["scheduling"];
    let rules = [
        (
            text(&body["machineType"]).starts_with(&format!("zones/{zone}/machineTypes/")),
            "a machine type of its zone",
        ),
        (body["disks"][0]["boot"] == true, "a boot disk"),
        (body["networkInterfaces"][0].is_object(), "a network interface"),
        (vm.labels.iter().all(|(key, value)| is_label(key) && is_label(value)), "valid labels"),
        (vm.script.len() <= 256 << 10, "a script of at most 256 KiB"),
        (
            !vm.is_spot
                || (scheduling["automaticRestart"] == false
                    && scheduling["onHostMaintenance"] == "TERMINATE"),
            "spot scheduling",
        ),
        (
            scheduling["terminationTime"].is_null()
                || scheduling["instanceTerminationAction"].is_string(),
            "a termination action",
        ),
    ];
    if let Some((_, lacking)) = rules.iter().find(|rule| !rule.0) {
        state.complaints.push(format!("an instance needs {lacking}"));
        return Err((400, "invalid"));
    }
    if text(&body["disks"][0]["initializeParams"]["sourceImage"]).ends_with("missing") {
        return Err((404, "notFound"));
    }
    if state.vms.iter().any(|other| other.name == vm.name && other.zone == vm.zone) {
        return Err((409, "alreadyExists"));
    }
    Ok(state.create(vm))
}

fn change(verb: &str, call: &Call, state: &mut State) -> Result<(), Failure> {
    let vm = find(call, state)?;
    let id = vm.id;
    match verb {
        "instances.delete" => state.delete(id),
        "instances.stop" => state.stop(id),
        "instances.start" if vm.is_stopped => state.start(id),
        "instances.start" => {}
        "instances.setMetadata" if call.body["fingerprint"] == fingerprint(vm) => {
            take_metadata(vm, &call.body)
        }
        "instances.setMetadata" => return Err((412, "conditionNotMet")),
        "instances.setScheduling" if vm.is_stopped => vm.request["scheduling"] = call.body.clone(),
        _ => return Err((400, "badRequest")),
    }
    Ok(())
}

fn find<'a>(call: &Call, state: &'a mut State) -> Result<&'a mut Vm, Failure> {
    let named = &call.parts["instance"];
    let is_it = |vm: &&mut Vm| {
        vm.zone == call.parts["zone"] && (vm.name == *named || vm.id.to_string() == *named)
    };
    state.vms.iter_mut().find(is_it).ok_or((404, "notFound"))
}

fn take_metadata(vm: &mut Vm, metadata: &Value) {
    let value = |key: &str| {
        let item =
            metadata["items"].as_array().into_iter().flatten().find(|item| item["key"] == key);
        item.and_then(|item| item["value"].as_str()).unwrap_or_default().to_owned()
    };
    (vm.script, vm.shutdown_script) = (value("startup-script"), value("shutdown-script"));
}

fn fingerprint(vm: &Vm) -> String {
    STANDARD.encode(vm.script.len().to_string())
}

fn describe(vm: &Vm) -> Value {
    json!({
        "id": vm.id.to_string(),
        "name": vm.name,
        "zone": format!("https://compute.invalid/compute/v1/projects/test/zones/{}", vm.zone),
        "status": if vm.is_stopped { "TERMINATED" } else { "RUNNING" },
        "labels": vm.labels,
        "networkInterfaces": [{ "networkIP": vm.address() }],
        "metadata": { "fingerprint": fingerprint(vm) },
    })
}

fn list(request: &Request, state: &State) -> Result<Value, Failure> {
    let passes = |vm: &Vm| {
        let terms = request.query["filter"]
            .split(" OR ")
            .filter_map(|it| it.trim_matches(['(', ')']).split_once(" = "));
        terms.into_iter().any(|(field, value)| {
            let own =
                field.strip_prefix("labels.").map_or(Some(&vm.name), |key| vm.labels.get(key));
            own.is_some_and(|own| own == value.trim_matches('"'))
        })
    };
    let (vms, next) = state
        .page(request.query.get("pageToken").map(String::as_str), 500, passes)
        .ok_or((503, "backendError"))?;
    let mut items =
        json!({ "zones/test-west1-a": { "warning": { "code": "NO_RESULTS_ON_PAGE" } } });
    for zone in Dialect::Gce.zones() {
        let instances: Vec<_> =
            vms.iter().filter(|vm| vm.zone == zone).map(|vm| describe(vm)).collect();
        items[format!("zones/{zone}")] = json!({ "instances": instances });
    }
    let mut page = json!({ "kind": "compute#instanceAggregatedList", "items": items });
    next.into_iter().for_each(|token| page["nextPageToken"] = token.into());
    Ok(page)
}
