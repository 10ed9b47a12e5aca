//! Clusters and requests from the manuals of qsub, and of OpenPBS's node, queue and server attributes.

use std::fmt::Write;

use super::{Dice, Scheduler, Verdict, wrap_tools};
use crate::{OpenPbs, wait_briskly};

const RESOURCES: &str = "
create resource ib type=boolean,flag=h
create resource rack type=string,flag=h
create resource fpga type=long,flag=nh
create resource scratch type=size,flag=nh
create resource generation type=long,flag=h
create queue own queue_type=execution,enabled=true,started=true
";

pub(super) fn start(dice: &mut Dice) -> OpenPbs {
    let pbs = OpenPbs::start(&[(); 4].map(|()| dice.pick(&[4, 8, 8, 12])));
    let mut requests = RESOURCES.to_owned();
    for number in 1..=4 {
        for (percent, choices) in [
            (40, &["resources_available.ngpus=2", "resources_available.ngpus=4"][..]),
            (
                60,
                &[
                    "resources_available.ib=true",
                    "resources_available.ib=true",
                    "resources_available.ib=false",
                ],
            ),
            (90, &["resources_available.rack=east", "resources_available.rack=7"]),
            (40, &["resources_available.fpga=2"]),
            (50, &["resources_available.scratch=100gb"]),
            (70, &["resources_available.generation=2", "resources_available.generation=3"]),
            (30, &["resources_available.mem=6gb"]),
            (15, &["resources_available.qlist=el9"]),
            (25, &["priority=5", "max_running=2", "no_multinode_jobs=true", "queue=own"]),
        ] {
            if dice.chance(percent) {
                let _ = writeln!(requests, "set node n{number} {}", dice.pick(choices));
            }
        }
        if dice.chance(15) {
            pbs.set_sharing(number, dice.pick(&["force_excl", "default_excl", "ignore_excl"]));
        }
    }
    for (percent, request) in [
        (20, "set server node_group_key=rack,node_group_enable=true"),
        (25, "set queue batch default_chunk.mem=1gb"),
        (20, "set queue multi resources_available.ncpus=12"),
        (20, "set server max_run=\"[u:PBS_GENERIC=3]\""),
    ] {
        requests.extend(dice.chance(percent).then(|| format!("{request}\n")));
    }
    pbs.qmgr(&requests);
    let is_free = |node| !requests.contains(&format!("{node} queue=own"));
    if dice.chance(40) && is_free("n1") {
        pbs.reserve(dice.pick(&["1:ncpus=2:host=n1", "1:ncpus=4:mem=2gb:host=n1"]), 5);
    }
    if dice.chance(40) && is_free("n2") {
        pbs.reserve(dice.pick(&["1:ncpus=3:host=n2", "1:ncpus=1:host=n2 -l place=excl"]), 7200);
    }
    if dice.chance(15) {
        pbs.qmgr("set node n4 state=offline");
    }
    pbs.qmgr("set server scheduling=false");
    let tools = ["qstat", "pbsnodes", "qmgr", "pbs_rstat"];
    pbs.run(&wrap_tools("pbs", OpenPbs::TOOLS, &tools, "s/scheduling = False/scheduling = True/"));
    pbs
}

fn chunk(dice: &mut Dice, is_plain: bool) -> String {
    let (count, cores) = (dice.pick(&[1, 1, 1, 2, 2, 3, 5]), dice.pick(&[1, 1, 2, 2, 3, 4, 6, 8]));
    let others = [
        "ngpus=1",
        "ngpus=2",
        "ib=true",
        "ib=false",
        "rack=east",
        "rack=7",
        "fpga=1",
        "scratch=60gb",
        "generation=3",
        "host=n1",
        "host=n3",
        "vnode=n2",
        "mpiprocs=2",
        "arch=linux",
    ];
    let memory = dice.maybe(40, &["mem=500mb", "mem=2gb", "mem=5gb", "mem=12gb"]);
    let other = dice.maybe(if is_plain { 0 } else { 45 }, &others);
    format!("{count}:ncpus={cores}{memory}{other}").replace(' ', ":")
}

fn request(dice: &mut Dice) -> String {
    let places = [
        "free",
        "pack",
        "pack",
        "scatter",
        "scatter",
        "vscatter",
        "excl",
        "scatter:excl",
        "pack:excl",
        "exclhost",
        "shared",
        "group=rack",
        "scatter:group=rack",
    ];
    let place = dice.maybe(60, &places).replace(' ', " -l place=");
    let size = match dice.up_to(12) {
        1 => format!("-l ncpus={}{}", dice.up_to(8), dice.maybe(50, &["-l mem=3gb"])),
        2 => format!("-l nodes={}:ppn={}", dice.up_to(3), dice.up_to(6)),
        3 | 4 => format!("-l select={}+{}{place}", chunk(dice, true), chunk(dice, true)),
        5 if dice.chance(50) => {
            format!("-l select={}+{}{place}", chunk(dice, false), chunk(dice, true))
        }
        5 => format!("-l select=ncpus={0}:host=n1+ncpus={0}:host=n3", dice.up_to(4)),
        _ => format!("-l select={}{place}", chunk(dice, false)),
    };
    size + &dice.maybe(35, &["-q multi", "-q multi", "-q own"])
        + &dice.maybe(85, &["-l walltime=0:30:00", "-l walltime=0:30:00", "-l walltime=4:00:00"])
}

impl Scheduler for OpenPbs {
    fn submit(&self, dice: &mut Dice) -> Option<(String, String)> {
        let (user, options) = (dice.pick(&["alice", "bob"]), request(dice));
        Some((self.try_submit(user, &options, 3000)?, format!("{user}: qsub {options}")))
    }

    fn decide(&self, id: &str, _is_patient: bool) -> Verdict {
        let cycles = || {
            self.run("cat /var/spool/pbs/sched_logs/* | grep -c 'Leaving Scheduling Cycle' || true")
        };
        let before = cycles();
        self.qmgr("set sched log_events=4095\nset server scheduling=true");
        wait_briskly("a scheduling cycle", 60, || {
            cycles() != before && !self.attribute(id, "comment").is_empty()
        });
        self.qmgr("set server scheduling=false");
        let shares = self.attribute(id, "exec_vnode");
        let nodes =
            shares.split('+').filter_map(|share| share.trim_start_matches('(').split(':').next());
        match self.attribute(id, "comment") {
            _ if !shares.is_empty() => Verdict::Starts(nodes.map(str::to_owned).collect()),
            comment if comment.starts_with("Can Never Run") => Verdict::Never,
            _ => Verdict::Waits,
        }
    }

    fn remove(&self, ids: &[String]) {
        if !ids.is_empty() {
            self.run(&format!("qdel {}", ids.join(" ")));
            wait_briskly("the jobs to end", 90, || {
                ids.iter().all(|id| self.attribute(id, "job_state").is_empty())
            });
        }
    }

    fn describe(&self) -> String {
        self.run(
            "pbsnodes -a | grep -E '^n|state =|resources_|queue|max_r|excl|no_m|riority|resv =' | grep -vE 'arch|host|vnode|= 0' |
               sed 's/ *resources_available.//; s/ *resources_assigned./used./; s/ //g' | tr '\\n' ' ' | sed 's/ n[0-9] /\\n&/g'
             echo; pbs_rstat -f | grep -E 'resv_nodes|reserve_state' || true; qstat -Bf | grep -E 'node_group|max_run' || true",
        )
    }
}
