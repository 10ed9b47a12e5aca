//! Compares templates with what the project has. It only reads.

use polder_model::{CloudError, Megabytes, Problem, Shape, WorkerTemplate};
use serde_json::Value;

use super::api::Api;
use super::body::{Extra, MAX_SCRIPT_BYTES};
use super::lookup::Resource;
use super::session::{Service, account};

pub fn check(api: &Api, templates: &[&WorkerTemplate]) -> Vec<Problem> {
    let mut check = Check { api, subject: String::new(), problems: Vec::new() };
    if account(&api.provider).is_ok_and(|account| !account.verifies) {
        let what =
            "clouds.yaml turns off the check of certificates, so the credentials can be stolen";
        check.add(false, what.into(), "name the cloud's authority as cacert instead");
    }
    check.zones();
    let limits = check.found(api.get(Service::Nova, "limits")).flatten().unwrap_or_default();
    for template in templates {
        check.subject = format!("template {}: ", template.name);
        check.template(template, &limits["limits"]["absolute"]);
    }
    check.problems
}

struct Check<'a> {
    api: &'a Api,
    subject: String,
    problems: Vec<Problem>,
}

impl Check<'_> {
    fn zones(&mut self) {
        let zones = &self.api.provider.zones;
        if zones.is_empty() {
            return;
        }
        let Some(listed) = self.names("os-availability-zone", "availabilityZoneInfo", "/zoneName")
        else {
            return;
        };
        for zone in zones.iter().filter(|zone| !listed.iter().any(|it| *it == ***zone)) {
            let mend = format!("set zones to some of: {}", listed.join(", "));
            self.add(true, format!("there is no availability zone {zone:?}"), &mend);
        }
    }

    fn template(&mut self, template: &WorkerTemplate, limits: &Value) {
        let extra = Extra::of(template).unwrap_or_default();
        let image = self.found(self.api.image(&template.image));
        self.found(self.api.networks(&extra.networks));
        for group in &extra.security_groups {
            self.found(self.api.security_group(group));
        }
        if let Some(key) = &extra.key_name
            && let Some(keys) = self.names("os-keypairs", "keypairs", "/keypair/name")
            && !keys.contains(key)
        {
            let mend = "a key pair belongs to one user, so import it as the user of clouds.yaml";
            self.add(true, format!("there is no key pair {key:?}"), mend);
        }
        let texts = [&template.startup_hook, &template.shutdown_hook, &template.worker_config];
        if texts.iter().map(|text| text.len()).sum::<usize>() > MAX_SCRIPT_BYTES {
            let what = format!(
                "its hooks and config are over the {MAX_SCRIPT_BYTES} bytes that Nova takes"
            );
            self.add(true, what, "move them into the image");
        }
        for shape in &template.shapes {
            let Some(flavour) = self.found(self.api.flavour(&shape.name())) else { continue };
            let is_on_volume = extra.boots_from_volume(&flavour);
            let disk_gib = if is_on_volume { shape.disk_gib() } else { flavour.number("disk") };
            self.sizes(shape, &flavour, disk_gib);
            self.quota(shape, &flavour, limits);
            if let Some(image) = &image {
                self.image_fits(image, shape, disk_gib, flavour.number("ram"));
            }
        }
    }

    /// Jobs are matched against the shape, so one that promises more rents machines in vain.
    fn sizes(&mut self, shape: &Shape, flavour: &Resource, disk_gib: u64) {
        let name = shape.name();
        let (cores, memory) = (flavour.number("vcpus"), flavour.number("ram"));
        if cores != u64::from(shape.cores) {
            let what = format!("the flavour {name} has {cores} cores, not {}", shape.cores);
            self.add(true, what, &format!("set its shape's cores = {cores}"));
        }
        if memory != shape.memory.0 {
            let what =
                format!("the flavour {name} has {memory} MiB of memory, not {}", shape.memory.0);
            let mend = format!("set its shape's memory = \"{memory}MiB\"");
            self.add(Megabytes(memory) < shape.memory, what, &mend);
        }
        if disk_gib < shape.disk_gib() {
            let what =
                format!("the flavour {name} has {disk_gib} GiB of disk, not {}", shape.disk_gib());
            let mend = format!(
                "set its shape's disk = \"{disk_gib}GiB\", or extra.boot_from_volume = true"
            );
            self.add(false, what, &mend);
        }
    }

    fn quota(&mut self, shape: &Shape, flavour: &Resource, limits: &Value) {
        let needs = [
            ("maxTotalInstances", "instances", 1),
            ("maxTotalCores", "cores", flavour.number("vcpus")),
            ("maxTotalRAMSize", "MiB of memory", flavour.number("ram")),
        ];
        // No limit is given as -1.
        let room = needs.into_iter().filter_map(|(key, unit, each)| {
            let quota = limits[key].as_u64()?;
            Some((quota.checked_div(each)?, quota, unit))
        });
        let wanted = shape.max_machines.unwrap_or(1);
        if let Some((machines, quota, unit)) = room.min().filter(|it| it.0 < wanted.into()) {
            let name = shape.name();
            let what = format!(
                "the project's quota of {quota} {unit} has room for {machines} of {name}, not {wanted}"
            );
            self.add(machines == 0, what, "ask for a larger quota, or rent less");
        }
    }

    fn image_fits(&mut self, image: &Resource, shape: &Shape, disk_gib: u64, memory_mib: u64) {
        let unpacked = image.number("virtual_size").max(image.number("size")).div_ceil(1 << 30);
        let needs = [
            (image.number("min_disk").max(unpacked), disk_gib, "GiB of disk"),
            (image.number("min_ram"), memory_mib, "MiB of memory"),
        ];
        for (least, given, unit) in needs.into_iter().filter(|(least, given, _)| least > given) {
            let what = format!("its image needs {least} {unit}, and {} has {given}", shape.name());
            self.add(true, what, "choose a larger shape");
        }
    }

    fn names(&mut self, path: &str, list: &str, name: &str) -> Option<Vec<String>> {
        let answer = self.found(self.api.get(Service::Nova, path))??;
        let names = answer[list].as_array()?.iter().filter_map(|it| it.pointer(name)?.as_str());
        Some(names.map(str::to_owned).collect())
    }

    fn found<T>(&mut self, outcome: Result<T, CloudError>) -> Option<T> {
        outcome.map_err(|error| self.add(true, error.message, "")).ok()
    }

    fn add(&mut self, is_fault: bool, what: String, mend: &str) {
        let what = format!("{}{what}", self.subject);
        self.problems.push(Problem { is_fault, what, mend: mend.into() });
    }
}
