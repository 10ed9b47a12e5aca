//! A pool whose collector holds thousands of copies of one real, busy worker.

use std::fs;

use anyhow::Result;
use polder_batch::htcondor::worker_config;
use polder_lab::{Pool, wait_for};

pub const NODES: usize = 3000;
const MODEL: &str = "model.test";

/// As HTCondor's defaults, or rarer, so that the daemons' own work is not taken for polder's.
const QUIET: &str = "\
NEGOTIATOR_SLOT_CONSTRAINT = false
NEGOTIATOR_SUBMITTER_CONSTRAINT = false
NEGOTIATOR_INTERVAL = 3600
NEGOTIATOR_CYCLE_DELAY = 3600
NEGOTIATOR_UPDATE_INTERVAL = 300
SCHEDD_INTERVAL = 300
SCHEDD_MIN_INTERVAL = 5
PERIODIC_EXPR_INTERVAL = 3600
UPDATE_INTERVAL = 300
CLASSAD_LIFETIME = 7200
MAX_JOBS_PER_SUBMISSION = 100000
";

pub struct Clones {
    pub pool: Pool,
    partitionable: String,
    address: String,
}

impl Clones {
    /// Each copy has eight dynamic slots, and advertises `address`.
    pub fn start(address: &str) -> Result<Self> {
        let pool = Pool::start("");
        pool.add_worker("model", 8, &worker_config());
        pool.submit(
            "alice",
            "arguments = 7200\nbatch_name = running\nrequest_memory = 2000\nqueue 8",
        );
        let ads = |constraint| pool.run(&["condor_status", "-long", "-constraint", constraint]);
        wait_for("the model to be full", 120, || {
            pool.lines(&["condor_status", "-af", "Activity"])
                .iter()
                .filter(|it| *it == "Busy")
                .count()
                == 8
        });
        let (partitionable, dynamic) = (ads("PartitionableSlot"), ads("DynamicSlot"));
        pool.reconfigure("central", QUIET);
        let clones = Self { pool, partitionable, address: address.to_owned() };
        clones.advertise(
            &(0..NODES)
                .map(|number| clones.slot(number, "") + &renamed(&dynamic, number))
                .collect::<String>(),
        )?;
        wait_for("the collector to take them", 300, || {
            clones.pool.lines(&["condor_status", "-af", "SlotID"]).len() == (NODES + 1) * 9
        });
        Ok(clones)
    }

    pub fn advertise(&self, ads: &str) -> Result<()> {
        fs::write("/tmp/clones", ads)?;
        self.pool.run(&["condor_advertise", "-multiple", "UPDATE_STARTD_AD", "/tmp/clones"]);
        Ok(())
    }

    /// The ad of a copy's partitionable slot. `lines` replace its own.
    pub fn slot(&self, number: usize, lines: &str) -> String {
        let is_kept = |line: &&str| {
            !line.is_empty()
                && !["MyCurrentTime", "LastHeardFrom"].iter().any(|it| line.starts_with(it))
        };
        let ad: Vec<_> = self.partitionable.lines().filter(is_kept).collect();
        let (disk, address) = (800_000_000 + number * 1009, &self.address);
        format!(
            "{}\nMyAddress = \"{address}\"\nDisk = {disk}\nTotalSlotDisk = {}.0\n{lines}\n",
            renamed(&ad.join("\n"), number),
            disk + 8192
        )
    }
}

pub fn name(number: usize) -> String {
    format!("n{number:04}.test")
}

fn renamed(ads: &str, number: usize) -> String {
    ads.replace(MODEL, &name(number))
}
