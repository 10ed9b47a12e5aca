//! Submit files. Of a user's own text, only attributes enter one: the rest travels in the wrapper's settings.

use std::fmt::Write;

use polder_model::Seconds;

use super::attrs;
use super::setup::{account, concurrency_limits};
use crate::Result;
use crate::backend::{EVENTS, Launch, MAX_STARTS, OUTPUTS, RETURNED, STREAM, WRAPPER};

/// The wrapper keeps the time limits, and needs this long after one to pack and send the output.
pub(super) const GRACE: Seconds = Seconds::minutes(30);
/// Enough to fill a farm in a few negotiation cycles, while the rest cost the schedd nothing.
const MAX_IDLE: usize = 500;
/// Sections that wait for one site must not keep those of another from being made.
const MAX_IDLE_WITH_SITES: usize = 10_000;

/// With `site_accounts`, the site's own config says whom a job is charged to.
pub(super) fn sections(launch: &Launch, site_accounts: bool) -> Result<String> {
    let Launch { tag, name, class, request, max_output_mib, .. } = launch;
    let own_files = launch.own_files.iter().map(|folder| format!("{folder}/$(Section)"));
    let inputs: Vec<_> = launch.files.iter().cloned().chain(own_files).collect();
    let remaps = OUTPUTS.map(|(file, ending)| format!("{file}={RETURNED}/$(Section).{ending}"));
    let has_sites = launch.sections.iter().any(|section| !section.sites.is_empty());
    let limits = concurrency_limits(&launch.caps, &request.cores.to_string());
    // Hold codes 12 and 13 are failed transfers; 1 is `condor_hold`, which its user will undo.
    let is_retried = format!("member(HoldReasonCode, {{12, 13}}) && NumHolds < {MAX_STARTS}");
    let mut text = format!(
        "universe = vanilla
executable = {WRAPPER}
arguments = $(Section)
batch_name = {name}
log = {EVENTS}
notification = never
should_transfer_files = yes
when_to_transfer_output = on_exit
transfer_input_files = {inputs}
transfer_output_files = {outputs}
transfer_output_remaps = \"{remaps}\"
max_transfer_output_mb = {most_output}
request_cpus = {cores}
request_memory = {memory}
request_disk = {disk}
allowed_execute_duration = {wall}
on_exit_remove = (ExitBySignal =?= false && ExitCode =?= 0) || NumJobStarts >= {MAX_STARTS}
periodic_release = {is_retried}
periodic_remove = JobStatus == 5 && HoldReasonCode =!= 1 && ({is_retried}) =!= true
max_idle = {max_idle}
My.PolderLaunch = \"{tag}\"
My.PolderClass = \"{class}\"
My.PolderSection = $(Section)
",
        inputs = inputs.join(", "),
        outputs = OUTPUTS.map(|(file, _)| file).join(", "),
        remaps = remaps.join(";"),
        most_output = max_output_mib + 1,
        cores = request.cores,
        memory = request.memory_mib,
        disk = u64::from(request.disk_mib) * 1024,
        wall = launch.wall.0.saturating_add(GRACE.0),
        max_idle = if has_sites { MAX_IDLE_WITH_SITES } else { MAX_IDLE },
    );
    let at_its_site =
        r#"(PolderSites == "*" || stringListIMember(TARGET.PolderSite, PolderSites, "+"))"#;
    let theirs = attrs::requirements(&launch.site)?;
    let requirements = [
        launch.needs_slot_user.then_some("TARGET.PolderSlotUsers =?= true"),
        has_sites.then_some(at_its_site),
        theirs.as_deref(),
    ];
    let requirements = requirements.into_iter().flatten().collect::<Vec<_>>().join(" && ");
    let group = launch.group.clone().or(launch.site.account.clone()).filter(|_| !site_accounts);
    // Naming the user sets AccountingGroup too, and a site's transform may fill in only an empty one.
    let names_user = group.is_some() || (launch.is_by_proxy && !site_accounts);
    let optional = [
        ("accounting_group", group),
        ("accounting_group_user", names_user.then(|| account(&launch.user))),
        ("request_gpus", (request.gpus > 0).then(|| request.gpus.to_string())),
        ("max_materialize", launch.max_running.map(|most| most.to_string())),
        ("output", launch.streams.then(|| format!("{RETURNED}/$(Section).{STREAM}"))),
        ("stream_output", launch.streams.then(|| "true".into())),
        ("concurrency_limits", (!limits.is_empty()).then_some(limits)),
        ("requirements", (!requirements.is_empty()).then_some(requirements)),
        ("run_as_owner", launch.needs_slot_user.then(|| "false".into())),
        ("My.PolderSites", has_sites.then(|| "\"$(Sites)\"".into())),
        ("My.PolderRunTime", launch.is_wall_chosen.then(|| launch.wall.0.to_string())),
        ("My.PolderAvoidRented", launch.avoid_rented.then(|| "true".into())),
        ("My.PolderAvoidSpot", launch.avoid_spot.then(|| "true".into())),
    ];
    text.extend(
        optional.iter().filter_map(|(key, it)| Some(format!("{key} = {}\n", it.as_ref()?))),
    );
    text.extend(attrs::lines(&launch.site)?.into_iter().map(|line| line + "\n"));
    text += "queue Section, Sites from (\n";
    for section in &launch.sections {
        let sites = if section.sites.is_empty() { "*".into() } else { section.sites.join("+") };
        let _ = writeln!(text, "{} {sites}", section.number);
    }
    Ok(text + ")\n")
}

/// A script that the schedd runs itself, again if it is killed.
pub(super) fn keeper(script: &str) -> String {
    format!(
        "universe = scheduler
executable = {script}
batch_name = polder-tend
notification = never
request_memory = 64
on_exit_remove = ExitBySignal =?= false
periodic_remove = JobStatus == 5 && HoldReasonCode =!= 1
queue
"
    )
}
