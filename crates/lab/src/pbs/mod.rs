//! A stand-in for the commands of Torque or OpenPBS, with nodes, queues and a first-fit scheduler.
//!
//! The queue `batch` asks for the property `el9`, and `multi` for `mc`. A command that the real
//! tool would refuse, or take for something else, fails the test.

mod print;

use std::io::{BufRead, BufReader, Write};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Command;
use std::sync::{Arc, Mutex, MutexGuard};

use crate::output_of;

/// Sends its name and arguments, and prints the answer on the stream that is named.
const TOOL: &str = r#"#!/bin/bash
exec 3<>/dev/tcp/127.0.0.1/PORT
printf '%s\0' $(($# + 1)) "${0##*/}" "$@" >&3
read -r code stream <&3
/bin/cat <&3 >&"$stream"
exit "$code"
"#;
const QUEUES: [(&str, &str); 2] = [("batch", "el9"), ("multi", "mc")];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PbsFlavour {
    /// It lists each core of a job by itself.
    Torque2,
    /// It lists ranges of cores.
    Torque6,
    OpenPbs,
}

#[derive(Clone, Debug, Default)]
pub struct PbsNode {
    pub name: String,
    pub cores: u32,
    pub properties: Vec<String>,
    pub is_offline: bool,
    pub is_down: bool,
    pub note: String,
    /// The cores that a running reservation has, on OpenPBS.
    pub reserved: u32,
}

#[derive(Clone, Debug, Default)]
pub struct PbsJob {
    pub name: String,
    pub queue: String,
    pub cores: u32,
    /// `Q` until it starts, and `C` once it has ended.
    pub state: char,
    /// Its node, and which cores of that.
    pub place: Option<(String, Vec<u32>)>,
    /// In seconds since 1970.
    pub started: u64,
}

pub struct PbsState {
    flavour: PbsFlavour,
    pub nodes: Vec<PbsNode>,
    /// A job's id is its position, from 1.
    pub jobs: Vec<PbsJob>,
    pub is_down: bool,
    /// Whether XML and JSON are cut short.
    pub cuts_output: bool,
    /// Whether changes are refused.
    pub denies: bool,
    /// How many scheduling cycles have been asked for, since a change to a node starts none.
    pub cycles_asked_for: u32,
    complaints: Vec<String>,
}

#[derive(Clone)]
pub struct FakePbs(Arc<Mutex<PbsState>>);

impl FakePbs {
    /// Writes the tools to `folder`. The nodes are `n1` and on, with the properties `avx,el9`.
    pub fn start(flavour: PbsFlavour, folder: &Path, cores: &[u32]) -> Self {
        let node = |(number, cores): (usize, &u32)| PbsNode {
            name: format!("n{number}"),
            cores: *cores,
            properties: vec!["avx".into(), "el9".into()],
            ..PbsNode::default()
        };
        let (nodes, jobs, complaints) =
            ((1..).zip(cores).map(node).collect(), Vec::new(), Vec::new());
        let state = PbsState {
            flavour,
            nodes,
            jobs,
            is_down: false,
            cuts_output: false,
            denies: false,
            cycles_asked_for: 0,
            complaints,
        };
        let (fake, listener) = (
            Self(Arc::new(Mutex::new(state))),
            TcpListener::bind("127.0.0.1:0").expect("a free port"),
        );
        let port = listener.local_addr().expect("it is bound").port().to_string();
        // A child writes them, as a file that this process held open could not be run by another thread.
        let write = r#"mkdir -p "$0"; for it in qstat pbsnodes qmgr pbs_rstat; do printf %s "$1" >"$0/$it"; chmod +x "$0/$it"; done"#;
        output_of(
            Command::new("sh").args(["-ec", write]).arg(folder).arg(TOOL.replace("PORT", &port)),
        );
        let server = fake.clone();
        std::thread::spawn(move || {
            listener.incoming().flatten().for_each(|call| _ = server.serve(&call))
        });
        fake
    }

    #[track_caller]
    pub fn state(&self) -> MutexGuard<'_, PbsState> {
        let state = self.0.lock().expect("the server has not panicked");
        assert_eq!(state.complaints, [""; 0]);
        state
    }

    /// Gives its position in the list of jobs.
    pub fn submit(&self, queue: &str, cores: u32) -> usize {
        let job = PbsJob {
            name: "a|b, \"c\" <d>".into(),
            queue: queue.into(),
            cores,
            state: 'Q',
            place: None,
            started: 0,
        };
        let jobs = &mut self.state().jobs;
        jobs.push(job);
        jobs.len() - 1
    }

    /// Starts all that fit, the narrowest first, as a scheduler with no reservations does.
    pub fn schedule(&self) {
        let mut state = self.state();
        let mut waiting: Vec<_> =
            (0..state.jobs.len()).filter(|it| state.jobs[*it].state == 'Q').collect();
        waiting.sort_by_key(|it| state.jobs[*it].cores);
        for index in waiting {
            let job = &state.jobs[index];
            let property =
                QUEUES.iter().find(|it| it.0 == job.queue).expect("there is such a queue").1;
            let is_open = |it: &&PbsNode| {
                !it.is_down && !it.is_offline && it.properties.iter().any(|it| it == property)
            };
            let place = state.nodes.iter().filter(is_open).find_map(|node| {
                let used: Vec<u32> =
                    state.jobs_on(node).flat_map(|(_, cores)| cores).copied().collect();
                let free = (node.reserved..node.cores)
                    .filter(|core| !used.contains(core))
                    .take(job.cores as usize);
                Some((node.name.clone(), free.collect::<Vec<_>>()))
                    .filter(|it| it.1.len() == job.cores as usize)
            });
            if place.is_some() {
                (state.jobs[index].state, state.jobs[index].place) = ('R', place);
                state.jobs[index].started = print::now();
            }
        }
    }

    fn serve(&self, mut call: &TcpStream) -> Option<()> {
        let mut words =
            BufReader::new(call).split(0).map_while(|it| String::from_utf8(it.ok()?).ok());
        let count = words.next()?.parse().ok()?;
        let words: Vec<String> = words.take(count).collect();
        let words: Vec<&str> = words.iter().map(String::as_str).collect();
        let answer = self.0.lock().expect("the test has not panicked").answer(&words);
        call.write_all(answer.as_bytes()).ok()
    }
}

impl PbsState {
    /// Each one's id and cores.
    fn jobs_on<'a>(&'a self, node: &'a PbsNode) -> impl Iterator<Item = (usize, &'a Vec<u32>)> {
        let running = (1..).zip(&self.jobs).filter(|(_, job)| job.state == 'R');
        running.filter_map(|(id, job)| {
            job.place.as_ref().filter(|it| it.0 == node.name).map(|it| (id, &it.1))
        })
    }

    /// The exit code and the stream, on a line before the text.
    fn answer(&mut self, words: &[&str]) -> String {
        let is_torque = self.flavour != PbsFlavour::OpenPbs;
        let cut = |text: String| {
            if self.cuts_output { text[..text.len() * 2 / 3].to_owned() } else { text }
        };
        let printed = match (words, is_torque) {
            (["qstat", "--version"], true) => return "0 2\nVersion: 6.1.2\nCommit: 0\n".into(),
            (["qstat", "--version"], false) => "pbs_version = 23.06.06\n".into(),
            _ if self.is_down => {
                return "1 2\nConnection refused\ncannot connect to server srv (errno=111)\n"
                    .into();
            }
            (["qstat", "-B", "-f"], _) => print::server(self),
            (["qstat", "-Q", "-f"], _) => print::queues(self),
            (["qstat", "-x", "-t"], true) => cut(print::xml("Job", "Job_Id", &print::jobs(self))),
            (["qstat", "-f", "-t", "-F", "json"], false) => {
                cut(print::json("Jobs", &print::jobs(self)))
            }
            (["qstat", "-f", "-t", "-1"], true) | (["qstat", "-f", "-t", "-w"], false) => {
                print::text("Job Id: ", &print::jobs(self))
            }
            (["qstat", "-f", "-1", id], true) | (["qstat", "-f", "-w", id], false) => {
                let mut jobs = print::jobs(self);
                jobs.retain(|(name, _)| name.split('.').next() == Some(id));
                print::text("Job Id: ", &jobs)
            }
            (["qstat", "-x", "-f", "-w", id], false) => {
                let job = id.parse().ok().and_then(|id: usize| self.jobs.get(id.checked_sub(1)?));
                match job.filter(|job| job.state == 'C') {
                    Some(_) => format!("Job Id: {id}.srv\n    job_state = F\n\n"),
                    None => return format!("153 2\nqstat: Unknown Job Id {id}.srv\n"),
                }
            }
            (["pbs_rstat", "-f"], false) => print::reservations(self),
            (["pbsnodes", "-x"], true) => cut(print::xml("Node", "name", &print::nodes(self))),
            (["pbsnodes", "-av", "-F", "json"], false) => {
                cut(print::json("nodes", &print::nodes(self)))
            }
            (["pbsnodes", "-a"], true) | (["pbsnodes", "-av"], false) => {
                print::text("", &print::nodes(self))
            }
            // Torque's pbsnodes reports no failure in its exit code.
            (["pbsnodes", ..], true) if self.denies => {
                return "0 2\nError marking node - Unauthorized Request\n".into();
            }
            _ if self.denies => return "1 2\nUnauthorized Request\n".into(),
            _ => {
                if self.change(words, is_torque).is_none() {
                    self.complaints.push(words.join(" "));
                }
                String::new()
            }
        };
        format!("0 1\n{printed}")
    }

    fn change(&mut self, words: &[&str], is_torque: bool) -> Option<()> {
        match (words, is_torque) {
            (["pbsnodes", mark @ .., "-N", note, name], true)
            | (["pbsnodes", mark @ .., "-C", note, name], false) => {
                let node = self.nodes.iter_mut().find(|node| node.name == *name)?;
                node.is_offline = match (mark, is_torque) {
                    ([], _) => node.is_offline,
                    (["-o"], _) => true,
                    (["-c"], true) | (["-r"], false) => false,
                    _ => return None,
                };
                node.note = if is_torque && *note == "n" { String::new() } else { (*note).into() };
            }
            (["qmgr", "-c", "set server scheduling = True"], false) => self.cycles_asked_for += 1,
            (["qmgr", "-c", request], _) => {
                let own_list = if is_torque { "properties" } else { "resources_available.qlist" };
                let ["set", "node", name, list, sign, property] =
                    request.split(' ').collect::<Vec<_>>()[..]
                else {
                    return None;
                };
                let node =
                    self.nodes.iter_mut().find(|node| node.name == name && list == own_list)?;
                match sign {
                    "+=" if node.properties.iter().any(|it| it == property) => {}
                    "+=" => node.properties.push(property.into()),
                    "-=" => node.properties.retain(|it| it != property),
                    _ => return None,
                }
            }
            _ => return None,
        }
        Some(())
    }
}
