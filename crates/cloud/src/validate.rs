//! Checks the `[cloud]` table for what no single key shows.

use polder_model::{
    CloudPolicy, Credentials, Driver, Endpoint, Market, Megabytes, Mistake, Provider, Seconds,
    Shape, SiteCommand, WorkerTemplate, is_host_name,
};

use crate::gce::{self, is_resource_name};
use crate::{ec2, http, openstack};

type Validation = Result<(), Mistake>;

/// What is left of a name's 63 characters beside two dashes and ten digits.
const MAX_PREFIX_AND_TEMPLATE: usize = 51;
const MAX_HOOK_BYTES: usize = 64 << 10;
const NAME_RULE: &str = "must be small letters, digits and dashes, and begin with a letter";

pub fn validate(cloud: &CloudPolicy) -> Validation {
    let within = |time: Seconds, least: Seconds, most: Seconds, place: &str| {
        Mistake::unless(
            (least..=most).contains(&time),
            place,
            &format!("must be from {least} to {most}"),
        )
    };
    let fortnight = WorkerTemplate::LONGEST_LIFETIME;
    within(cloud.max_wait, Seconds(0), fortnight, "max_wait")?;
    within(cloud.assumed_run_time, Seconds(1), fortnight, "assumed_run_time")?;
    within(cloud.grace, Seconds(1), Seconds::days(1), "grace")?;
    within(cloud.cool_down, Seconds(1), Seconds::days(1), "cool_down")?;
    within(cloud.join.job_lease, Seconds(10), Seconds::days(1), "join.job_lease")?;
    let confidence = cloud.confidence.fraction();
    Mistake::unless(
        (0.9..=0.9991).contains(&confidence),
        "confidence",
        "must be from 90% to 99.9%",
    )?;
    Mistake::unless(cloud.max_failures >= 1, "max_failures", "must be at least 1")?;
    Mistake::unless(is_resource_name(&cloud.prefix), "prefix", NAME_RULE)?;
    let has_empty = cloud.primary_accounts.iter().any(|start| start.is_empty());
    Mistake::unless(
        !has_empty && cloud.primary_accounts.len() <= 20,
        "primary_accounts",
        "must be up to 20 beginnings of owners' names",
    )?;
    let is_bounded =
        cloud.primary_accounts.is_empty() || cloud.max_cores.is_some() || cloud.budget.is_set();
    Mistake::unless(
        is_bounded,
        "primary_accounts",
        "test workers pass every shape's max_machines; set cloud.max_cores or cloud.budget",
    )?;
    let limits: Vec<_> = cloud.budget.limits().collect();
    for pair in limits.windows(2) {
        let [(short, short_limit), (long, long_limit)] = [pair[0], pair[1]];
        let message =
            format!("the {short}'s budget is more than the {long}'s; lower it, or swap the two");
        Mistake::unless(short_limit <= long_limit, &format!("budget.{short}"), &message)?;
    }
    for (name, it) in &cloud.providers {
        provider(it).map_err(under(&format!("providers.{name}")))?;
    }
    for (position, it) in cloud.templates.iter().enumerate() {
        let is_first = cloud.templates[..position].iter().all(|other| other.name != it.name);
        let outcome = Mistake::unless(is_first, "name", "each template needs its own name");
        outcome
            .and_then(|()| template(cloud, it))
            .map_err(under(&format!("templates.{position}")))?;
    }
    Ok(())
}

/// `[cloud.join]`, which only HTCondor's workers need.
pub fn validate_join(cloud: &CloudPolicy) -> Validation {
    join(cloud).map_err(under("join"))
}

fn under(table: &str) -> impl Fn(Mistake) -> Mistake {
    move |mistake| Mistake { place: format!("{table}.{}", mistake.place), ..mistake }
}

/// Letters, digits and `others`.
fn is_word(text: &str, others: &str) -> bool {
    !text.is_empty() && text.chars().all(|c| c.is_ascii_alphanumeric() || others.contains(c))
}

pub fn commands(provider: &Provider) -> impl Iterator<Item = (&'static str, &SiteCommand)> {
    let of_credentials = match &provider.credentials {
        Some(Credentials::Command { command }) => Some(command),
        _ => None,
    };
    let commands = [
        ("create_command", provider.create_command.as_ref()),
        ("list_command", provider.list_command.as_ref()),
        ("delete_command", provider.delete_command.as_ref()),
        ("stop_command", provider.stop_command.as_ref()),
        ("start_command", provider.start_command.as_ref()),
        ("credentials", of_credentials),
    ];
    commands.into_iter().filter_map(|(key, command)| Some((key, command?)))
}

