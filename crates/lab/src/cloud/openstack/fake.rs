//! Stands in for Keystone, Nova, Glance and Neutron. `cargo xtask openstack` holds the real ones to
//! the same tests.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::super::Dialect;
use super::super::server::Request;
use super::super::state::{Refusal, State, Vm};
use super::*;

pub(super) const CREDENTIAL_ID: &str = "0123456789e0123456789e0123456789";
const NO_VALID_HOST: &str = "No valid host was found. ";
const OVER_VOLUME_QUOTA: &str = "Build of instance aborted: VolumeSizeExceedsAvailableQuota: \
    Requested volume or snapshot exceeds allowed gigabytes quota.";
/// Cinder's default.
const VOLUME_QUOTA_GIB: u64 = 1000;

/// A status and its body, or a status and its message.
type Outcome = Result<(u16, Value), (u16, String)>;

pub(super) fn answer(request: &Request, state: &mut State) -> (u16, String) {
    state.notice_power_offs(Dialect::OpenStack);
    match route(request, state) {
        Ok((status, Value::Null)) => (status, String::new()),
        Ok((status, body)) => (status, body.to_string()),
        Err((status, message)) => {
            (status, json!({ "error": { "code": status, "message": message } }).to_string())
        }
    }
}

fn route(request: &Request, state: &mut State) -> Outcome {
    let body: Value = serde_json::from_str(&request.body).unwrap_or_default();
    let path: Vec<_> = request.path.split('/').skip(1).collect();
    match path[..] {
        ["identity", "v3", "auth", "tokens"] => return sign_in(&body["auth"], state),
        ["compute" | "image" | "network", ..] => {}
        _ => return Ok((404, Value::Null)),
    }
    let token = request.headers.get("x-auth-token").filter(|it| state.tokens.contains(it));
    let project = token.filter(|_| !state.faults.credentials_expired).ok_or_else(unauthorized)?;
    let project = project.split('-').next().unwrap_or_default();
    let images = IMAGES.iter().enumerate().map(|(position, (name, min_disk))| {
        json!({ "id": image_id(position), "name": name, "status": "active", "min_disk": min_disk })
    });
    match (&*request.method, &path[1..]) {
        ("GET", ["v2", "images"]) => page(request, "images", images),
        ("GET", ["v2", "images", id]) => {
            images.clone().find(|it| it["id"] == *id).map(|it| (200, it)).ok_or_else(not_found)
        }
        ("GET", ["v2.0", "networks"]) => page(request, "networks", networks(project)),
        ("GET", ["v2.0", "security-groups"]) => {
            let groups = ["default", SECURITY_GROUP];
            page(request, "security_groups", groups.map(|it| json!({ "id": it, "name": it })))
        }
        ("GET", ["v2.1", "flavors", "detail"]) => {
            let flavours = FLAVOURS.iter().enumerate().map(|(id, (name, cores, memory, disk))| {
                json!({ "id": id.to_string(), "name": name, "vcpus": cores, "ram": memory, "disk": disk })
            });
            page(request, "flavors", flavours)
        }
        ("GET", ["v2.1", "os-keypairs"]) => {
            Ok((200, json!({ "keypairs": [{ "keypair": { "name": KEY_PAIR } }] })))
        }
        ("GET", ["v2.1", "os-availability-zone"]) => {
            let zones = Dialect::OpenStack.zones().map(|zone| json!({ "zoneName": zone }));
            Ok((200, json!({ "availabilityZoneInfo": zones })))
        }
        ("GET", ["v2.1", "limits"]) => {
            let cores = state.faults.quota.map_or(-1, |most| most as i64 * 2);
            let absolute = json!({ "maxTotalCores": cores, "maxTotalInstances": -1 });
            Ok((200, json!({ "limits": { "absolute": absolute } })))
        }
        ("GET", ["v2.1", "servers", "detail"]) => list(request, state),
        ("POST", ["v2.1", "servers"]) => create(&body, project, state),
        (method, ["v2.1", "servers", id, ..]) => change(method, id, &body, state),
        _ => Err(not_found()),
    }
}

