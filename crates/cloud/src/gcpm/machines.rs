//! GCPM's machine types and required machines, as templates.

use serde_json::{Map, Value as Json, json};
use toml::{Table, Value};

use super::settings::Settings;
use super::{PROVIDER, table};

/// GCPM gives every machine the default service account with these scopes. Workers need the first
/// to fetch the pool's password.
const SCOPES: [&str; 4] =
    ["devstorage.read_only", "logging.write", "monitoring.write", "trace.append"];

pub fn templates(settings: &mut Settings, project: &str, head: &str) -> Result<Vec<Table>, String> {
    let (common, tags) = (common(settings, project, head)?, settings.texts("network_tag")?);
    let mut templates: Vec<Table> = Vec::new();
    for (key, is_required) in [("required_machines", true), ("machines", false)] {
        for (number, machine) in (1..).zip(settings.list(key)) {
            let mut machine = Settings::of(machine, format!("entry {number} of {key}: "))?;
            let mut template =
                template(&mut machine, is_required, if is_required { &[] } else { &tags })?;
            if !is_required {
                template.extend(common.clone());
            }
            if templates.iter().any(|other| other["name"] == template["name"]) && !is_required {
                machine.warn("another type has the same core count, which GCPM cannot tell apart; polder keeps both".into());
                let name = format!("{}-{number}", template["name"].as_str().unwrap_or_default());
                template.insert("name".into(), name.into());
            }
            settings.warnings.append(&mut machine.warnings);
            templates.push(template);
        }
    }
    if templates.iter().all(|template| template.contains_key("required")) {
        return Err("it lists no machines, so there is nothing to rent".into());
    }
    Ok(templates)
}

/// What GCPM sets once for all workers.
fn common(settings: &mut Settings, project: &str, head: &str) -> Result<Table, String> {
    let is_spot = settings.number("preemptible")?.unwrap_or(0) != 0;
    let mut common = table([
        ("market", if is_spot { "spot" } else { "on_demand" }.into()),
        ("slot", "whole".into()),
    ]);
    let seconds = |key: &str, seconds: u32| (key.to_owned(), Value::from(format!("{seconds}s")));
    common.extend(
        settings.number("off_timer")?.filter(|it| *it > 0).map(|it| seconds("off_timer", it)),
    );
    let clean_time = settings.number("clean_time")?.unwrap_or(600).max(10);
    common.extend([
        seconds("boot_timeout", clean_time),
        seconds("boot_time", (clean_time / 2).min(180)),
    ]);
    if settings.number("reuse")?.unwrap_or(0) != 0 {
        settings.warn(
            "reuse: polder deletes a machine that has been stopped for keep_stopped, here a week"
                .into(),
        );
        common.insert("keep_stopped".into(), "7d".into());
    }
    settings.warn("workers now end after 24 hours, or 5 idle minutes; for longer jobs, set each template's lifetime".into());

    let (code_spelling, readme_spelling) =
        (settings.text("starup_cmd")?, settings.text("startup_cmd")?);
    if code_spelling.is_some() || readme_spelling.is_some() {
        let taken = if code_spelling.is_some() { "starup_cmd" } else { "startup_cmd" };
        settings.warn(format!(
            "GCPM 0.3.1 reads starup_cmd, and its README says startup_cmd; polder runs your {taken}"
        ));
    }
    // To polder a hook that fails is a failed boot, whereas GCPM carries on.
    let startup =
        code_spelling.or(readme_spelling).map(|hook| format!("{}\ntrue\n", hook.trim_end()));
    common.extend(startup.map(|hook| ("startup_hook".into(), hook.into())));
    common.extend(settings.text("shutdown_cmd")?.map(|hook| ("shutdown_hook".into(), hook.into())));

    let bucket = settings.text("bucket")?.unwrap_or(format!("{project}_gcpm_bucket"));
    settings.warn("workers still fetch the pool's password from the bucket, which polder does not fill; tokens are safer".into());
    let domain = settings.text("domain")?.unwrap_or_else(|| {
        let domain = head.split_once('.').map_or("", |(_, domain)| domain);
        settings.warn(format!("there is no domain, which GCPM took from its own host's name; check that {domain:?} is right"));
        domain.to_owned()
    });
    let image = table([
        ("admin", settings.text("admin")?.unwrap_or_default().into()),
        ("owner", settings.text("owner")?.unwrap_or_default().into()),
        ("domain", domain.into()),
        ("password_bucket", bucket.trim_start_matches("gs://").into()),
    ]);
    common.insert("gcpm_image".into(), image.into());
    Ok(common)
}