fn provider(provider: &Provider) -> Validation {
    let Some(driver) = provider.driver else {
        return Mistake::unless(
            false,
            "driver",
            "a provider needs a driver: \"gce\", \"ec2\", \"openstack\" or \"command\"",
        );
    };
    let keys = [
        ("project", provider.project.is_some(), &[Driver::Gce][..]),
        ("region", provider.region.is_some() && driver != Driver::Openstack, &[Driver::Ec2]),
        (
            "credentials",
            provider.credentials.is_some(),
            &[Driver::Gce, Driver::Ec2, Driver::Openstack],
        ),
        ("create_command", provider.create_command.is_some(), &[Driver::Command]),
        ("list_command", provider.list_command.is_some(), &[Driver::Command]),
        ("delete_command", provider.delete_command.is_some(), &[Driver::Command]),
    ];
    for (key, is_set, drivers) in keys {
        let hint = if key == "credentials" {
            ", such as { source = \"file\", path = \"...\" }; polder never looks for any"
        } else {
            ""
        };
        Mistake::unless(
            is_set || !drivers.contains(&driver),
            key,
            &format!("this driver needs {key}{hint}"),
        )?;
        Mistake::unless(
            !is_set || drivers.contains(&driver),
            key,
            "this driver has no use for it; remove it",
        )?;
    }
    for (key, command) in commands(provider) {
        let message = "a cloud's command takes no placeholder; it gets POLDER_NAME and the rest in its environment";
        Mistake::unless(command.placeholders().next().is_none(), key, message)?;
    }
    let suits = match (&provider.credentials, driver) {
        (credentials, Driver::Openstack) => {
            matches!(credentials, Some(Credentials::File { profile: None, .. }))
        }
        (Some(Credentials::File { cloud: Some(_), .. }), _) => false,
        (
            Some(Credentials::Environment {} | Credentials::File { profile: Some(_), .. }),
            Driver::Gce,
        ) => false,
        (Some(Credentials::Metadata { host }), _) => {
            driver == Driver::Gce && host.iter().all(|it| it.parse::<Endpoint>().is_ok())
        }
        _ => true,
    };
    let message = "Google takes a file, a command or metadata; AWS a file with a profile, a command or the environment; \
        OpenStack a clouds.yaml, as { source = \"file\", path = \"...\", cloud = \"NAME\" }";
    Mistake::unless(suits, "credentials", message)?;
    Mistake::unless(
        provider.project.iter().all(|it| is_word(it, "-_.:")),
        "project",
        "must be a project's id, such as \"physics-2027\"",
    )?;
    Mistake::unless(
        driver == Driver::Openstack || provider.region.iter().all(|it| is_resource_name(it)),
        "region",
        "must be a region such as \"eu-west-1\"",
    )?;
    let is_zone = |zone: &str| {
        if driver == Driver::Gce {
            is_resource_name(zone) && zone.matches('-').count() >= 2
        } else {
            is_word(zone, "-_.:")
        }
    };
    let has_zones = !provider.zones.is_empty() || driver != Driver::Gce;
    let message = "must list zones, each in its own quotes, such as [\"asia-northeast1-b\", \"asia-northeast1-c\"]";
    Mistake::unless(
        has_zones && provider.zones.iter().all(|zone| is_zone(zone)),
        "zones",
        message,
    )?;
    Mistake::unless(
        provider.endpoint.is_none() || driver != Driver::Openstack,
        "endpoint",
        "OpenStack's addresses come from clouds.yaml; remove it",
    )?;
    let message = "must be an https:// address, or an http:// one on this host";
    Mistake::unless(
        provider.endpoint.iter().all(|it| http::is_safe_endpoint(it)),
        "endpoint",
        message,
    )?;
    Mistake::unless(
        (0.1..=1000.0).contains(&provider.calls_per_second()),
        "max_calls_per_second",
        "must be from 0.1 to 1000",
    )?;
    Mistake::unless(
        (Seconds(1)..=Seconds::minutes(10)).contains(&provider.timeout),
        "timeout",
        "must be from 1s to 10m",
    )
}

