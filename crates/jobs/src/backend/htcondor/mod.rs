//! Sectioned jobs on a schedd: one factory cluster for each launch.

mod attrs;
mod check;
mod events;
mod rejection;
mod schedd;
mod setup;
mod submit;

use std::fs::{self, File};
use std::path::Path;
use std::process::Command;
use std::sync::OnceLock;

use polder_classad::{Ad, quote};
use polder_model::Resources;
use polder_process::{CallError, failed, in_parallel};
use polder_tools::htcondor::{Call, Fields, Settings, Tools, clamped};

use self::schedd::{Schedd, with_overrides};
pub use self::setup::{SectionsRole, sections_config};
use crate::backend::{Backend, Event, Launch, Origin, Rejection, Room, SectionPolicy, file_error};
use crate::{JobSpec, refuse};

const SLOT_ATTRIBUTES: [&str; 15] = [
    "SlotID",
    "TotalCpus",
    "Machine",
    "State",
    "PartitionableSlot",
    "Cpus",
    "Memory",
    "Disk",
    "TotalSlotCpus",
    "TotalSlotMemory",
    "TotalSlotDisk",
    "GPUs",
    "TotalSlotGPUs",
    "PolderSite",
    "PolderSlotUsers",
];
/// Keeps the command line of `condor_rm` short.
const IDS_PER_CALL: usize = 2000;

pub struct HtCondorBackend {
    tools: Tools,
    policy: SectionPolicy,
    site_accounts: OnceLock<bool>,
}

impl HtCondorBackend {
    /// Contacts nothing yet.
    pub fn new(settings: Settings, policy: SectionPolicy) -> Self {
        Self {
            tools: Tools::new(settings, Default::default()),
            policy,
            site_accounts: OnceLock::new(),
        }
    }

    pub fn is_installed(&self) -> bool {
        self.tools.local("condor_submit").is_installed()
    }

    /// The cores of the home pool's machines that are up.
    pub fn home_cores(&self) -> Result<u64, CallError> {
        Ok(self.slots(None, None)?.iter().map(|slot| slot.amount("TotalSlotCpus")).sum())
    }

    fn slots(&self, pool: Option<&str>, origin: Option<&Origin>) -> Result<Vec<Ad>, CallError> {
        let query = match pool {
            Some(pool) => self.tools.local("condor_status").args(["-pool", pool]),
            None => self.tools.status([]),
        };
        let query = with_overrides(query, origin);
        Ok(query.args(["-constraint", "DynamicSlot =!= true"]).only(SLOT_ATTRIBUTES).ads()?.ads)
    }

    /// Whether the site's config puts an accounting group into every job that is submitted here.
    fn site_accounts(&self, origin: Option<&Origin>) -> bool {
        *self.site_accounts.get_or_init(|| {
            let ask = with_overrides(self.tools.local("condor_config_val"), origin);
            let dump = ask.args(["-dump", "-expand", "SUBMIT_ATTRS|SUBMIT_EXPRS"]).text();
            let dump = dump.unwrap_or_default().to_lowercase();
            let mut names = dump.split(|c: char| !c.is_ascii_alphanumeric());
            names.any(|name| ["accountinggroup", "acctgroup"].contains(&name))
        })
    }

    fn schedd<'a>(&'a self, launch: &'a Launch) -> Result<Schedd<'a>, CallError> {
        Schedd::of(&self.tools, launch.origin.as_ref())
    }
}

impl<'a> Schedd<'a> {
    fn cluster(&self, launch: &Launch) -> Result<Option<i64>, CallError> {
        let first = |options: &[&str]| {
            let query = self.jobs(&is_of(launch)).args(options.iter().copied());
            // Anyone can copy a tag, but only into a later cluster.
            let ads = query.only(["ClusterId"]).ads()?.ads;
            Ok(ads.iter().filter_map(|job| job.int("ClusterId")).min())
        };
        first(&["-factory"])?.map_or_else(|| first(&["-limit", "1"]), |cluster| Ok(Some(cluster)))
    }

