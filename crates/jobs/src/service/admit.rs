//! Refuses what could not run, before anything is queued.

use std::collections::BTreeSet;

use polder_model::{Resources, Seconds, count};

use crate::backend::{Class, Origin, Room};

use super::inputs::Inputs;
use super::{JobService, Role};
use crate::files::check_writable;
use crate::record::Limits;
use crate::split::{Part, in_chunks, share};
use crate::{BackendKind, Destination, JobSpec, Result, check_user, mail, refuse};

/// What a section is taken to write, if its user does not say.
const USUAL_DISK_MIB: u32 = 256;
/// Linux usually allows 2 MiB, with the environment.
const MAX_ARGUMENT_BYTES: usize = 1 << 20;
const MAX_CORES: u32 = 4096;

/// A request that has passed every test.
pub(super) struct Admitted<'a> {
    pub limits: Limits,
    pub origin: Option<Origin>,
    pub destination: Destination,
    pub mail: Option<String>,
    /// One for each section, if there is a dataset.
    pub parts: Vec<Part<'a>>,
    pub inputs: Inputs,
    pub warnings: Vec<String>,
}

/// What a user may choose of [`Limits`].
pub(super) struct Requested<'a> {
    pub class: Option<&'a str>,
    pub wall: Option<Seconds>,
    pub cores: u32,
    pub memory_mib: u32,
    pub disk_mib: Option<u32>,
}

impl Requested<'_> {
    pub fn validate(&self) -> Result<()> {
        if !(1..=MAX_CORES).contains(&self.cores) {
            refuse!(Invalid, "a section may have from 1 to {MAX_CORES} cores, on one machine");
        }
        if self.memory_mib == 0 || self.disk_mib == Some(0) || self.wall.is_some_and(|it| it.0 <= 0)
        {
            refuse!(Invalid, "memory, disk and time must each be above 0");
        }
        Ok(())
    }
}

impl Limits {
    /// The disk has to hold the section's files, and then their archive beside them.
    pub(super) fn request(&self, least_disk_mib: u32, gpus: u32) -> Resources {
        let written = self.disk_mib.unwrap_or(USUAL_DISK_MIB);
        let disk_mib = written.saturating_mul(2).saturating_add(least_disk_mib);
        Resources { disk_mib, gpus, ..Resources::new(self.cores, self.memory_mib) }
    }
}

