//! Debian's Keystone, Nova, Placement, Glance, Neutron and Cinder, with Nova's fake hypervisor.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::process::Command;

use serde_json::{Value, json};

use super::super::Dialect;
use super::super::server::Request;
use super::super::state::{Faults, State, Vm};
use super::*;
use crate::{output_of, wait_for};

const START: &str = include_str!("start.sh");
/// Type, port and version, as start.sh has them.
const SERVICES: [(&str, u16, &str); 6] = [
    ("identity", 5000, "/v3"),
    ("compute", 8774, "/v2.1"),
    ("placement", 8778, ""),
    ("image", 9292, ""),
    ("network", 9696, ""),
    ("block-storage", 8776, "/v3"),
];
const PUBLIC_KEY: &str =
    "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAAB";

/// The services end with the sandbox. Their logs are in /tmp/openstack.
#[derive(Clone, Default)]
pub struct OpenStack {
    admin_token: String,
    project_id: String,
    network_id: String,
    pub(super) credential_id: String,
}

struct Answer {
    status: u16,
    token: Option<String>,
    body: String,
}

impl OpenStack {
    pub fn start() -> Self {
        assert!(crate::is_inside(), "OpenStack may only run inside a sandbox");
        run("keystone");
        let mut cloud =
            Self { admin_token: token_of("admin", "admin", "admin"), ..Self::default() };
        cloud.fill_catalog();
        run("others");
        cloud.add_hosts();
        cloud.add_flavours_and_images();
        cloud.add_projects();
        cloud
    }

    fn fill_catalog(&self) {
        // The services sign in to each other as the administrator.
        self.grant("service", &self.id_of("user", "admin"), &self.id_of("project", "admin"));
        self.admin("POST /identity/v3/regions", json!({ "region": { "id": "RegionTwo" } }));
        for (kind, port, version) in &SERVICES[1..] {
            let service = json!({ "service": { "type": kind, "name": kind } });
            let id = &self.admin("POST /identity/v3/services", service)["service"]["id"];
            let public = CATALOG.iter().filter(|it| it.1 == *kind);
            let public =
                public.map(|(region, _, path)| ("public", *region, format!("{FRONT}{path}")));
            let internal = ("internal", "RegionOne", format!("http://127.0.0.1:{port}{version}"));
            for (interface, region, url) in public.chain([internal]) {
                let endpoint = json!({ "service_id": id, "interface": interface, "region_id": region, "url": url });
                self.admin("POST /identity/v3/endpoints", json!({ "endpoint": endpoint }));
            }
        }
    }

    /// Each zone has one host, of the same name.
    fn add_hosts(&self) {
        wait_for("the hosts to come up", 300, || {
            let providers = self.admin("GET /placement/resource_providers", Value::Null);
            providers["resource_providers"].as_array().is_some_and(|it| it.len() == 2)
        });
        run("hosts");
        for zone in Dialect::OpenStack.zones() {
            let aggregate = json!({ "aggregate": { "name": zone, "availability_zone": zone } });
            let id = &self.admin("POST /compute/v2.1/os-aggregates", aggregate)["aggregate"]["id"];
            let call = format!("POST /compute/v2.1/os-aggregates/{id}/action");
            self.admin(&call, json!({ "add_host": { "host": zone } }));
        }
    }

    fn add_flavours_and_images(&self) {
        for (id, (name, cores, memory, disk)) in FLAVOURS.iter().enumerate() {
            let flavour = json!({ "id": id.to_string(), "name": name, "vcpus": cores, "ram": memory, "disk": disk });
            self.admin("POST /compute/v2.1/flavors", json!({ "flavor": flavour }));
        }
        for (position, (name, min_disk)) in IMAGES.iter().enumerate() {
            let id = image_id(position);
            let image = json!({
                "id": id, "name": name, "min_disk": min_disk,
                "visibility": "public", "disk_format": "raw", "container_format": "bare",
            });
            self.admin("POST /image/v2/images", image);
            let headers = [
                ("x-auth-token", &*self.admin_token),
                ("content-type", "application/octet-stream"),
            ];
            let call = format!("PUT /image/v2/images/{id}/file");
            assert_eq!(send(&call, &headers, &"\0".repeat(1024)).status, 204);
        }
    }

