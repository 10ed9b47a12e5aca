//! Any other cloud, through a site's own commands. They get their details in the environment.

use std::io::Write;
use std::net::IpAddr;

use polder_model::{
    CloudError, CloudErrorKind, Instance, InstanceRef, InstanceState, Market, Name, Provider,
    SiteCommand,
};
use polder_process::Runner;
use serde::Deserialize;
use serde_json::Value;

use crate::driver::{Driver, Request, invalid, unknown};
use crate::rate_limiter::{Paces, RateLimiter};
use crate::secret::to_command;

pub struct Commands {
    pub provider: Provider,
    pub paces: Paces,
    pub runner: Runner,
}

/// One instance, as `list_command` prints it.
#[derive(Deserialize)]
struct Printed {
    name: Name,
    /// What `create_command` was given as `POLDER_OWNER`. It may be null, but not left out.
    #[serde(deserialize_with = "Option::deserialize")]
    owner: Option<String>,
    state: String,
    id: Option<Value>,
    zone: Option<Name>,
    address: Option<String>,
    external_address: Option<String>,
}

impl Driver for Commands {
    fn list(&self, owner: &str, _names: &[Name]) -> Result<Vec<Instance>, CloudError> {
        let variables = [("OWNER", owner.to_owned())];
        let printed =
            self.run("list_command", &self.provider.list_command, &self.paces.reads, variables)?;
        // A script that failed halfway prints nothing too, so nothing is not an empty list.
        let printed: Vec<Printed> = serde_json::from_slice(printed.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&printed))
            .map_err(|error| unknown(format!("list_command must print one JSON list, if only [], of name, owner and state: {error}")))?;
        Ok(printed.into_iter().filter_map(|it| instance(it, owner)).collect())
    }

    fn rent(
        &self,
        Request { owner, order, template, shape, script }: &Request,
    ) -> Result<(), CloudError> {
        let is_there =
            |it: &Instance| it.name == order.machine && it.state != InstanceState::Stopped;
        if order.is_repeat && self.list(owner, &[])?.iter().any(is_there) {
            return Ok(());
        }
        // Only its owner can read it, whereas anyone can read a command's arguments.
        let file = tempfile::NamedTempFile::new()
            .and_then(|mut file| file.write_all(script.as_bytes()).map(|()| file));
        let file =
            file.map_err(|error| invalid(format!("cannot write a temporary file: {error}")))?;
        let variables = [
            ("OWNER", (*owner).to_owned()),
            ("NAME", order.machine.to_string()),
            ("ID", order.restarts.as_deref().unwrap_or_default().to_owned()),
            ("REQUEST_ID", order.request_id.to_string()),
            ("ZONE", order.zone.to_string()),
            ("TEMPLATE", template.name.to_string()),
            ("IMAGE", template.image.clone()),
            ("MACHINE_TYPE", shape.name().to_string()),
            ("CORES", shape.cores.to_string()),
            ("MEMORY_MIB", shape.memory.0.to_string()),
            ("DISK_GIB", shape.disk_gib().to_string()),
            ("GPUS", shape.gpus.to_string()),
            ("MARKET", if order.market == Market::Spot { "spot" } else { "on_demand" }.to_owned()),
            ("ENDS_AT", order.ends_at.map(|end| end.0.to_string()).unwrap_or_default()),
            ("EXTRA", Value::from(template.extra.clone()).to_string()),
            ("STARTUP_SCRIPT", file.path().display().to_string()),
        ];
        let (key, command) = match order.restarts {
            Some(_) => ("start_command", &self.provider.start_command),
            None => ("create_command", &self.provider.create_command),
        };
        self.run(key, command, &self.paces.writes, variables).map(drop)
    }

    fn stop(&self, owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        self.run_on_each("stop_command", &self.provider.stop_command, owner, instance)
    }

    fn delete(&self, owner: &str, instance: &InstanceRef) -> Result<(), CloudError> {
        self.run_on_each("delete_command", &self.provider.delete_command, owner, instance)
    }
}

impl Commands {
    fn run_on_each(
        &self,
        key: &str,
        command: &Option<SiteCommand>,
        owner: &str,
        instance: &InstanceRef,
    ) -> Result<(), CloudError> {
        instance.ids.iter().try_for_each(|id| {
            let variables = [
                ("OWNER", owner),
                ("NAME", &instance.machine),
                ("ID", id),
                ("ZONE", &instance.zone),
            ];
            self.run(
                key,
                command,
                &self.paces.writes,
                variables.map(|(name, value)| (name, value.to_owned())),
            )
            .map(drop)
        })
    }

    fn run(
        &self,
        key: &str,
        command: &Option<SiteCommand>,
        rate_limiter: &RateLimiter,
        variables: impl IntoIterator<Item = (&'static str, String)>,
    ) -> Result<Vec<u8>, CloudError> {
        let mut command =
            to_command(command.as_ref().ok_or_else(|| invalid(format!("{key} is not set")))?);
        command.envs(variables.into_iter().map(|(name, value)| (format!("POLDER_{name}"), value)));
        rate_limiter.call(|| {
            let output =
                self.runner.run_guarded(&mut command).map_err(|error| unknown(error.message))?;
            let kind = match output.status.code() {
                Some(0) => return Ok(output.stdout),
                Some(10) => CloudErrorKind::NoCapacity,
                Some(11) => CloudErrorKind::Quota,
                Some(12) => CloudErrorKind::Throttled,
                Some(13) => CloudErrorKind::Denied,
                Some(14) => CloudErrorKind::Invalid,
                _ => CloudErrorKind::Unknown,
            };
            let last_line = output.stderr.lines().rfind(|line| !line.trim().is_empty());
            Err(CloudError::new(
                kind,
                format!(
                    "{key} failed ({}): {}",
                    output.status,
                    last_line.unwrap_or("it said nothing")
                ),
            ))
        })
    }
}

/// `None` for one that is deleted. The states are also those that OpenStack, Azure and libvirt use.
fn instance(printed: Printed, owner: &str) -> Option<Instance> {
    let state = match &*printed.state.trim().to_lowercase() {
        "running" | "active" | "vm running" => InstanceState::Running,
        "stopping" | "deleting" => InstanceState::Stopping,
        "stopped" | "shutoff" | "shut off" | "terminated" | "vm stopped" | "vm deallocated" => {
            InstanceState::Stopped
        }
        "deleted" => return None,
        _ => InstanceState::Starting,
    };
    let address = |text: Option<String>| text?.trim().parse::<IpAddr>().ok();
    let id = match printed.id {
        Some(Value::String(id)) => id.into(),
        Some(Value::Number(id)) => id.to_string().into(),
        _ => printed.name.clone(),
    };
    Some(Instance {
        name: printed.name,
        id,
        zone: printed.zone.unwrap_or_default(),
        state,
        is_ours: printed.owner.as_deref() == Some(owner),
        internal_address: address(printed.address),
        external_address: address(printed.external_address),
    })
}
