//! Finds the schedd that has a job, also from a host whose tools would go to another.

use polder_classad::quote;
use polder_process::{CallError, failed};
use polder_tools::htcondor::{Call, Fields, Tools};

use crate::backend::{Origin, Variables};

/// The knobs by which a tool finds a schedd when it is given none.
const LOOKUP: [&str; 5] =
    ["COLLECTOR_HOST", "FULL_HOSTNAME", "SCHEDD_ADDRESS_FILE", "SCHEDD_HOST", "SCHEDD_NAME"];
const OVERRIDE: &str = "_CONDOR_";
/// What HTCondor tells a job about itself has the same prefix as a user's overrides.
const OF_A_JOB: [&str; 8] =
    ["ANCESTOR_", "BIN", "CHIRP_", "CREDS", "JOB_AD", "JOB_IWD", "JOB_PIDS", "SCRATCH_DIR"];

pub(super) struct Schedd<'a> {
    tools: &'a Tools,
    origin: Option<&'a Origin>,
    /// The arguments that name it. There are none for the one that the tools find by themselves.
    target: Vec<String>,
}

impl<'a> Schedd<'a> {
    pub fn of(tools: &'a Tools, origin: Option<&'a Origin>) -> Result<Self, CallError> {
        let elsewhere = origin.filter(|origin| !is_home(tools, origin));
        let target = elsewhere.map(|origin| locate(tools, origin)).transpose()?;
        Ok(Self { tools, origin, target: target.unwrap_or_default() })
    }

    pub fn call(&self, tool: &'static str) -> Call<'a> {
        let call = with_overrides(self.tools.local(tool), self.origin);
        let spelled = |word: &'_ String| match (tool, &**word) {
            ("condor_ssh_to_job", "-addr") => "-name".to_owned(),
            _ => word.clone(),
        };
        let target: Vec<_> = self.target.iter().map(spelled).collect();
        call.args(target.iter().map(String::as_str))
    }

    pub fn jobs(&self, constraint: &str) -> Call<'a> {
        self.call("condor_q").args(["-allusers", "-constraint", constraint])
    }
}

pub(super) fn origin(tools: &Tools) -> Origin {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        Some((name.into_string().ok()?.to_uppercase(), value.into_string().ok()?))
    };
    let is_override = |(name, _): &(String, String)| {
        let knob = name.strip_prefix(OVERRIDE);
        knob.is_some_and(|knob| !OF_A_JOB.iter().any(|start| knob.starts_with(start)))
    };
    let options = std::env::vars_os().filter_map(text).filter(is_override).collect();
    let lookup = lookup(tools, None);
    Origin { queue: name_in(&lookup), lookup, options, ..Origin::of_this_host() }
}

pub(super) fn is_home(tools: &Tools, origin: &Origin) -> bool {
    origin.is_this_host()
        && (origin.lookup.is_empty() || lookup(tools, Some(origin)) == origin.lookup)
}

pub(super) fn with_overrides<'a>(call: Call<'a>, origin: Option<&Origin>) -> Call<'a> {
    let options = origin.into_iter().flat_map(|origin| &origin.options);
    call.settings(options.filter_map(|(name, it)| Some((name.strip_prefix(OVERRIDE)?, &**it))))
}

/// Empty without `condor_config_val`. A job then runs, but only its own host can reach it.
fn lookup(tools: &Tools, origin: Option<&Origin>) -> Variables {
    let ask = with_overrides(tools.local("condor_config_val"), origin);
    let dump = ask.args(["-dump", "-expand", &LOOKUP.join("|")]).text().unwrap_or_default();
    let pairs = dump.lines().filter_map(|line| line.split_once('='));
    let pairs = pairs.map(|(knob, value)| (knob.trim().to_uppercase(), value.trim().to_owned()));
    pairs.filter(|(knob, value)| LOOKUP.contains(&&**knob) && !value.is_empty()).collect()
}

/// As HTCondor makes a daemon's name.
fn name_in(lookup: &Variables) -> String {
    let host = lookup.get("FULL_HOSTNAME").cloned().unwrap_or_default();
    match (lookup.get("SCHEDD_HOST"), lookup.get("SCHEDD_NAME")) {
        (Some(remote), _) => remote.clone(),
        (None, Some(name)) if name.contains('@') => name.clone(),
        (None, Some(name)) if *name != host => format!("{name}@{host}"),
        _ => host,
    }
}

/// The address is preferred to the name, which the tools would look up in DNS.
fn locate(tools: &Tools, origin: &Origin) -> Result<Vec<String>, CallError> {
    let pools = origin.lookup.get("COLLECTOR_HOST").map_or("", String::as_str);
    let mut outcome = Err(failed("its pool is not on record"));
    for pool in pools.split([',', ' ']).filter(|pool| !pool.is_empty()) {
        let is_named = format!("Name == {}", quote(&origin.queue));
        let query = tools.local("condor_status").args(["-pool", pool, "-schedd"]);
        outcome =
            query.args(["-constraint", &is_named]).only(["MyAddress"]).ads().map(
                |found| match found.ads.first().and_then(|schedd| schedd.text("MyAddress")) {
                    Some(address) => vec!["-addr".into(), address.to_string()],
                    None => ["-pool", pool, "-name", &origin.queue].map(str::to_owned).into(),
                },
            );
        if outcome.is_ok() {
            break;
        }
    }
    outcome
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_schedd_is_named_as_it_names_itself() {
        for (knob, value, name) in [
            ("COLLECTOR_HOST", "cm.test", "login.test"),
            ("SCHEDD_NAME", "login.test", "login.test"),
            ("SCHEDD_NAME", "second", "second@login.test"),
            ("SCHEDD_NAME", "spare@", "spare@"),
            ("SCHEDD_HOST", "far.test", "far.test"),
        ] {
            let lookup = [("FULL_HOSTNAME", "login.test"), (knob, value)];
            assert_eq!(name_in(&lookup.map(|(knob, it)| (knob.into(), it.into())).into()), name);
        }
    }
}