    fn add_projects(&mut self) {
        let text = |value: &Value| value.as_str().expect("it is an id").to_owned();
        let user = json!({ "user": { "name": USER, "password": PASSWORD } });
        let user = text(&self.admin("POST /identity/v3/users", user)["user"]["id"]);
        let public = json!({ "network": { "name": "public", "router:external": true } });
        self.admin("POST /network/v2.0/networks", public);
        // The first comes last, and so is the one that is remembered.
        for (name, networks) in PROJECTS.iter().rev() {
            let project = json!({ "project": { "name": name, "domain_id": "default" } });
            let project = text(&self.admin("POST /identity/v3/projects", project)["project"]["id"]);
            self.grant("member", &user, &project);
            for name in *networks {
                let network = json!({ "network": { "name": name, "project_id": project } });
                let network = self.admin("POST /network/v2.0/networks", network);
                self.network_id = text(&network["network"]["id"]);
                let subnet = json!({ "network_id": self.network_id, "project_id": project, "ip_version": 4, "cidr": "10.0.0.0/24" });
                self.admin("POST /network/v2.0/subnets", json!({ "subnet": subnet }));
            }
            self.project_id = project;
        }
        let credential =
            json!({ "application_credential": { "name": CREDENTIAL.0, "secret": CREDENTIAL.1 } });
        let call = format!("POST /identity/v3/users/{user}/application_credentials");
        self.credential_id = text(&member_calls(&call, credential)["application_credential"]["id"]);
        let key = json!({ "keypair": { "name": KEY_PAIR, "public_key": PUBLIC_KEY } });
        member_calls("POST /compute/v2.1/os-keypairs", key);
        let group = json!({ "security_group": { "name": SECURITY_GROUP } });
        member_calls("POST /network/v2.0/security-groups", group);
    }

    fn grant(&self, role: &str, user: &str, project: &str) {
        let role = self.id_of("role", role);
        self.admin(
            &format!("PUT /identity/v3/projects/{project}/users/{user}/roles/{role}"),
            Value::Null,
        );
    }

    fn id_of(&self, kind: &str, name: &str) -> String {
        let found = self.admin(&format!("GET /identity/v3/{kind}s?name={name}"), Value::Null);
        found[format!("{kind}s")][0]["id"].as_str().expect("Keystone has it").into()
    }

    pub(super) fn forward(&self, request: &Request, state: &mut State) -> (u16, String) {
        let query =
            form_urlencoded::Serializer::new(String::new()).extend_pairs(&request.query).finish();
        let passed = ["x-auth-token", "content-type", "accept", "openstack-api-version"];
        let headers = request.headers.iter().map(|(name, value)| (&**name, &**value));
        let headers: Vec<_> = headers.filter(|it| passed.contains(&it.0)).collect();
        let call = format!("{} {}?{query}", request.method, request.path);
        let Answer { status, token, body } =
            send(call.trim_end_matches('?'), &headers, &request.body);
        token.into_iter().for_each(|token| state.issue_token(token));
        if status == 202 && request.path.ends_with("/servers") {
            state.add(fake::vm_of(&serde_json::from_str(&request.body).expect("Nova took it")));
        }
        (status, body)
    }

    /// Brings about the faults that are the cloud's own, and ends the others.
    pub(in crate::cloud) fn set_faults(&self, old: &Faults, new: &Faults) {
        if old.cell_is_down != new.cell_is_down {
            run(if new.cell_is_down { "cell_down" } else { "cell_up" });
        }
        if old.credentials_expired != new.credentials_expired {
            let call = format!("PATCH /identity/v3/projects/{}", self.project_id);
            self.admin(&call, json!({ "project": { "enabled": !new.credentials_expired } }));
        }
        let cores = new.quota.map_or(-1, |most| most as i64 * 2);
        let call = format!("PUT /compute/v2.1/os-quota-sets/{}", self.project_id);
        self.admin(&call, json!({ "quota_set": { "cores": cores, "force": true } }));
        for (id, zone) in (1..).zip(Dialect::OpenStack.zones()) {
            // The zone's hosts are then kept for servers that ask for this, and none does.
            let required = new.stocked_out.iter().any(|it| it == zone).then_some("required");
            let metadata =
                json!({ "set_metadata": { "metadata": { "trait:HW_NIC_SRIOV": required } } });
            self.admin(&format!("POST /compute/v2.1/os-aggregates/{id}/action"), metadata);
        }
    }

    pub(in crate::cloud) fn revoke(&self, token: &str) {
        let headers = [("x-auth-token", &*self.admin_token), ("x-subject-token", token)];
        assert_eq!(send("DELETE /identity/v3/auth/tokens", &headers, "").status, 204);
    }

    pub(in crate::cloud) fn add(&self, vm: &Vm) {
        let server = json!({
            "name": vm.name, "metadata": vm.labels, "availability_zone": vm.zone,
            "flavorRef": "3", "imageRef": image_id(0), "networks": [{ "uuid": self.network_id }],
        });
        member_calls("POST /compute/v2.1/servers", json!({ "server": server }));
    }

    /// Those of `ordered` that are there, as Nova has them.
    pub(in crate::cloud) fn vms(&self, ordered: &[Vm]) -> Vec<Vm> {
        let describe = |server: Value| {
            let order = ordered.iter().rfind(|vm| server["name"] == vm.name);
            Vm {
                zone: server["OS-EXT-AZ:availability_zone"].as_str().unwrap_or_default().into(),
                is_stopped: server["status"] == "SHUTOFF",
                fault: (server["status"] == "ERROR").then_some("it is in ERROR"),
                ..order.expect("every server was ordered through the front").clone()
            }
        };
        self.servers().into_iter().rev().map(describe).collect()
    }

