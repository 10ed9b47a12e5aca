//! Turns GCPM's `gcpm.yml` into polder's config.

mod machines;
mod settings;

use polder_model::Imported;
use toml::{Table, Value};

use self::settings::Settings;

const PROVIDER: &str = "google";

/// Keys that polder has no use for, with what takes their place.
const LEFT_OUT: [(&str, &str); 10] = [
    ("oauth_file", "polder does not read GCPM's OAuth file"),
    ("config_dir", "polder keeps its journal in state_dir"),
    ("wn_list", "polder keeps the workers' addresses in its journal"),
    ("instance_max_num", "polder's names end in ten random digits"),
    ("wait_cmd", "polder never waits for a cloud within a cycle"),
    ("storageClass", "polder makes no bucket"),
    ("location", "polder makes no bucket"),
    ("log_file", "polder logs to standard error"),
    ("log_level", "set POLDER_LOG instead"),
    ("oatuh_file", "GCPM ignores this spelling too"),
];

/// The error names the cause and the next step.
pub fn import_gcpm(bytes: &[u8]) -> Result<Imported, String> {
    let mut settings = Settings::parse(bytes)?;
    let (project, zone) = (settings.required_text("project")?, settings.required_text("zone")?);
    let mut cloud = Table::new();
    let mut google = table([
        ("driver", "gce".into()),
        ("project", project.as_str().into()),
        ("zones", vec![zone].into()),
    ]);
    google.insert("credentials".into(), credentials(&mut settings)?.into());
    cloud.insert("providers".into(), table([(PROVIDER, google.into())]).into());
    cloud.insert("prefix".into(), settings.text("prefix")?.unwrap_or("gcp-wn".into()).into());
    let max_cores = settings.number_or_misspelt("max_cores", "max_core")?;
    let max_cores = max_cores.filter(|it| *it > 0);
    cloud.extend(max_cores.map(|it| ("max_cores".into(), it.into())));
    let mut accounts = settings.texts("primary_accounts")?;
    if max_cores.is_none() && !accounts.is_empty() {
        settings.warn(
            "primary_accounts is left out: with no max_cores, nothing would limit test workers"
                .into(),
        );
        accounts.clear();
    }
    cloud.extend((!accounts.is_empty()).then(|| ("primary_accounts".into(), accounts.into())));
    // GCPM rents for every idle job at once, however soon the farm would start it.
    cloud.insert("max_wait".into(), "0s".into());
    let head = join(&mut settings, &mut cloud)?;
    let templates = machines::templates(&mut settings, &project, &head)?;
    cloud.insert("templates".into(), templates.into());

    let interval = settings.number("interval")?.unwrap_or(10).clamp(1, 3600);
    let config =
        table([("interval", format!("{interval}s").into()), ("cloud", cloud.clone().into())]);
    for (key, instead) in LEFT_OUT {
        if settings.take(key).is_some() {
            settings.warn(format!("{key} is left out: {instead}"));
        }
    }
    let mut warnings = settings.finish();
    warnings.extend([
        "GCPM has no prices, so nothing limits spending yet; add cloud.providers.google.prices and cloud.budget".to_owned(),
        "polder touches only instances with its label; let GCPM's own workers end before you stop it".to_owned(),
    ]);
    let policy = cloud.try_into().map_err(|error: toml::de::Error| {
        format!("polder cannot take this: {}", error.message())
    })?;
    crate::validate(&policy)
        .and_then(|()| crate::validate_join(&policy))
        .map_err(|it| format!("polder cannot take this as cloud.{}: {}", it.place, it.message))?;
    let text = toml::to_string(&config)
        .map_err(|error| format!("it cannot be written as TOML: {error}"))?;
    let heading =
        "# From GCPM's config. Run `polder check` and `polder plan` before `polder run --act`.";
    Ok(Imported { config: format!("{heading}\n{text}"), warnings })
}

fn table<const N: usize>(entries: [(&str, Value); N]) -> Table {
    entries.into_iter().map(|(key, value)| (key.to_owned(), value)).collect()
}

fn credentials(settings: &mut Settings) -> Result<Table, String> {
    let Some(path) = settings.text("service_account_file")? else {
        settings.warn(
            "there is no service_account_file, so the credentials are taken from gcloud's login"
                .into(),
        );
        return Ok(table([
            ("source", "command".into()),
            ("command", vec!["gcloud", "auth", "print-access-token"].into()),
        ]));
    };
    if !path.starts_with('/') || path.contains('$') {
        settings.warn(
            "service_account_file: polder expands neither ~ nor variables; write the whole path"
                .into(),
        );
    }
    Ok(table([("source", "file".into()), ("path", path.into())]))
}

/// Returns the collector's host.
fn join(settings: &mut Settings, cloud: &mut Table) -> Result<String, String> {
    let head = settings.text("head")?.unwrap_or_else(|| {
        settings.warn("there is no head, which GCPM took to be its own host; replace head.invalid in the config".into());
        "head.invalid".into()
    });
    let port = settings.number("port")?.unwrap_or(9618);
    let is_external = match settings.text("head_info")?.as_deref() {
        None | Some("gcp") => false,
        Some("hostname" | "ip") => true,
        Some(other) => return Err(format!("head_info is {other:?}; write gcp, hostname or ip")),
    };
    let list = table([
        ("setting", "WNS".into()),
        ("external", is_external.into()),
        ("static_workers", settings.texts("static_wns")?.into()),
    ]);
    let join = table([("collector", format!("{head}:{port}").into()), ("allow_list", list.into())]);
    cloud.insert("join".into(), join.into());
    Ok(head)
}
