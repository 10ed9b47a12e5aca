//! The ways to give `simulate` a farm, and several traces.

use polder_lab::corpus;
use serde_json::json;

use crate::program::{Site, assert_has};

const JOBS: &str = "submit,wait,runtime,cores,gpus\n1700000000,50,600,1,0\n1700000010,10,600,4,2\n";

/// The nodes, cores and GPUs of a farm file.
fn read(farm: &[u8]) -> [u64; 3] {
    let site = Site::new();
    site.write("jobs.csv", JOBS);
    site.write("farm", farm);
    let result = site.json("simulate --trace jobs.csv --farm farm");
    ["nodes", "cores", "gpus"].map(|key| result[key].as_u64().expect("a count"))
}

#[test]
fn a_farm_is_the_same_however_it_was_saved() {
    for farm in [
        "name,cores,memory (GiB),gpus\nn1,16,64,0\nn2,16,64,0\ng1,8,256,4\n",
        "\u{feff}Our farm;;\r\n\r\nCount;CPUs;GPUs\r\n2;16;\r\n1;8;4\r\n;;\r\nTotal;40;4\r\n",
        "Node\tCores\tGPUs\nn[1-2]\t16\t0\ng1\t8\t4\n",
        "NODELIST CPUS MEMORY GRES\nn1 16 64000 (null)\nn1 16 64000 (null)\nn2 16 64000 (null)\ng1 8 256000 gpu:a100:4(S:0-1)\n",
        "n[1-2] 16 64000 (null)\ng1 8 256000 gpu:4\n",
        "NodeName=n1 CPUTot=16 RealMemory=64000 Gres=(null)\nNodeName=n2 CPUTot=16\n\nNodeName=g1\n   CPUTot=8\n   Gres=gpu:4\n",
        "n1\n     state = free\n     np = 16\n\nn2\n     state = down\n     np = 16\n\ng1\n     state = free\n     np = 8\n     gpus = 4\n",
    ] {
        assert_eq!(read(farm.as_bytes()), [3, 40, 4], "{farm}");
    }
}

#[test]
fn a_listing_that_hides_the_nodes_sizes_is_refused_with_the_command_to_use() {
    let site = Site::new();
    site.write("jobs.csv", JOBS);
    for listing in [
        "PARTITION AVAIL TIMELIMIT NODES STATE NODELIST\nmain* up infinite 2 idle n[1-2]\n",
        "NODELIST NODES CPUS MEMORY\nn[1-2] 2 8+ 16000+\n",
    ] {
        site.write("farm", listing);
        assert_has(&site.error("simulate --trace jobs.csv --farm farm"), &["sinfo -N -o"]);
    }
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_listings_give_their_farms() {
    for (file, farm) in [
        ("samples/slurm/scontrol-show-nodes-oneline.txt", [4, 32, 0]),
        ("samples/slurm/scontrol-show-nodes.json", [4, 32, 0]),
        ("samples/slurm/sinfo-N-long.txt", [4, 32, 0]),
        ("samples/pbs/openpbs-live/pbsnodes-av.txt", [3, 24, 2]),
        ("samples/pbs/openpbs-live/pbsnodes-av.json", [3, 24, 2]),
        ("samples/pbs/torque-2012-pbsnodes-a.txt", [5, 44, 0]),
        ("traces/metacentrum-wagap-2013.swf.machines", [68, 2176, 0]),
    ] {
        assert_eq!(read(&std::fs::read(corpus(file)).unwrap()), farm, "{file}");
    }
}

#[test]
fn several_traces_are_one_history_with_its_recorded_waits() {
    let site = Site::new();
    site.write("a.csv", JOBS);
    site.write("b.csv", "Submit;Wait;Run time;Cores\n1700000500;90;60;1\n");
    let result = site.json("simulate --trace a.csv --trace b.csv --trace ./a.csv --farm 1x8:2gpu");
    let recorded = &result["recorded"];
    assert_eq!(
        [&result["jobs_read"], &recorded["wait_mean_s"], &recorded["wait_by_cores_s"]],
        [&json!(3), &json!(50.0), &json!(30.0)]
    );
    let without_gpus = site.json("simulate --trace a.csv --farm 1x8");
    assert_eq!(without_gpus["skipped"][0]["reason"], "too_many_gpus");
}
