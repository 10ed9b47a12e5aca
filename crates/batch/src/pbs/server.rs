//! The commands of the two servers. The same flags mean different things to them, so none is
//! given before it is known which one this is.

use std::sync::OnceLock;

use polder_model::short;
use polder_process::{CallError, CallResult, failed};
use polder_tools::{Tools, plain};

use super::forms::Form;
use super::records::Record;

/// OpenPBS's pbsnodes takes no longer comment.
const MAX_COMMENT_BYTES: usize = 79;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Flavour {
    Torque,
    OpenPbs,
}

pub(super) struct Server {
    pub tools: Tools,
    known: OnceLock<(Flavour, String)>,
}

impl Server {
    pub fn new(tools: Tools) -> Self {
        Self { tools, known: OnceLock::new() }
    }

    /// With its name and version, as in `Torque 6.1.2`.
    pub fn identity(&self) -> Result<&(Flavour, String), CallError> {
        if let Some(known) = self.known.get() {
            return Ok(known);
        }
        let output = self.tools.output("qstat", &["--version"])?;
        let said = format!("{}\n{}", String::from_utf8_lossy(&output.stdout), output.stderr);
        let read = |line: &str| match line.split_once([':', '='])? {
            ("pbs_version ", version) => {
                Some((Flavour::OpenPbs, format!("OpenPBS{}", short(version))))
            }
            ("Version" | "version", version) => {
                Some((Flavour::Torque, format!("Torque{}", short(version))))
            }
            _ => None,
        };
        let found = said.lines().find_map(read).ok_or_else(|| {
            let said = short(said.trim());
            failed(format!("qstat is neither Torque's nor OpenPBS's; name their folder as pbs.tools_dir. It said: {said}"))
        })?;
        Ok(self.known.get_or_init(|| found))
    }

    pub fn flavour(&self) -> Result<Flavour, CallError> {
        self.identity().map(|(flavour, _)| *flavour)
    }

    /// The tools print times in their caller's zone, and do not name it.
    pub fn ask(&self, tool: &str, arguments: &[&str]) -> Result<String, CallError> {
        self.flavour()?;
        self.tools.finish(self.tools.command(tool, arguments).env("TZ", "UTC").env("LC_ALL", "C"))
    }

    /// The records of a text form, each of whose first lines begins with `heading`.
    fn text<S: Default, T: Send>(
        &self,
        (tool, arguments): (&str, &[&str]),
        heading: &str,
        take: impl Fn(&mut S, &Record) -> T + Sync,
    ) -> Result<Vec<T>, CallError> {
        let text = self.ask(tool, arguments)?;
        Form::Text { heading }.read(&text, take).ok_or_else(|| {
            failed(format!(
                "`{tool} {}` printed what polder cannot read: {}",
                arguments.join(" "),
                short(text.trim())
            ))
        })
    }

    pub fn settings(&self) -> Result<Record, CallError> {
        let found = self.text(("qstat", &["-B", "-f"]), "Server: ", keep)?.into_iter().next();
        found.ok_or_else(|| failed("`qstat -B` names no server"))
    }

    pub fn queues(&self) -> Result<Vec<Record>, CallError> {
        self.text(("qstat", &["-Q", "-f"]), "Queue: ", keep)
    }

    /// OpenPBS's custom resources.
    pub fn resources(&self) -> Result<Vec<Record>, CallError> {
        let text = self.ask("qmgr", &["-c", "list resource"])?;
        let lines = text.lines().filter(|line| !line.starts_with('#'));
        let found =
            Form::Text { heading: "Resource " }.read(&Vec::from_iter(lines).join("\n"), keep);
        found.ok_or_else(|| {
            failed(format!(
                "qmgr lists resources in a way that polder cannot read: {}",
                short(text.trim())
            ))
        })
    }

    pub fn reservations(&self) -> Result<Vec<Record>, CallError> {
        let text = self.ask("pbs_rstat", &["-f"])?;
        // Unlike the other tools, it indents no attribute.
        let indent =
            |line: &str| if line.contains(" = ") && !line.starts_with('\t') { "    " } else { "" };
        let text: String = text.lines().flat_map(|line| [indent(line), line, "\n"]).collect();
        let found = Form::Text { heading: "Resv ID: " }.read(&text, keep);
        found.ok_or_else(|| {
            failed(format!(
                "`pbs_rstat -f` printed what polder cannot read: {}",
                short(text.trim())
            ))
        })
    }

    /// `id` is as the server gave it.
    pub fn job(&self, id: &str) -> Result<Record, CallError> {
        let unfolded = if self.flavour()? == Flavour::Torque { "-1" } else { "-w" };
        plain(&id.replace(['[', ']'], ""))?;
        let found = self.text(("qstat", &["-f", unfolded, id]), "Job Id: ", keep)?;
        found.into_iter().next().ok_or_else(|| failed("it is no longer listed"))
    }