fn template(machine: &mut Settings, is_required: bool, tags: &[String]) -> Result<Table, String> {
    let cores = machine.required_number("core")?;
    let memory = u64::from(machine.required_number("mem")?).next_multiple_of(256);
    let swap = machine.number("swap")?.map_or(memory, u64::from);
    let mut shape = table([
        ("cores", cores.into()),
        ("memory", format!("{memory}MiB").into()),
        ("swap", format!("{swap}MiB").into()),
        ("disk", format!("{}GiB", machine.required_number("disk")?).into()),
    ]);
    let mut template =
        table([("provider", PROVIDER.into()), ("image", machine.required_text("image")?.into())]);
    if is_required {
        template.extend(table([
            ("name", machine.required_text("name")?.into()),
            ("required", true.into()),
        ]));
    } else {
        shape.insert("max_machines".into(), machine.required_number("max")?.into());
        shape.insert("spares".into(), machine.number("idle")?.unwrap_or(0).into());
        let start = format!("TARGET.RequestCpus == {cores}");
        template.extend(table([("name", format!("c{cores}").into()), ("start", start.into())]));
    }
    if let Some(name) = machine.text("machineType")? {
        shape.insert("machine_type".into(), name.rsplit('/').next().unwrap_or(&name).into());
    }
    let extra = extra(machine, tags)?;
    let cards = extra.get("guestAccelerators").and_then(Json::as_array).into_iter().flatten();
    let gpus: u32 = cards
        .filter_map(|card| u32::try_from(card["acceleratorCount"].as_u64()?).ok())
        .fold(0, u32::saturating_add);
    shape.extend((gpus > 0).then(|| ("gpus".into(), gpus.into())));
    let extra = Value::try_from(extra)
        .map_err(|_| "a machine's extra field has an empty value; remove it")?;
    template.extend(table([("shapes", vec![shape].into()), ("extra", extra)]));
    Ok(template)
}

fn extra(machine: &mut Settings, tags: &[String]) -> Result<Map<String, Json>, String> {
    let scopes = SCOPES.map(|scope| format!("https://www.googleapis.com/auth/{scope}"));
    let mut extra = Map::from_iter([(
        "serviceAccounts".into(),
        json!([{ "email": "default", "scopes": scopes }]),
    )]);
    if !tags.is_empty() {
        extra.insert("tags".into(), json!({ "items": tags }));
    }
    let scratch = |interface: String| {
        let kind = json!({ "diskType": "zones/{zone}/diskTypes/local-ssd" });
        json!({ "type": "SCRATCH", "interface": interface.to_uppercase(), "initializeParams": kind })
    };
    let disks: Vec<_> = machine.texts("ssd")?.into_iter().map(scratch).collect();
    extra.extend((!disks.is_empty()).then(|| ("disks".into(), disks.into())));
    for (key, value) in machine.take_rest() {
        let field = Map::from_iter([(key.clone(), value)]);
        match crate::gce::forbidden_extra(&field) {
            _ if key == "gpu" => machine
                .warn("gpu is left out: it is no field of Google's; use guestAccelerators".into()),
            Some(cause) => machine.warn(format!("{key} is left out: {cause}")),
            None => extra.extend(field),
        }
    }
    Ok(extra)
}
