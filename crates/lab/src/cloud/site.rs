//! The fake cloud behind a site's commands. Like OpenStack, it makes a second instance of a name
//! whenever it is asked to.

use serde_json::{Value, json};

use super::Dialect;
use super::server::{GARBAGE, Reply, Request, pairs};
use super::state::{Refusal, State, Vm};

/// Posts its environment, and ends as the answer's first line says.
const COMMAND: &str = "\
import os, sys, urllib.parse as parse, urllib.request as web
told = dict(item for item in os.environ.items() if item[0].startswith('POLDER_'))
if 'POLDER_STARTUP_SCRIPT' in told: told['script'] = open(told['POLDER_STARTUP_SCRIPT']).read()
status, text = web.urlopen(sys.argv[1], parse.urlencode(told).encode()).read().decode().split(chr(10), 1)
print(text, file=sys.stderr if int(status) else sys.stdout)
sys.exit(int(status))";

pub(super) fn provider_keys(url: &str) -> String {
    let key = |verb| format!("{verb}_command = ['python3', '-c', {COMMAND:?}, '{url}/{verb}']\n");
    format!(
        "driver = 'command'\n{}",
        ["create", "list", "delete", "stop", "start"].map(key).concat()
    )
}

pub(super) fn answer(request: &Request, state: &mut State) -> Reply {
    state.notice_power_offs(Dialect::Commands);
    let (told, is_change) = (pairs(&request.body), request.path != "/list");
    let is_broken = state.faults.lists_are_garbage || state.faults.later_pages_fail;
    let (status, text) = match &*request.path {
        _ if state.faults.credentials_expired => (13, "the credentials have expired".to_owned()),
        _ if is_change && state.is_throttled() => (12, "too many calls".to_owned()),
        "/list" if is_broken => {
            (0, if state.faults.lists_are_garbage { GARBAGE } else { "" }.to_owned())
        }
        "/list" => (0, state.vms.iter().map(describe).collect::<Value>().to_string()),
        "/create" if told["POLDER_IMAGE"].ends_with("missing") => {
            (14, "there is no such image".to_owned())
        }
        "/create" => {
            let vm = Vm {
                name: told["POLDER_NAME"].clone(),
                zone: told["POLDER_ZONE"].clone(),
                labels: [("polder-owner".to_owned(), told["POLDER_OWNER"].clone())].into(),
                is_spot: told["POLDER_MARKET"] == "spot",
                script: told["script"].clone(),
                request: json!(told),
                ..Vm::default()
            };
            match state.create(vm) {
                Ok(_) => (0, String::new()),
                Err(Refusal::NoCapacity) => (10, "no valid host".to_owned()),
                Err(Refusal::Quota) => (11, "quota exceeded for cores".to_owned()),
            }
        }
        verb => {
            let id = told["POLDER_ID"].parse().expect("it is an id that was listed");
            if let Some((vm, script)) = state.find(id).zip(told.get("script")) {
                vm.script.clone_from(script);
            }
            match verb {
                "/delete" => state.delete(id),
                "/stop" => state.stop(id),
                _ => state.start(id),
            }
            (0, String::new())
        }
    };
    (!(is_change && status == 0 && state.loses_reply())).then(|| (200, format!("{status}\n{text}")))
}

fn describe(vm: &Vm) -> Value {
    let (state, owner) =
        (if vm.is_stopped { "SHUTOFF" } else { "ACTIVE" }, vm.labels.get("polder-owner"));
    json!({ "name": vm.name, "id": vm.id, "zone": vm.zone, "state": state, "owner": owner, "address": vm.address() })
}