    /// Only OpenPBS can tell, and only with `job_history_enable`.
    pub fn has_finished(&self, id: &str) -> bool {
        let is_finished = |(): &mut (), job: &Record| job.get("job_state") == "F";
        self.flavour() == Ok(Flavour::OpenPbs)
            && plain(&id.replace(['[', ']'], "")).is_ok()
            && self
                .text(("qstat", &["-x", "-f", "-w", id]), "Job Id: ", is_finished)
                .is_ok_and(|jobs| jobs.contains(&true))
    }

    /// OpenPBS starts no scheduling cycle when a node changes, and by default waits ten minutes for
    /// the next. Setting `scheduling` starts one. If this fails, that next cycle still comes.
    pub fn start_a_cycle(&self) {
        if self.flavour() == Ok(Flavour::OpenPbs)
            && self.settings().is_ok_and(|it| it.get("scheduling") == "True")
        {
            let _ = self.tools.run("qmgr", &["-c", "set server scheduling = True"]);
        }
    }

    /// Both servers can print broken XML or JSON, and then the text form serves.
    pub fn nodes(&self) -> Result<Vec<Record>, CallError> {
        let (form, arguments, as_text): (_, &[_], _) = match self.flavour()? {
            Flavour::Torque => (Form::Xml { name_key: "name" }, &["-x"], "-a"),
            Flavour::OpenPbs => (Form::Json { section: "nodes" }, &["-av", "-F", "json"], "-av"),
        };
        let nodes = form.read(&self.ask("pbsnodes", arguments)?, keep);
        let nodes = nodes.map_or_else(|| self.text(("pbsnodes", &[as_text]), "", keep), Ok)?;
        if nodes.is_empty() { Err(failed("pbsnodes lists no node")) } else { Ok(nodes) }
    }

    /// What `take` makes of each. A large queue's records are too many to keep.
    pub fn jobs<S: Default, T: Send>(
        &self,
        take: impl Fn(&mut S, &Record) -> T + Sync,
    ) -> Result<Vec<T>, CallError> {
        let (form, arguments, unfolded): (_, &[_], _) = match self.flavour()? {
            Flavour::Torque => (Form::Xml { name_key: "Job_Id" }, &["-x", "-t"], "-1"),
            Flavour::OpenPbs => (Form::Json { section: "Jobs" }, &["-f", "-t", "-F", "json"], "-w"),
        };
        // Old Torque prints nothing for an empty queue, and so does a tool that fails in silence.
        // The first job may also have come just after the listing, so that is made twice.
        for _ in 0..2 {
            let jobs = form.read(&self.ask("qstat", arguments)?, &take).filter(|it| !it.is_empty());
            let as_text = || self.text(("qstat", &["-f", "-t", unfolded]), "Job Id: ", &take);
            let jobs = jobs.map_or_else(as_text, Ok)?;
            if !jobs.is_empty() || !self.settings()?.get("state_count").split(' ').any(has_queued) {
                return Ok(jobs);
            }
        }
        Err(failed(
            "qstat lists no job, though the server counts some; let polder's user see all jobs",
        ))
    }

    /// Sets a node's note and, in the same request, sets or clears its offline mark.
    pub fn mark(&self, node: &str, is_offline: Option<bool>, note: &str) -> CallResult {
        let (clear, note) = match self.flavour()? {
            // To Torque, -r also means "down", and the note `n` is none.
            Flavour::Torque => ("-c", ["-N", if note.is_empty() { "n" } else { note }]),
            Flavour::OpenPbs if note.len() > MAX_COMMENT_BYTES => {
                return Err(failed(
                    "its comment leaves no room for polder's; shorten it to 40 characters",
                ));
            }
            Flavour::OpenPbs => ("-r", ["-C", note]),
        };
        let mark = is_offline.map(|is_offline| if is_offline { "-o" } else { clear });
        let arguments: Vec<_> = mark.into_iter().chain(note).chain([plain(node)?]).collect();
        self.tools.run("pbsnodes", &arguments).map(drop)
    }

    /// Adds or removes one property. Setting the list would undo what others change meanwhile.
    pub fn change_property(
        &self,
        node: &str,
        resource: &str,
        is_added: bool,
        property: &str,
    ) -> CallResult {
        let request = self.property_request(node, resource, is_added, property)?;
        self.tools.run("qmgr", &["-c", &request]).map(drop)
    }

    pub fn property_request(
        &self,
        node: &str,
        resource: &str,
        is_added: bool,
        property: &str,
    ) -> Result<String, CallError> {
        let list = match self.flavour()? {
            Flavour::Torque => "properties".into(),
            Flavour::OpenPbs => format!("resources_available.{}", plain(resource)?),
        };
        // A vnode is named like `n1[0]`.
        plain(&node.replace(['[', ']'], ""))?;
        let (sign, property) = (if is_added { '+' } else { '-' }, plain(property)?);
        Ok(format!("set node {node} {list} {sign}= {property}"))
    }
}

fn keep((): &mut (), record: &Record) -> Record {
    record.clone()
}

/// Of one entry in `Transit:0 Queued:3 Held:0 ...`.
fn has_queued(entry: &str) -> bool {
    entry.strip_prefix("Queued:").is_some_and(|count| count.parse::<u64>().is_ok_and(|it| it > 0))
}