fn sign_in(auth: &Value, state: &mut State) -> Outcome {
    let is_in_domain =
        |it: &Value| it["domain"]["id"] == "default" || it["domain"]["name"] == "Default";
    let is_user = |user: &Value| user["name"] == USER && is_in_domain(user);
    let (identity, scope) = (&auth["identity"], &auth["scope"]["project"]);
    let (user, credential) = (&identity["password"]["user"], &identity["application_credential"]);
    let project = if identity["methods"] == json!(["password"]) {
        let project = PROJECTS.iter().find(|it| scope["name"] == it.0 && is_in_domain(scope));
        project.filter(|_| is_user(user) && user["password"] == PASSWORD)
    } else {
        let is_named = credential["name"] == CREDENTIAL.0 && is_user(&credential["user"]);
        let is_it = is_named || credential["id"] == CREDENTIAL_ID;
        PROJECTS
            .first()
            .filter(|_| is_it && credential["secret"] == CREDENTIAL.1 && scope.is_null())
    };
    let project = project.filter(|_| !state.faults.credentials_expired).ok_or_else(unauthorized)?.0;
    state.issue_token(format!("{project}-{}", state.tokens_issued));
    let catalog = CATALOG.map(|(region, kind, path)| {
        let url = format!("{FRONT}{path}");
        json!({ "type": kind, "endpoints": [{ "interface": "public", "region_id": region, "url": url }] })
    });
    Ok((201, json!({ "token": { "project": { "id": project }, "catalog": catalog } })))
}

fn networks(project: &str) -> Vec<Value> {
    let own = PROJECTS.iter().filter(|it| it.0 == project).flat_map(|it| it.1);
    let networks = own.map(|name| (*name, project)).chain([("public", "admin")]);
    let describe = |(name, project)| json!({ "id": format!("id-of-{name}"), "name": name, "project_id": project, "shared": false });
    networks.map(describe).collect()
}

/// As at Nova, a full page has a link to the next, even if it is the last.
fn page(request: &Request, key: &str, items: impl IntoIterator<Item = Value>) -> Outcome {
    let mut items: Vec<_> = items.into_iter().collect();
    let id = |it: &Value| it["id"].as_str().map(str::to_owned);
    // A marker still serves once what it names has been deleted.
    items.retain(|it| {
        request.query.get("marker").is_none_or(|marker| id(it).as_ref() > Some(marker))
    });
    items.sort_by_key(id);
    items.truncate(PAGE_SIZE);
    let mut page = json!({ key: items });
    let next = "http://inner.invalid/next";
    match key {
        _ if items.len() < PAGE_SIZE => {}
        "images" => page["next"] = next.into(),
        _ => page[format!("{key}_links")] = json!([{ "rel": "next", "href": next }]),
    }
    Ok((200, page))
}

fn list(request: &Request, state: &State) -> Outcome {
    let name = request.query.get("name").map_or("", |it| it);
    let vms = state.vms.iter().filter(|vm| vm.name.contains(name));
    if !state.faults.cell_is_down {
        return page(request, "servers", vms.map(describe));
    }
    let shown = vms.filter(|_| request.query.is_empty());
    page(
        request,
        "servers",
        shown.map(|vm| json!({ "id": vm.id.to_string(), "status": "UNKNOWN" })),
    )
}

fn describe(vm: &Vm) -> Value {
    let mut server = json!({
        "id": vm.id.to_string(),
        "name": vm.name,
        "metadata": vm.labels,
        "OS-EXT-AZ:availability_zone": vm.zone,
        "OS-EXT-STS:task_state": null,
    });
    if vm.fault.is_some() {
        server["status"] = "ERROR".into();
    } else {
        server["status"] = (if vm.is_stopped { "SHUTOFF" } else { "ACTIVE" }).into();
        server["OS-SRV-USG:launched_at"] = "2027-01-01T00:00:00.000000".into();
        server["addresses"]["farm"] = json!([{ "addr": vm.address(), "OS-EXT-IPS:type": "fixed" }]);
    }
    server
}