    fn submit_file(&self, folder: &Path, name: &str, text: &str) -> Result<Call<'a>, CallError> {
        // A factory expands macros in the path of its folder.
        if folder.to_str().is_none_or(|path| path.contains(['$', '"', '\n', '\r'])) {
            return Err(failed(format!(
                "HTCondor cannot work in {:?}; choose a state folder with a plainer name",
                folder
            )));
        }
        let file = folder.join(name);
        fs::write(&file, text).map_err(|error| file_error(&file, &error))?;
        Ok(self.call("condor_submit").in_folder(folder).args(["-terse", name]))
    }
}

fn is_of(launch: &Launch) -> String {
    format!("PolderLaunch =?= {}", quote(&launch.tag))
}

fn room(slot: &Ad) -> Room {
    let sizes = |[cores, memory, disk, gpus]: [&str; 4]| {
        let amount =
            |name, unit| clamped((slot.value(name).as_real().unwrap_or(0.0) / unit) as i64);
        let (cores, memory_mib) = (amount(cores, 1.0), amount(memory, 1.0));
        Resources {
            disk_mib: amount(disk, 1024.0),
            gpus: amount(gpus, 1.0),
            ..Resources::new(cores, memory_mib)
        }
    };
    let is_open = slot.text_is("State", "Unclaimed");
    Room {
        total: sizes(["TotalSlotCpus", "TotalSlotMemory", "TotalSlotDisk", "TotalSlotGPUs"]),
        free: if is_open {
            sizes(["Cpus", "Memory", "Disk", "GPUs"])
        } else {
            Resources::default()
        },
        site: slot.text("PolderSite").map(|site| site.to_string()),
        has_slot_users: slot.is_true("PolderSlotUsers"),
    }
}

impl Backend for HtCondorBackend {
    fn origin(&self) -> Result<Origin, CallError> {
        Ok(schedd::origin(&self.tools))
    }

    fn take_options(&self, spec: &JobSpec, origin: Option<&mut Origin>) -> crate::Result<()> {
        let site = &spec.site;
        if site.partition.is_some() || site.qos.is_some() {
            refuse!(
                Invalid,
                "HTCondor has no --partition or --qos; give what your site asks for with --attr, as \
                 in --attr JobFlavour=workday"
            );
        }
        if spec.group.as_ref().or(site.account.as_ref()).is_some()
            && self.site_accounts(origin.as_deref())
        {
            refuse!(
                Invalid,
                "this site sets each job's accounting group; leave out --account and --group"
            );
        }
        attrs::lines(site).and_then(|_| attrs::requirements(site)).map(drop)
    }

    fn is_home(&self, origin: &Origin) -> bool {
        schedd::is_home(&self.tools, origin)
    }

    fn reach(&self, origin: &Origin) -> Result<(), CallError> {
        Schedd::of(&self.tools, Some(origin))?.jobs("false").only(["ClusterId"]).ads().map(drop)
    }

    fn machines(&self, origin: Option<&Origin>) -> Result<Vec<Room>, CallError> {
        let others = self.policy.sites.iter().filter(|(_, site)| site.collector.is_some());
        let pools: Vec<_> = [None].into_iter().chain(others.map(Some)).collect();
        let answers = in_parallel(&pools, |site| {
            let slots = self.slots(site.and_then(|(_, site)| site.collector.as_deref()), origin);
            match (slots, site) {
                (Ok(slots), _) => Ok(slots.iter().map(room).collect()),
                // A site that is down may come back with any machine, and must not stop the others.
                (Err(_), Some((name, _))) => Ok(vec![Room {
                    total: Resources::MOST,
                    site: Some((*name).clone()),
                    has_slot_users: true,
                    ..Room::default()
                }]),
                (Err(error), None) => Err(error),
            }
        });
        Ok(answers.into_iter().collect::<Result<Vec<Vec<_>>, _>>()?.concat())
    }

    fn submit(&self, launch: &Launch, lock: &File) -> Result<String, CallError> {
        let text =
            submit::sections(launch, self.site_accounts(launch.origin.as_ref())).map_err(failed)?;
        let submit = self.schedd(launch)?.submit_file(&launch.folder, "sections.sub", &text)?;
        let range = submit.holding(lock).text()?;
        let cluster = range.lines().find_map(|line| line.split_once('.')?.0.parse::<u64>().ok());
        cluster.map(|it| it.to_string()).ok_or_else(|| failed("condor_submit named no job"))
    }