    pub(in crate::cloud) fn volumes(&self) -> usize {
        let listed = self.admin("GET /block-storage/v3/volumes?all_tenants=1", Value::Null);
        listed["volumes"].as_array().map_or(0, Vec::len)
    }

    /// Deletes those of this name, or all, and waits until they are gone.
    pub(in crate::cloud) fn delete(&self, name: Option<&str>) {
        wait_for("the servers to go", 120, || {
            let mut servers = self.servers();
            servers.retain(|it| name.is_none_or(|name| it["name"] == name));
            for id in servers.iter().filter_map(|it| it["id"].as_str()) {
                let call = format!("DELETE /compute/v2.1/servers/{id}");
                send(&call, &[("x-auth-token", &self.admin_token)], "");
            }
            servers.is_empty()
        });
    }

    /// Has the operator do to a server what `action` names, once it is up.
    pub(in crate::cloud) fn act(&self, name: &str, action: &str) {
        let mut found = None;
        wait_for("the server to be up", 120, || {
            found = self
                .servers()
                .into_iter()
                .find(|it| it["name"] == name && it["status"] == "ACTIVE");
            found.is_some()
        });
        let id = found.unwrap_or_default()["id"].as_str().unwrap_or_default().to_owned();
        self.admin(&format!("POST /compute/v2.1/servers/{id}/action"), json!({ action: null }));
    }

    fn servers(&self) -> Vec<Value> {
        let mut servers: Vec<Value> = Vec::new();
        loop {
            let marker = servers.last().and_then(|it| it["id"].as_str());
            let marker = marker.map(|id| format!("&marker={id}")).unwrap_or_default();
            let call = format!("GET /compute/v2.1/servers/detail?all_tenants=1{marker}");
            let page = self.admin(&call, Value::Null);
            servers.extend(page["servers"].as_array().into_iter().flatten().cloned());
            if page["servers_links"].is_null() {
                return servers;
            }
        }
    }

    fn admin(&self, call: &str, body: Value) -> Value {
        succeed(&self.admin_token, call, body)
    }
}

fn run(stage: &str) {
    output_of(Command::new("bash").args(["-c", START, "start.sh", stage]));
}

fn member_calls(call: &str, body: Value) -> Value {
    succeed(&token_of(USER, PASSWORD, PROJECTS[0].0), call, body)
}

fn token_of(user: &str, password: &str, project: &str) -> String {
    let domain = json!({ "id": "default" });
    let user = json!({ "name": user, "password": password, "domain": domain });
    let auth = json!({ "auth": {
        "identity": { "methods": ["password"], "password": { "user": user } },
        "scope": { "project": { "name": project, "domain": domain } },
    } });
    let headers = [("content-type", "application/json")];
    let answer = send("POST /identity/v3/auth/tokens", &headers, &auth.to_string());
    answer.token.unwrap_or_else(|| panic!("Keystone gave no token: {}", answer.body))
}

fn succeed(token: &str, call: &str, body: Value) -> Value {
    let headers = [("x-auth-token", token), ("content-type", "application/json")];
    let answer =
        send(call, &headers, &if body.is_null() { String::new() } else { body.to_string() });
    assert!(answer.status < 300, "{call} gave {}: {}", answer.status, answer.body);
    serde_json::from_str(&answer.body).unwrap_or_default()
}

/// `call` is a method and a path, whose first part is the type of a service.
fn send(call: &str, headers: &[(&str, &str)], body: &str) -> Answer {
    let (method, path) = call.split_once(" /").expect("it is a method and a path");
    let found = SERVICES.iter().find_map(|it| Some((it.1, path.strip_prefix(it.0)?)));
    let Some((port, path)) = found else {
        return Answer { status: 404, token: None, body: String::new() };
    };
    let headers: String =
        headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let request = format!(
        "{method} {path} HTTP/1.0\r\nHost: 127.0.0.1:{port}\r\n{headers}Content-Length: {}\r\n\r\n{body}",
        body.len()
    );
    let mut stream = TcpStream::connect(("127.0.0.1", port)).expect("the service is up");
    stream.write_all(request.as_bytes()).expect("the service reads");
    let mut text = Vec::new();
    // A service that refuses a request without reading it resets the connection after its answer.
    let _ = stream.read_to_end(&mut text);
    let text = String::from_utf8_lossy(&text);
    let (head, body) = text.split_once("\r\n\r\n").unwrap_or_else(|| panic!("no answer to {call}"));
    Answer {
        status: head[9..12].parse().expect("it is HTTP"),
        token: head.lines().find_map(|it| it.strip_prefix("X-Subject-Token: ")).map(str::to_owned),
        body: body.into(),
    }
}