fn template(cloud: &CloudPolicy, template: &WorkerTemplate) -> Validation {
    Mistake::unless(
        is_resource_name(&template.name),
        "name",
        &format!("a template's name {NAME_RULE}"),
    )?;
    let is_short =
        template.required || cloud.prefix.len() + template.name.len() <= MAX_PREFIX_AND_TEMPLATE;
    Mistake::unless(
        is_short,
        "name",
        &format!("with cloud.prefix, it may have {MAX_PREFIX_AND_TEMPLATE} characters"),
    )?;
    let Some(provider) = cloud.providers.get(&template.provider) else {
        let message = format!(
            "there is no provider {:?}; name one of [cloud.providers.NAME]",
            template.provider
        );
        return Mistake::unless(false, "provider", &message);
    };
    let driver = provider.driver.unwrap_or(Driver::Command);
    let is_image = match driver {
        Driver::Gce => is_resource_name(template.image.rsplit('/').next().unwrap_or_default()),
        Driver::Ec2 => template.image.starts_with("ami-") && is_resource_name(&template.image),
        Driver::Openstack => !template.image.is_empty(),
        Driver::Command => !template.image.contains('\0'),
    };
    Mistake::unless(
        is_image,
        "image",
        "must name an image, such as \"worker-el9\" at Google or OpenStack, or \"ami-0abc1234\" at AWS",
    )?;
    let forbidden = match driver {
        Driver::Gce => gce::forbidden_extra(&template.extra),
        Driver::Ec2 => ec2::forbidden_extra(&template.extra),
        Driver::Openstack => openstack::Extra::of(template).err(),
        Driver::Command => None,
    };
    forbidden.map_or(Ok(()), |message| Mistake::unless(false, "extra", &message))?;
    Mistake::unless(
        template.series.is_none() || driver == Driver::Gce,
        "series",
        "only Google has custom types",
    )?;
    for (key, text) in [
        ("startup_hook", &template.startup_hook),
        ("shutdown_hook", &template.shutdown_hook),
        ("worker_config", &template.worker_config),
    ] {
        Mistake::unless(
            text.len() <= MAX_HOOK_BYTES && !text.contains('\0'),
            key,
            "must be text of at most 64 KiB; move more into the image",
        )?;
    }
    Mistake::unless(
        template.start.iter().all(|it| !it.contains("$(")),
        "start",
        "is matched as it stands, so it cannot hold a $(MACRO)",
    )?;
    Mistake::unless(
        !template.shapes.is_empty(),
        "shapes",
        "a template needs shapes, such as [{ cores = 8, memory = \"20GiB\" }]",
    )?;
    for (position, it) in template.shapes.iter().enumerate() {
        let is_first = template.shapes[..position].iter().all(|other| other.name() != it.name());
        let outcome = Mistake::unless(
            is_first,
            "cores",
            "another shape of this template is of the same type",
        );
        outcome
            .and_then(|()| shape(cloud, template, it, driver))
            .map_err(under(&format!("shapes.{position}")))?;
    }
    if template.required {
        let is_plain = template.shapes.len() == 1
            && template.shapes[0].spares == 0
            && template.market() == Market::OnDemand;
        return Mistake::unless(
            is_plain,
            "required",
            "a required machine has one shape, no spares, and is on demand",
        );
    }
    let can_stop = match driver {
        Driver::Gce => true,
        Driver::Ec2 | Driver::Openstack => false,
        Driver::Command => provider.stop_command.is_some() && provider.start_command.is_some(),
    };
    let message = "workers can be stopped and started again only at Google, or with stop_command and start_command";
    Mistake::unless(template.keep_stopped.is_none() || can_stop, "keep_stopped", message)?;
    life(template)
}

fn life(template: &WorkerTemplate) -> Validation {
    let longest = WorkerTemplate::LONGEST_LIFETIME;
    Mistake::unless((0.01..=100.0).contains(&template.speed), "speed", "must be from 0.01 to 100")?;
    Mistake::unless(
        template.lifetime <= longest,
        "lifetime",
        &format!("must be at most {longest}"),
    )?;
    Mistake::unless(
        template.boot_timeout < template.lifetime,
        "lifetime",
        "must be longer than boot_timeout (by default 15m)",
    )?;
    let has_time =
        template.boot_time < template.boot_timeout && template.boot_timeout >= Seconds(10);
    Mistake::unless(
        has_time,
        "boot_timeout",
        "must be at least 10s, and longer than boot_time (by default 3m)",
    )?;
    let times = [
        ("idle_time", template.idle_time),
        ("off_timer", template.off_timer),
        ("keep_stopped", template.keep_stopped),
    ];
    for (key, time) in times {
        Mistake::unless(
            time.is_none_or(|it| (Seconds(1)..=longest).contains(&it)),
            key,
            &format!("must be from 1s to {longest}"),
        )?;
    }
    Ok(())
}