    fn find(&self, launch: &Launch) -> Result<Option<String>, CallError> {
        Ok(self.schedd(launch)?.cluster(launch)?.map(|cluster| cluster.to_string()))
    }

    fn events(&self, launch: &Launch, cursor: &mut u64) -> Result<Vec<Event>, CallError> {
        Ok(events::parse(&launch.read_log(cursor, events::END)?))
    }

    fn remove(&self, launch: &Launch, positions: Option<&[usize]>) -> Result<(), CallError> {
        let schedd = self.schedd(launch)?;
        let Some(cluster) = schedd.cluster(launch)? else { return Ok(()) };
        let remove = || schedd.call("condor_rm");
        let Some(positions) = positions else {
            let outcome = remove().args([&*cluster.to_string()]).text().map(drop);
            // It may have ended since it was found.
            return if outcome.is_err() && self.find(launch)?.is_none() { Ok(()) } else { outcome };
        };
        positions.chunks(IDS_PER_CALL).try_for_each(|some| {
            let list = some.iter().map(usize::to_string).collect::<Vec<_>>().join(",");
            let these = format!(
                "ClusterId == {cluster} && JobStatus != 3 && JobStatus != 4 \
                 && member(ProcId, {{{list}}})"
            );
            // `condor_rm` fails if it finds nothing to remove.
            remove().args(["-constraint", &these]).text().map(drop).or_else(|error| {
                let left = schedd.jobs(&these).only(["ProcId"]).ads()?.ads;
                if left.is_empty() { Ok(()) } else { Err(error) }
            })
        })
    }

    fn refusal(&self, launch: &Launch) -> Result<Option<Rejection>, CallError> {
        let passed_over = format!(
            "{} && JobStatus == 1 && LastRejMatchTime > (LastMatchTime ?: 0)",
            is_of(launch)
        );
        let query = self.schedd(launch)?.jobs(&passed_over);
        let query = query.args(["-limit", "1"]).only(["LastRejMatchReason"]);
        let reason = query.ads()?.ads.first().and_then(|job| job.text("LastRejMatchReason"));
        Ok(reason.map(|reason| rejection::from_reason(reason.trim())))
    }

    fn shell(
        &self,
        launch: &Launch,
        position: usize,
        script: &str,
        has_terminal: bool,
    ) -> Result<Command, CallError> {
        let schedd = self.schedd(launch)?;
        let cluster = schedd.cluster(launch)?.ok_or_else(|| failed("it has left the queue"))?;
        let ssh = if has_terminal { "ssh -t" } else { "ssh -oLogLevel=ERROR" };
        let call = schedd.call("condor_ssh_to_job").args(["-ssh", ssh]);
        // HTCondor splits and globs the command before a shell reads it, so it must be plain.
        let plain = |byte: u8| match byte.is_ascii_alphanumeric() {
            true => char::from(byte).to_string(),
            false => format!("\\{byte:03o}"),
        };
        let script: String = script.bytes().map(plain).collect();
        let command = format!("exec /bin/sh -c \"$(printf '{script}')\"");
        Ok(call.args([&*format!("{cluster}.{position}"), &*command]).into_command())
    }

    fn keep_running(&self, origin: Option<&Origin>, script: &Path) -> Result<(), CallError> {
        let (Some(folder), Some(name)) = (script.parent(), script.file_name()) else {
            return Err(failed(format!("{} is not a script", script.display())));
        };
        let waiting = format!(
            "JobUniverse == 7 && JobStatus == 1 && Cmd == {}",
            quote(&script.to_string_lossy())
        );
        let schedd = Schedd::of(&self.tools, origin)?;
        if schedd.jobs(&waiting).only(["ClusterId"]).ads()?.ads.is_empty() {
            let text = submit::keeper(&name.to_string_lossy());
            schedd.submit_file(folder, "tend.sub", &text)?.text()?;
        }
        Ok(())
    }
}