fn create(body: &Value, project: &str, state: &mut State) -> Outcome {
    let server = &body["server"];
    let text = |key: &str| server[key].as_str().unwrap_or_default().to_owned();
    let refuse = |is_wrong: bool, status, message: &str| match is_wrong {
        true => Err((status, message.to_owned())),
        false => Ok(()),
    };
    let volume = &server["block_device_mapping_v2"][0];
    let flavour = text("flavorRef").parse().ok().and_then(|id: usize| FLAVOURS.get(id));
    let disk = flavour.ok_or((400, "Flavor could not be found.".to_owned()))?.3;
    refuse(disk == 0 && volume.is_null(), 403, "Only volume-backed servers are allowed")?;
    let image = if volume.is_null() { &server["imageRef"] } else { &volume["uuid"] };
    refuse(
        (0..IMAGES.len()).all(|it| *image != image_id(it)),
        400,
        "Can not find requested image",
    )?;
    let is_known = networks(project).iter().any(|it| it["id"] == server["networks"][0]["uuid"]);
    refuse(!is_known, 400, "Network could not be found.")?;
    refuse(!["", KEY_PAIR].contains(&&*text("key_name")), 400, "Invalid key_name provided.")?;
    refuse(text("user_data").len() > 65_535, 400, "Invalid input for field/attribute user_data.")?;

    let zone = server["availability_zone"].as_str().unwrap_or(Dialect::OpenStack.zones()[0]);
    let vm = Vm { zone: zone.into(), ..vm_of(body) };
    if volume["volume_size"].as_u64() > Some(VOLUME_QUOTA_GIB) {
        state.add(Vm { fault: Some(OVER_VOLUME_QUOTA), ..vm });
        return Ok((202, json!({ "server": {} })));
    }
    match state.create(vm.clone()) {
        Ok(_) => state.volumes_kept += usize::from(volume.is_object() && !dies_with_it(&vm)),
        Err(Refusal::NoCapacity) => _ = state.add(Vm { fault: Some(NO_VALID_HOST), ..vm }),
        Err(Refusal::Quota) => return Err((403, "Quota exceeded for cores: Requested 2".into())),
    }
    Ok((202, json!({ "server": {} })))
}

pub(in crate::cloud) fn dies_with_it(vm: &Vm) -> bool {
    vm.fault.is_none()
        && vm.request["server"]["block_device_mapping_v2"][0]["delete_on_termination"] == true
}

/// What an order to Nova asks for.
pub(super) fn vm_of(body: &Value) -> Vm {
    let text = |key: &str| body["server"][key].as_str().unwrap_or_default();
    let script = STANDARD.decode(text("user_data")).expect("user data is base64");
    Vm {
        name: text("name").into(),
        labels: serde_json::from_value(body["server"]["metadata"].clone()).unwrap_or_default(),
        script: String::from_utf8_lossy(&script).into(),
        request: body.clone(),
        ..Vm::default()
    }
}

fn change(method: &str, id: &str, body: &Value, state: &mut State) -> Outcome {
    let vm = id.parse().ok().and_then(|id| state.find(id)).ok_or_else(not_found)?.clone();
    let action = body.as_object().and_then(|it| it.keys().next()).map_or("", |it| it);
    match (method, action) {
        ("GET", _) => {
            // As at Nova, no list shows this fault.
            let mut server = describe(&vm);
            server["fault"] = json!(vm.fault.map(|message| json!({ "message": message })));
            return Ok((200, json!({ "server": server })));
        }
        ("DELETE", _) => state.delete(vm.id),
        (_, "os-stop") if !vm.is_stopped => state.stop(vm.id),
        (_, "os-start") if vm.is_stopped => state.start(vm.id),
        _ => return Err((409, format!("Cannot '{action}' instance {id} in its present state"))),
    }
    Ok((202, Value::Null))
}

fn unauthorized() -> (u16, String) {
    (401, "The request you have made requires authentication.".into())
}

fn not_found() -> (u16, String) {
    (404, "The resource could not be found.".into())
}
