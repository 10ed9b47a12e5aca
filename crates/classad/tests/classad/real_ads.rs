//! Reads and matches the ads of real pools.

use std::io::Read;

use flate2::read::GzDecoder;
use polder_classad::{Ad, Expr, MatchTable, Value, matches, read_ads};
use polder_lab::{corpus, live};
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use crate::{ad, oracle};

const SLOT_FILES: [(&str, usize); 3] = [
    ("ospool-2026-status-any.long.gz", 131),
    ("cms-glideins-8.0.4-status.xml", 7),
    ("uw-8.2.6-pslot-status.long", 5),
];
const JOB_FILES: [(&str, usize); 4] = [
    ("chtc-9.9.0-job.long", 1),
    ("chtc-cream-7.4.3-history.long", 30),
    ("fermilab-2017-history.long", 2),
    ("testpool-9.7.0-q.json", 20),
];

/// Each job takes one of each line's choices. An empty choice leaves the attribute out.
const JOB_CHOICES: &str = r#"RequestCpus: 1 | 1 | 1 | 2 | 8
    RequestMemory: 100 | 800 | 2048 | ifThenElse(MemoryUsage isnt undefined, MemoryUsage, 512)
    RequestDisk: 1 | 1000 | 3000000 | TARGET.Disk
    RequestGPUs: | | | 0 | 1
    Owner: "user01" | "alice"
    ProjectName: "Project23" | "Project01" | "Other" | "Other" |
    FromJupyter: | true
    JobUniverse: 5
    GlobalJobId: "ap40.uw.osg-htc.org#1.0#1"
    RequestedCatalogs: | { "a" }
    JobDurationCategory: | "Medium" | "Long"
    DESIRED_Sites: | | | "CHTC,T2_US_Nebraska,T2_CH_CERN"
    UNDESIRED_Sites: | "CHTC"
    SingularityImage: | "docker://debian" | "/cvmfs/x.sif"
    Requirements: true | Arch == "X86_64" && TARGET.Memory >= RequestMemory | HasFileTransfer && TARGET.Disk >= RequestDisk | regexp("^[a-n]", Machine, "i") | versionGE(split(CondorVersion)[1], "24.0") | RequestGPUs =!= 1 || countMatches(Capability > 5, TARGET.AvailableGPUs) > 0"#;

/// Prints a row of 0 and 1 for each job.
const MATCH: &str = r#"
import sys, htcondor2, classad2
ads = [classad2.ClassAd(line) for line in open(sys.argv[1])]
count = int(sys.argv[2])
for job in ads[:count]: print("".join("01"[job.symmetricMatch(slot)] for slot in ads[count:]))
"#;

fn read(files: &[(&str, usize)]) -> Vec<Ad> {
    let read_file = |&(name, count): &(&str, usize)| {
        let mut bytes = std::fs::read(corpus(&format!("ads/{name}"))).expect("the file");
        if name.ends_with(".gz") {
            let packed = std::mem::take(&mut bytes);
            GzDecoder::new(&packed[..]).read_to_end(&mut bytes).expect("gzip");
        }
        let read = read_ads(&bytes).expect("ads");
        assert_eq!((read.ads.len(), read.problems), (count, vec![]), "{name}");
        read.ads
    };
    files.iter().flat_map(read_file).collect()
}

fn generated_jobs() -> impl Iterator<Item = Ad> {
    let mut rng = ChaCha8Rng::seed_from_u64(1);
    (0..300).map(move |_| {
        let attributes = JOB_CHOICES.lines().filter_map(|line| {
            let (name, choices) = line.split_once(':')?;
            let choices = choices.replace("||", "¦");
            let choice =
                choices.split('|').collect::<Vec<_>>().choose(&mut rng)?.replace('¦', "||");
            (!choice.trim().is_empty()).then(|| format!("{name} = {choice};"))
        });
        ad(&attributes.collect::<String>())
    })
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_ads_are_read_whole_and_call_only_known_functions() {
    for ad in read(&[&SLOT_FILES[..], &JOB_FILES].concat()) {
        assert!(ad.unknown_functions().is_empty(), "{:?}", ad.unknown_functions());
        assert_eq!(Ad::parse(&ad.to_string()).unwrap(), ad);
    }
}

#[test]
#[ignore = "needs real HTCondor daemons: run `cargo xtask test`"]
fn live_corpus_matches_are_those_of_htcondor() {
    live(|| {
        let jobs: Vec<_> = read(&JOB_FILES).into_iter().chain(generated_jobs()).collect();
        let mut slots = read(&SLOT_FILES);
        slots.retain(|slot| slot.eval("MyType", None, 0) == Value::from("Machine"));
        // HTCondor's clock cannot be set, so each slot's deadlines move to the present instead.
        let now = jiff::Timestamp::now().as_second();
        for slot in &mut slots {
            let age = now - slot.eval("MyCurrentTime", None, 0).as_int().unwrap();
            for name in ["GLIDEIN_ToRetire", "GLIDEIN_ToDie"] {
                if let Some(deadline) =
                    slot.get(name).and_then(Expr::as_literal).and_then(Value::as_int)
                {
                    slot.insert_value(name, deadline + age);
                }
            }
        }
        let lines: Vec<_> = jobs.iter().chain(&slots).map(Ad::to_string).collect();
        let output = oracle::python(MATCH, &lines.join("\n"), &[&jobs.len().to_string()]);
        let later = jiff::Timestamp::now().as_second();
        let rows: Vec<_> = output.stdout.trim_ascii().split(|it| *it == b'\n').collect();
        assert_eq!(rows.len(), jobs.len(), "{}", String::from_utf8_lossy(&output.stderr));

        let table = MatchTable::new(&jobs, &slots, now);
        for (j, job) in jobs.iter().enumerate() {
            for (s, slot) in slots.iter().enumerate() {
                let (ours, theirs) = (matches(job, slot, now), rows[j][s] == b'1');
                assert_eq!(table.matches(j, s), ours);
                assert!(ours == theirs || matches(job, slot, later) == theirs, "slot {s}, {job}");
            }
        }
        let matching: usize = (0..jobs.len()).map(|job| table.count(job)).sum();
        println!("{matching} of {} pairs match", jobs.len() * slots.len());
        assert!(matching > 2000);
    });
}
