//! The farms that the contract is tested on.

use std::thread::sleep;
use std::time::Duration;

use polder_batch::htcondor::{self, HtCondor};
use polder_batch::{Cluster, pbs, slurm};
use polder_control::{Batch, Clock, SystemClock};
use polder_lab::{FakePbs, PbsFlavour, Pool, Slurm, live};
use polder_model::{Resources, Seconds, Timestamp};
use polder_sim::{ManualFarm, Scenario, Setup};

use crate::{CORES, Farm, WIDE, keeps_the_contract};

const SECOND: Duration = Duration::from_secs(1);

impl Farm for (HtCondor, Pool) {
    fn batch(&mut self) -> &mut dyn Batch {
        &mut self.0
    }

    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn submit(&mut self, cores: u32) {
        self.1.submit("alice", &format!("arguments = 900\nrequest_cpus = {cores}\nqueue"));
    }

    fn tick(&mut self) {
        sleep(SECOND);
    }

    fn drain_as_administrator(&mut self) {
        self.1.run(&["condor_drain", "-graceful", "-reason", "repair", "n1.test"]);
    }

    fn stop_server(&mut self) {
        self.1.cut_power("central");
    }
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_htcondor() {
    live(|| {
        let pool = Pool::start("");
        pool.add_worker(
            "n1",
            CORES,
            &format!("MAXJOBRETIREMENTTIME = 900\n{}", htcondor::worker_config()),
        );
        keeps_the_contract(&mut (HtCondor::new(Default::default(), Default::default()), pool));
    });
}

impl Farm for (Cluster, Slurm) {
    fn batch(&mut self) -> &mut dyn Batch {
        &mut self.0
    }

    fn now(&self) -> Timestamp {
        SystemClock.now()
    }

    fn submit(&mut self, cores: u32) {
        self.1.submit("alice", &format!("-c {cores}"), 900);
    }

    fn tick(&mut self) {
        sleep(SECOND);
    }

    fn drain_as_administrator(&mut self) {
        self.1.run("scontrol update nodename=n1 state=drain reason=repair");
    }

    fn stop_server(&mut self) {
        self.1.stop_controller();
    }
}

#[test]
#[ignore = "needs real Slurm daemons: run `cargo xtask test`"]
fn live_slurm() {
    live(|| {
        let cluster = slurm::Settings::default().cluster(
            &Default::default(),
            (&Default::default(), Vec::new()),
            &Default::default(),
            Default::default(),
        );
        keeps_the_contract(&mut (cluster.unwrap(), Slurm::start(&[CORES], "")));
    });
}

/// With the seconds that it has pretended to pass.
impl Farm for (Cluster, FakePbs, i64) {
    fn batch(&mut self) -> &mut dyn Batch {
        &mut self.0
    }

    fn now(&self) -> Timestamp {
        SystemClock.now() + Seconds(self.2)
    }

    fn submit(&mut self, cores: u32) {
        self.1.submit(if cores >= WIDE { "multi" } else { "batch" }, cores);
    }

    fn tick(&mut self) {
        self.2 += 1;
        self.1.schedule();
    }

    fn drain_as_administrator(&mut self) {
        self.1.state().nodes[0].is_offline = true;
    }

    fn stop_server(&mut self) {
        self.1.state().is_down = true;
    }
}

#[test]
fn the_stand_ins_for_torque_and_openpbs() {
    for flavour in [PbsFlavour::Torque2, PbsFlavour::Torque6, PbsFlavour::OpenPbs] {
        let folder = tempfile::tempdir().unwrap();
        let fake = FakePbs::start(flavour, folder.path(), &[CORES]);
        let [ordinary_property, wide_property] = ["el9", "mc"].map(|it| Some(it.to_owned()));
        let settings = pbs::Settings {
            tools_dir: Some(folder.path().into()),
            ordinary_property,
            wide_property,
            ..Default::default()
        };
        let cluster = settings.cluster(
            &Default::default(),
            (&Default::default(), Vec::new()),
            Default::default(),
        );
        keeps_the_contract(&mut (cluster.unwrap(), fake.clone(), 0));
        let mut properties = fake.state().nodes[0].properties.clone();
        properties.sort();
        assert_eq!(properties, ["avx", "el9"]);
    }
}

/// Its faults are set for times that only the last two steps reach.
const SCENARIO: &str = r#"
duration = "30d"
warm_up = "1h"
faults = [
  { kind = "admin_drain", at = "1h", lasts = "9h" },
  { kind = "collector_down", at = "2h", lasts = "9h" },
]
[[sources]]
load = "1%"
starts = "20d"
classes = [{ owner = "alice", median = "1h", sigma = 0.1 }]
"#;

impl Farm for ManualFarm<'_> {
    fn batch(&mut self) -> &mut dyn Batch {
        ManualFarm::batch(self)
    }

    fn now(&self) -> Timestamp {
        ManualFarm::now(self)
    }

    fn submit(&mut self, cores: u32) {
        ManualFarm::submit(self, Resources::new(cores, 128), Seconds::days(1));
    }

    fn tick(&mut self) {
        self.wait(Seconds(1));
    }

    fn drain_as_administrator(&mut self) {
        self.wait(Seconds::hours(1));
    }

    fn stop_server(&mut self) {
        self.wait(Seconds::hours(1));
    }
}

#[test]
fn the_simulator() {
    let setup =
        Setup::from_scenario(Scenario::parse(&format!("farm = '1x{CORES}'{SCENARIO}")).unwrap());
    keeps_the_contract(&mut ManualFarm::new(&setup));
}