impl JobService {
    pub(super) fn admit<'a>(&self, user: &str, spec: &'a JobSpec) -> Result<Admitted<'a>> {
        spec.validate()?;
        let (config, sections) = (&self.setup.jobs, spec.sections.as_slice());
        if sections.len() > config.max_sections {
            refuse!(
                TooLarge,
                "a job may have {} sections; use fewer, longer ones",
                config.max_sections
            );
        }
        self.check_backlog(user)?;
        let cores = spec.cores.unwrap_or(1);
        let usual_memory =
            u32::try_from(config.memory_per_core.0).unwrap_or(u32::MAX).saturating_mul(cores);
        let limits = self.limits(&Requested {
            class: spec.class.as_deref(),
            wall: spec.wall_seconds.map(Seconds),
            cores,
            memory_mib: spec.memory_mib.unwrap_or(usual_memory),
            disk_mib: spec.disk_mib,
        })?;
        spec.group.iter().try_for_each(|group| self.check_group(user, group))?;
        let own_origin = self.origin_for(spec)?;
        self.check_site_options(user, spec)?;
        spec.after.iter().try_for_each(|id| self.check_earlier(user, *id).map(drop))?;
        let mail = mail::recipient(&self.setup.mail, user, spec.mail.as_deref())?;
        let inputs = self.find_inputs(user, &spec.inputs, sections)?;

        let mut warnings = Vec::new();
        let parts = self.share_dataset(spec, &mut warnings)?;
        check_arguments(spec, &parts, &inputs)?;
        let origin = own_origin.as_ref();
        let limits = self.within_queue(self.way(), origin, limits)?;
        let places: BTreeSet<_> = parts.iter().map(|part| &part.sites[..]).collect();
        let request = limits.request(inputs.most_mib(), spec.site.gpus);
        for sites in if places.is_empty() { BTreeSet::from([&[][..]]) } else { places } {
            warnings.extend(self.check_machines(self.way(), origin, request, sites)?);
        }
        warnings.dedup();
        let destination = self.check_destination(user, &spec.output, 1)?;
        Ok(Admitted { limits, origin: own_origin, destination, mail, parts, inputs, warnings })
    }

    /// That of a new job, with what the request adds to it.
    pub(super) fn origin_for(&self, spec: &JobSpec) -> Result<Option<Origin>> {
        let mut origin = self.origin()?.cloned();
        self.queue(self.way()).take_options(spec, origin.as_mut()).map(|()| origin)
    }

    fn check_site_options(&self, user: &str, spec: &JobSpec) -> Result<()> {
        if let Role::Portal { allowed, .. } = &self.setup.role {
            let is_allowed = |name: &str| allowed.iter().any(|it| it.eq_ignore_ascii_case(name));
            if let Some((name, option)) =
                spec.site.given().iter().find(|(name, _)| !is_allowed(name))
            {
                refuse!(
                    Forbidden,
                    "this portal does not allow {option}; leave it out, or ask the administrator to \
                     add {name:?} to portal.allow"
                );
            }
        }
        let Some(account) = &spec.site.account else { return Ok(()) };
        if spec.group.is_some() {
            refuse!(Invalid, "--group and --account both say whom to charge; give one");
        }
        // HTCondor takes `HIGGS.x` for a part of the group `higgs`.
        let top = account.split('.').next().unwrap_or(account);
        let group = self.policy.groups.keys().find(|group| group.eq_ignore_ascii_case(top));
        group.map_or(Ok(()), |group| self.check_group(user, group))
    }

    fn check_backlog(&self, user: &str) -> Result<()> {
        let jobs: Vec<_> = self.store.jobs_of(user)?.into_iter().map(|(id, _)| id).collect();
        let unfinished = jobs.iter().filter(|id| self.store.is_active(**id)).count();
        if unfinished >= self.setup.jobs.max_jobs {
            let jobs = count(unfinished, "unfinished job");
            refuse!(
                Conflict,
                "you have {jobs}, which is the most allowed; wait for one, or kill one"
            );
        }
        let kept = jobs
            .iter()
            .filter(|_| self.is_portal())
            .map(|id| (self.store.folder(*id).kept_bytes(), id));
        let kept: Vec<_> = kept.collect();
        let is_over = kept.iter().map(|it| it.0).sum::<u64>() > self.scratch.quota(user);
        if let Some((_, id)) = kept.iter().max().filter(|_| is_over) {
            refuse!(
                QuotaFull,
                "your undelivered outputs are over your quota; make room, and `polder job retry {id}`"
            );
        }
        Ok(())
    }

    pub(super) fn limits(&self, wishes: &Requested) -> Result<Limits> {
        let Requested { cores, memory_mib, disk_mib, wall, .. } = *wishes;
        wishes.validate()?;
        let classes = &self.policy.classes;
        let needed = wall.unwrap_or_default();
        let first = |fits: &dyn Fn(&Class) -> bool| classes.iter().find(|(_, class)| fits(class));
        let class = match wishes.class {
            Some(wanted) => classes.iter().find(|(name, _)| name.eq_ignore_ascii_case(wanted)),
            // Most programs compute for all the time that they run.
            None => first(&|it| it.cpu.min(it.wall) >= needed).or(classes.last()),
        };
        let Some((name, class)) = class.filter(|(_, class)| class.wall >= needed) else {
            let each = classes
                .iter()
                .map(|(name, it)| format!("{name} ({} CPU, {} wall)", it.cpu, it.wall));
            let what = match (class, wishes.class) {
                (Some((name, _)), _) => format!("{needed} is more than the class {name} allows"),
                (None, wanted) => format!("there is no class {:?}", wanted.unwrap_or_default()),
            };
            refuse!(Invalid, "{what}; the classes are {}", each.collect::<Vec<_>>().join(", "));
        };
        Ok(Limits {
            class: name.clone(),
            caps: Some(self.policy.caps_of(name)),
            cores,
            memory_mib,
            disk_mib,
            wall: wall.unwrap_or(class.wall),
            is_wall_chosen: wall.is_some(),
            cpu: class.cpu * cores.into(),
        })
    }

    /// Cuts a class's wall time to what the queue allows, so that the limit shown is the true one.
    pub(super) fn within_queue(
        &self,
        way: BackendKind,
        origin: Option<&Origin>,
        limits: Limits,
    ) -> Result<Limits> {
        match self.queue(way).max_wall(origin)?.filter(|(wall, _)| *wall < limits.wall) {
            Some((wall, what)) if limits.is_wall_chosen => refuse!(
                Invalid,
                "{what} allows {wall}; ask for less with --time, or submit with another --partition"
            ),
            Some((wall, _)) => Ok(Limits { wall, ..limits }),
            None => Ok(limits),
        }
    }

    fn check_group(&self, user: &str, group: &str) -> Result<()> {
        match self.policy.groups.get(group) {
            _ if self.way() == BackendKind::Local => Ok(()),
            // There it is an account, whose members Slurm checks.
            _ if self.way() == BackendKind::Slurm => check_user(group).or_else(|_| {
                refuse!(Invalid, "{group:?} is not the name of a Slurm account; correct it")
            }),
            Some(found) if found.members.iter().any(|member| member == user) => Ok(()),
            Some(_) => refuse!(
                Forbidden,
                "you are not in the group {group}; ask the administrator, or leave it out"
            ),
            None => refuse!(
                Invalid,
                "there is no group {group:?} in jobs.groups; correct it, or leave it out"
            ),
        }
    }

    /// A farm without sites reads every file from where it is.
    fn share_dataset<'a>(
        &self,
        spec: &'a JobSpec,
        warnings: &mut Vec<String>,
    ) -> Result<Vec<Part<'a>>> {
        let (known, sections) = (&self.policy.sites, spec.sections.as_slice());
        if spec.files.is_empty() {
            return Ok(Vec::new());
        }
        let has_sites = !known.is_empty() && self.way() == BackendKind::HtCondor;
        if !has_sites
            && self.way() != BackendKind::Local
            && spec.files.iter().any(|file| !file.sites.is_empty())
        {
            warnings.push("the list's sites are ignored, since this farm has none".into());
        }
        let has_sites = has_sites && spec.files.iter().any(|file| !file.sites.is_empty());
        let mut parts = share(&spec.files, sections.len(), has_sites)?;
        if let Some(each) = spec.files_per_section {
            if has_sites {
                refuse!(
                    Invalid,
                    "files at different sites cannot be dealt out by number; give --sections"
                );
            }
            parts = in_chunks(&spec.files, each as usize);
        }
        for part in parts.iter_mut().filter(|part| !part.sites.is_empty()) {
            let named = std::mem::take(&mut part.sites);
            part.sites =
                known.keys().filter(|site| named.contains(&site.to_lowercase())).cloned().collect();
            if part.sites.is_empty() {
                let (file, known) = (&part.files[0].name, known.keys().collect::<Vec<_>>());
                refuse!(
                    Invalid,
                    "{file:?} is at {named:?}, and this farm reaches only {known:?}; mend the list"
                );
            }
        }
        Ok(parts)
    }

    /// The machines at these sites that may run this job service's sections, whatever their size.
    pub(super) fn open_machines(
        &self,
        way: BackendKind,
        origin: Option<&Origin>,
        sites: &[String],
    ) -> Result<Vec<Room>> {
        let is_open = |room: &&Room| {
            let is_there =
                |site: &String| room.site.as_ref().is_some_and(|it| it.eq_ignore_ascii_case(site));
            (sites.is_empty() || sites.iter().any(is_there))
                && (room.has_slot_users || !self.needs_slot_users())
        };
        Ok(self.machines(way, origin)?.iter().filter(is_open).cloned().collect())
    }

    /// Gives a warning where a machine that fits may yet come.
    pub(super) fn check_machines(
        &self,
        way: BackendKind,
        origin: Option<&Origin>,
        request: Resources,
        sites: &[String],
    ) -> Result<Option<String>> {
        let rooms = self.open_machines(way, origin, sites)?;
        if rooms.iter().any(|room| request.fits_in(room.total)) {
            return Ok(None);
        }
        let at =
            if sites.is_empty() { String::new() } else { format!(" at {}", sites.join(" or ")) };
        let Some(largest) = rooms.iter().map(|room| room.total).max() else {
            let is_unsafe = self.needs_slot_users()
                && sites.is_empty()
                && !self.machines(way, origin)?.is_empty();
            if is_unsafe && !self.setup.farm_may_grow {
                refuse!(
                    Conflict,
                    "no worker keeps users apart yet; ask the administrator to run `polder check`"
                );
            }
            return Ok(Some(format!("no machine{at} is up, so the job will wait for one")));
        };
        let sizes = |it: Resources| match rooms
            .iter()
            .any(|room| room.total.disk_mib >= request.disk_mib)
        {
            true => it.to_string(),
            false => format!("{it} and {} MiB of disk", it.disk_mib),
        };
        let lack =
            format!("no machine{at} has {}; the largest has {}", sizes(request), sizes(largest));
        if self.setup.farm_may_grow && way != BackendKind::Local {
            return Ok(Some(format!(
                "{lack}. The job can run only if a larger one is woken or rented"
            )));
        }
        refuse!(Invalid, "{lack}. Ask for less with --cores, --memory, --disk or --gpus")
    }

    /// Tests that `bytes` could be written there now. A URL is for the client to test.
    pub(super) fn check_destination(
        &self,
        user: &str,
        text: &str,
        bytes: u64,
    ) -> Result<Destination> {
        let destination = text.parse()?;
        match &destination {
            Destination::Folder(folder) if self.is_portal() || folder.is_relative() => {
                refuse!(
                    Invalid,
                    "outputs cannot go to {text:?} from here; use scratch:FOLDER or a URL"
                )
            }
            Destination::Folder(folder) => check_writable(folder)?,
            Destination::Scratch(path) => {
                let folder = if path.is_empty() { "jobs" } else { path };
                self.scratch.check_put(user, &format!("{folder}/.polder-test"), bytes)?;
            }
            Destination::Url(_) => {}
        }
        Ok(destination)
    }
}

fn check_arguments(spec: &JobSpec, parts: &[Part], inputs: &Inputs) -> Result<()> {
    // Each has a pointer and an end, and an input also the path of its folder.
    let length = |part: &Part| part.files.iter().map(|file| file.name.len() + 9).sum();
    let of_inputs = inputs.most(|name, _| (name.len() + 100) as u64) as usize;
    if spec.command.iter().any(|it| it == "{files}")
        && parts.iter().map(length).max().unwrap_or(0usize) + of_inputs > MAX_ARGUMENT_BYTES
    {
        refuse!(
            TooLarge,
            "a section's {{files}} would not fit a command line; use {{list}}, or more sections"
        );
    }
    Ok(())
}