fn shape(
    cloud: &CloudPolicy,
    template: &WorkerTemplate,
    shape: &Shape,
    driver: Driver,
) -> Validation {
    Mistake::unless((1..=4096).contains(&shape.cores), "cores", "must be from 1 to 4096")?;
    Mistake::unless(
        (Megabytes(128)..=Megabytes(1 << 25)).contains(&shape.memory),
        "memory",
        "must be from 128MiB to 32TiB",
    )?;
    let least_disk = if driver == Driver::Gce { 10 } else { 1 };
    let has_room = (least_disk..=65_536).contains(&shape.disk_gib())
        && shape.swap.is_none_or(|swap| swap < shape.disk);
    Mistake::unless(
        has_room,
        "disk",
        &format!("must be from {least_disk}GiB to 64TiB, and larger than swap"),
    )?;
    let fault = match (driver, &shape.machine_type) {
        (Driver::Gce, _) => gce::check_machine_type(template, shape).err(),
        (Driver::Ec2, Some(name))
            if is_word(name, "-_.")
                && name.matches('.').count() == 1
                && !name.contains(char::is_uppercase) =>
        {
            None
        }
        (Driver::Ec2, _) => Some("EC2 needs a machine_type such as \"c6a.2xlarge\"".into()),
        (Driver::Openstack, Some(name)) if !name.is_empty() && !name.contains(char::is_control) => {
            None
        }
        (Driver::Openstack, _) => Some(
            "OpenStack needs a flavour's name or id as machine_type, such as \"m1.large\"".into(),
        ),
        (Driver::Command, name) => (!name.iter().all(|it| is_word(it, "-_.")))
            .then(|| "must be letters, digits, . _ and -".into()),
    };
    fault.map_or(Ok(()), |message| Mistake::unless(false, "machine_type", &message))?;
    let is_bounded = template.required
        || shape.max_machines.is_some()
        || cloud.max_cores.is_some()
        || cloud.budget.is_set();
    Mistake::unless(
        is_bounded,
        "max_machines",
        "nothing limits this shape; set its max_machines, cloud.max_cores or cloud.budget",
    )?;
    Mistake::unless(
        shape.spares <= shape.max_machines.unwrap_or(10_000),
        "spares",
        "must be at most the shape's max_machines, and 10,000",
    )?;
    let room = (template.lifetime.0 - template.boot_timeout.0) as f64 * template.speed;
    let message = "a spare would take no job of an unknown kind: lengthen lifetime, or shorten cloud.assumed_run_time";
    Mistake::unless(shape.spares == 0 || cloud.assumed_run_time.0 as f64 <= room, "spares", message)
}

fn join(cloud: &CloudPolicy) -> Validation {
    let (join, mut workers) =
        (&cloud.join, cloud.templates.iter().filter(|template| !template.required));
    let message =
        "workers need [cloud.join] with collector = \"HOST\"; `polder setup cloud` says more";
    Mistake::unless(
        join.collector.is_some() || workers.clone().next().is_none(),
        "collector",
        message,
    )?;
    if workers.any(|it| it.gcpm_image.as_ref().is_none_or(|image| image.password_bucket.is_none()))
    {
        Mistake::unless(
            join.signing_key_file.is_some(),
            "signing_key_file",
            "workers need signing_key_file; `polder setup cloud` says how to make one",
        )?;
        let message =
            "workers need trust_domain, as `condor_config_val -collector TRUST_DOMAIN` prints it";
        Mistake::unless(join.trust_domain.is_some(), "trust_domain", message)?;
    }
    Mistake::unless(
        join.trust_domain.iter().all(|it| is_word(it, "-_.:")),
        "trust_domain",
        "must be a name such as \"cm.example.org\"",
    )?;
    let is_own_key = |path: &std::path::Path| {
        path.file_name()
            .and_then(|it| it.to_str())
            .is_some_and(|it| is_word(it, "-_.:") && it != "POOL")
    };
    let message =
        "must be a key for rented workers alone, in a plainly named file; not the pool's own";
    Mistake::unless(
        join.signing_key_file.iter().all(|it| is_own_key(it)),
        "signing_key_file",
        message,
    )?;
    let Some(list) = &join.allow_list else { return Ok(()) };
    let is_setting = is_word(&list.setting, "_");
    Mistake::unless(is_setting, "allow_list.setting", "must be a name such as \"WNS\"")?;
    let are_hosts = list.static_workers.iter().all(|name| is_host_name(name));
    Mistake::unless(
        are_hosts,
        "allow_list.static_workers",
        "must be names of instances or hosts, or addresses",
    )
}
