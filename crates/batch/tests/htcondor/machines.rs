//! Managed machines, from saved ads and from fake tools.

use std::fs;

use polder_batch::Adapter;
use polder_batch::htcondor::{HtCondor, SavedPower, snapshot_from_saved};
use polder_control::{Batch, Remembered};
use polder_model::{ListedMachine, Reach, Resources, Snapshot, Timestamp};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::fake_tools::{Fake, look};
use crate::saved::{jobs, slot};
use crate::{close, demand_of, fitting, fitting_machines, outcomes, policy, reopen, sleep};

const PCS: &str = "[[machines]]\nnames = [\"pc*\"]\n";
const TWO_SYSTEMS: &str = r#"
[[machines]]
names = ["pc*"]
[[machines.personalities]]
name = "windows"
attributes.OpSys = "windows"
switch_command = ["true"]
[[machines.personalities]]
name = "linux"
attributes.OpSys = "LINUX"
hostname = "{host}-vm.test"
switch_command = ["true"]
"#;
const OFFLINE: &str = "Offline = true";
const BUSY: &str = "Cpus = 7\nChildCpus = {1}";
const CLOSED: &str = "State = \"Drained\"\nDraining = true\nDrainReason = \"polder:polder@test\"\nRequirements = false";

/// An empty machine of 8 cores, heard from at 5000.
fn pc(host: &str, lines: &str) -> String {
    let own = format!(
        "Machine = \"{host}\"\nCpus = 8\nMemory = 16000\nDisk = 1024000\nOpSys = \"WINDOWS\""
    );
    slot(&format!("slot1@{host}"), &format!("{own}\n{lines}"))
}

fn listed(name: &str, mac: u8) -> ListedMachine {
    let reach = Reach { mac: Some(polder_model::Mac([2, 0, 0, 0, 0, mac])), ..Reach::default() };
    ListedMachine { name: name.into(), reach, ..ListedMachine::default() }
}

fn read(config: &str, listed: Vec<ListedMachine>, slots: &[String], jobs: &[String]) -> Snapshot {
    let power = SavedPower::new(&policy(config), listed, Vec::new()).expect("the policy is usable");
    let (status, queue) = (slots.concat(), jobs.concat());
    snapshot_from_saved(status.as_bytes(), queue.as_bytes(), Some(Timestamp(5000)), power)
        .expect("valid ads")
}

fn needing(batch: &str, requirements: &str) -> String {
    jobs(batch, &format!("Requirements = {requirements}"))
}

fn awake(snapshot: &Snapshot) -> Vec<&str> {
    snapshot
        .machines
        .iter()
        .filter(|machine| machine.presence.is_some())
        .map(|it| &*it.name)
        .collect()
}

fn totals(snapshot: &Snapshot, machine: &str, personality: usize) -> Vec<(u32, u32)> {
    let offers =
        &snapshot.machine(machine).expect("it is managed").personalities[personality].offers;
    offers.iter().map(|offer| (offer.total.cores, offer.total.memory_mib)).collect()
}

/// A fake pool whose collector and startd show these slots.
fn showing(fake: &Fake, slots: &str) {
    ["slots", "whole", "direct"].iter().for_each(|query| fake.answers(query, slots));
}

fn managing(fake: &Fake, config: &str) -> HtCondor {
    fake.does("drain", "echo Sent request");
    fake.adapter().with_power(&policy(config), Vec::new()).expect("the policy is usable")
}

#[test]
fn a_sleeping_ad_is_an_offer_and_never_a_node() {
    let silent = "LastHeardFrom = 4000";
    let slots = [
        pc("pc1", ""),
        pc("pc2", &format!("{CLOSED}\n{OFFLINE}")),
        pc("pc3", "Absent = true"),
        pc("pc4", silent),
        pc("pc5", &format!("{silent}\n{BUSY}")),
        pc("pc6", "HibernationLevel = 3\nTotalSlotCpus = 16"),
        pc("server", silent),
    ];
    let whole = jobs("whole", "RequestCpus = TARGET.TotalSlotCpus");
    let seen =
        read(PCS, vec![], &slots, &[jobs("any", ""), jobs("wide", "RequestCpus = 9"), whole]);
    assert_eq!(awake(&seen), ["pc1", "pc5"]);
    assert_eq!(fitting(&seen, demand_of(&seen, "any")[0]), ["pc1", "pc5", "server"]);
    assert_eq!(seen.machines[4].presence.as_ref().unwrap().nodes, [1]);
    assert_eq!(fitting_machines(&seen, "whole", 0).len(), 6);
    assert!(demand_of(&seen, "whole")[0].whole_node);
    assert_eq!(fitting_machines(&seen, "wide", 0), ["pc6"]);
    assert_eq!(seen.machines[1].personalities[0].offers[0].class, seen.nodes[0].class);
}

#[test]
fn an_offer_is_judged_unattended_and_by_the_time_of_now() {
    let desktop = "State = \"Owner\"\nKeyboardIdle = 3\nLoadAvg = 2.0\nStart = KeyboardIdle > 900 && LoadAvg < 0.3";
    // Both were last seen at 00:01 UTC on Thursday, and it is now 01:23.
    let at_night = |minute| {
        format!(
            "{OFFLINE}\nMyCurrentTime = 60\nClockMin = {minute}\nClockDay = 4\nStart = ClockMin < 120 && ClockDay == 4"
        )
    };
    let slots = [pc("pc1", desktop), pc("pc2", &at_night(1)), pc("pc3", &at_night(61))];
    let seen = read(PCS, vec![], &slots, &[jobs("any", "")]);
    assert_eq!(fitting_machines(&seen, "any", 0), ["pc1", "pc2"]);
    assert!(seen.demand[0].fits.contains(seen.machines[0].personalities[0].offers[0].class));
    assert_eq!(fitting(&seen, &seen.demand[0]), [""; 0]);
}

#[test]
fn only_a_key_pressed_after_the_boot_is_a_person() {
    for (lines, expected) in [
        ("KeyboardIdle = 60\nDaemonStartTime = 1000", true),
        ("KeyboardIdle = 4000\nConsoleIdle = 60", true),
        ("State = \"Owner\"", true),
        ("KeyboardIdle = 58\nDaemonStartTime = 4940", false),
        ("KeyboardIdle = 900\nConsoleIdle = -1", false),
        ("KeyboardIdle = 5000", false),
    ] {
        let seen = read(PCS, vec![], &[pc("pc1", lines)], &[]);
        assert_eq!(seen.machines[0].presence.as_ref().unwrap().has_person, expected, "{lines}");
    }
}

#[test]
fn listed_machines_are_found_in_the_pool() {
    let at = |address: &str| {
        format!("MyAddress = \"<{address}>\"\nHardwareAddress = \"02:00:00:00:00:99\"")
    };
    let slots = [
        pc("pc1.test", &at("127.0.0.1:9")),
        pc("PC2.test", "HardwareAddress = \"00:00:00:00:00:00\""),
        pc("pc3.test", "MyAddress = \"<[::1]:9?addrs=[--1]-9+127.0.0.3-9>\""),
        pc("pc4.a", ""),
        pc("pc4.b", ""),
        pc("pc5.test", ""),
    ];
    let names = ["PC1.TEST", "pc2", "127.0.0.3", "pc4", "pc5", "pc6", "printer"];
    let inventory = names.iter().zip(1..).map(|(name, mac)| listed(name, mac)).collect();
    let seen = read(&format!("exclude = [\"pc5.test\"]\n{PCS}"), inventory, &slots, &[]);
    let found: Vec<_> = seen
        .machines
        .iter()
        .map(|machine| (&*machine.name, machine.reach.mac.map_or(0, |mac| mac.0[5])))
        .collect();
    assert_eq!(
        found,
        [("PC2.test", 2), ("pc1.test", 1), ("pc3.test", 3), ("pc4.a", 0), ("pc4.b", 0), ("pc6", 6)]
    );
    assert!(seen.notices.iter().any(|notice| notice.contains("the inventory means by pc4")));
}

#[test]
fn an_entry_of_the_inventory_is_never_given_to_another_machine() {
    let card = |mac: u8, ip: u8| {
        format!("HardwareAddress = \"02:00:00:00:00:0{mac}\"\nMyAddress = \"<127.0.0.{ip}:9>\"")
    };
    let slots = [
        ("pc1.farm", 1, 1),
        ("pc2.farm", 2, 2),
        ("pc3.farm", 3, 3),
        ("pc4.farm", 4, 4),
        ("pc5.farm", 4, 5),
    ]
    .map(|(host, mac, ip)| pc(host, &card(mac, ip)));
    let mut inventory =
        vec![listed("pc1.storage", 0), listed("pc7.farm", 7), listed("127.0.0.3", 8)];
    (inventory[0].reach.mac, inventory[1].reach.address) = (None, "127.0.0.2".parse().ok());
    inventory.iter_mut().for_each(|it| it.reach.bmc = Some("elsewhere".into()));
    let seen = read(PCS, inventory, &slots, &[]);
    let awake = seen.machines.iter().filter(|machine| machine.presence.is_some());
    let reaches: Vec<_> =
        awake.map(|it| (it.reach.mac.map(|mac| mac.0[5]), it.reach.bmc.is_some())).collect();
    assert_eq!(reaches, [Some(1), Some(2), Some(3), None, None].map(|mac| (mac, false)));
    for notice in ["pc1.storage is taken to be another", "several machines advertise"] {
        assert!(seen.notices.iter().any(|it| it.contains(notice)), "{:?}", seen.notices);
    }
}

#[test]
fn a_keyboard_that_cannot_be_seen_may_hide_a_person() {
    for (config, lines, expected) in [
        ("", "", true),
        ("", "KeyboardIdle = 5200\nDaemonStartTime = 1000", true),
        ("", "KeyboardIdle = 4000\nDaemonStartTime = 1000", false),
        ("keyboard_idle = 0", "", false),
    ] {
        let seen = read(&format!("{PCS}{config}"), vec![], &[pc("pc1", lines)], &[]);
        assert_eq!(
            seen.machines[0].presence.as_ref().unwrap().may_hide_person,
            expected,
            "{lines}"
        );
    }
}

#[test]
fn a_closed_host_that_goes_on_reporting_does_not_displace_its_guest() {
    let slots =
        [pc("pc1.test", CLOSED), pc("pc1-vm.test", "OpSys = \"LINUX\"\nLastHeardFrom = 4900")];
    let seen = read(TWO_SYSTEMS, vec![], &slots, &[]);
    assert_eq!((seen.machines[0].personality, &*seen.nodes[0].name), (1, "pc1-vm.test"));
}

#[test]
fn an_open_guest_that_does_not_answer_is_not_taken_for_empty() {
    let fake = Fake::new();
    let mut condor = managing(&fake, TWO_SYSTEMS);
    let guest = pc("pc1-vm.test", "OpSys = \"LINUX\"\nLastHeardFrom = 4970");
    showing(&fake, &(pc("pc1.test", "") + &guest));
    look(&mut condor, 5000);
    fake.answers("direct", &pc("pc1.test", ""));
    assert!(outcomes(&mut condor, [close("pc1.test")])[0].contains("pc1-vm.test"));
    assert_eq!(fake.calls("drain -"), [""; 0]);
}

#[test]
fn a_machine_never_seen_is_modelled_on_the_best_that_is_known() {
    let sized = |name, os: &str| ListedMachine {
        cores: Some(2),
        memory_mib: Some(4096),
        os: Some(os.into()),
        ..listed(name, 1)
    };
    let inventory = || vec![sized("pc7", "Windows 11"), sized("pc8", "Ubuntu"), listed("pc9", 9)];
    let queue = [
        needing("office", "HasOffice"),
        needing("linux", "OpSys == \"LINUX\""),
        needing("named", "Machine == \"pc7\""),
    ];
    let seen = read(PCS, inventory(), &[], &queue);
    assert_eq!([totals(&seen, "pc7", 0), totals(&seen, "pc9", 0)], [vec![(2, 4096)], vec![]]);
    assert_eq!(fitting_machines(&seen, "linux", 0), ["pc8"]);

    let seen = read(PCS, inventory(), &[pc("pc1", "HasOffice = true")], &queue);
    assert_eq!([totals(&seen, "pc7", 0), totals(&seen, "pc9", 0)], [[(2, 4096)], [(8, 16000)]]);
    assert_eq!(fitting_machines(&seen, "office", 0), ["pc1", "pc7", "pc9"]);
    assert_eq!(fitting_machines(&seen, "named", 0), ["pc7"]);

    let seen = read(TWO_SYSTEMS, inventory(), &[pc("pc1", "")], &queue);
    assert_eq!(
        seen.machines.iter().map(|machine| machine.personality).collect::<Vec<_>>(),
        [0, 0, 1, 0]
    );
    assert_eq!(fitting_machines(&seen, "linux", 1), ["pc1", "pc7", "pc8"]);
}

#[test]
fn an_ad_file_stands_for_a_personality_or_is_refused_with_its_cause() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let config = format!("{TWO_SYSTEMS}ad_file = {:?}", file.path());
    fs::write(&file, "\u{feff}Cpus = 3\r\nMemory = 6000\r\nHasGcc = true\r\n").unwrap();
    let seen =
        read(&config, vec![], &[pc("pc1", "")], &[needing("gcc", "HasGcc && OpSys == \"LINUX\"")]);
    assert_eq!(
        (totals(&seen, "pc1", 1), fitting_machines(&seen, "gcc", 1)),
        (vec![(3, 6000)], vec!["pc1"])
    );
    let refusal =
        |config: &str| SavedPower::new(&policy(config), vec![], vec![]).err().unwrap().to_string();
    for (text, cause) in [
        ("", "holds no slot's ad"),
        ("Cpus = 1", "lacks a usable Memory"),
        ("Cpus = 1\nMemory = (", "line 2: Memory"),
        (&pc("a", ""), "its OpSys is \"WINDOWS\", but the personality's is \"LINUX\""),
        (&["a", "b"].map(|it| pc(it, "OpSys = \"linux\"")).concat(), "several machines"),
    ] {
        fs::write(&file, text).unwrap();
        assert!(refusal(&config).contains(cause), "{}", refusal(&config));
    }
    assert!(refusal(&TWO_SYSTEMS.replace("{host}", "pc")).contains("must have {name} or {host}"));
}

#[test]
fn a_guest_under_its_own_name_is_its_host_in_another_personality() {
    let guest = |host, lines: &str| {
        pc(host, &format!("OpSys = \"LINUX\"\nHardwareAddress = \"02:00:00:00:00:99\"\n{lines}"))
    };
    let older = |lines| format!("LastHeardFrom = 4900\n{lines}");
    let slots = [
        pc("pc1.test", &older("")),
        guest("PC1-vm.test", ""),
        pc("pc2.test", ""),
        guest("pc2-vm.test", &older(BUSY)),
        pc("pc3.test", &older("")),
        guest("pc3-vm.test", OFFLINE),
        pc("pc4.test", ""),
        guest("pc4-vm.test", ""),
    ];
    let seen = read(&format!("exclude = [\"pc4.test\"]\n{TWO_SYSTEMS}"), vec![], &slots, &[]);
    let describe = |it: &polder_model::Machine| {
        let nodes =
            it.presence.iter().flat_map(|it| &it.nodes).map(|node| &*seen.nodes[*node].name);
        format!("{} {} {:?} {:?}", it.name, it.personality, it.reach.mac, nodes.collect::<Vec<_>>())
    };
    assert_eq!(
        seen.machines.iter().map(describe).collect::<Vec<_>>(),
        [
            r#"pc1.test 1 None ["PC1-vm.test"]"#,
            r#"pc2.test 0 None ["pc2-vm.test", "pc2.test"]"#,
            "pc3.test 1 None []"
        ]
    );
    assert_eq!(seen.nodes.len(), 5);
}

#[test]
fn whole_ads_are_remembered_and_only_a_real_change_is_news() {
    let fake = Fake::new();
    let mut condor = managing(&fake, PCS);
    let mut news = |time, lines: &str| {
        let lines = format!("LastHeardFrom = {time}\nDaemonStartTime = {}\n{lines}", time / 100);
        fake.answers("slots", &pc("pc1", &lines));
        fake.answers("whole", &pc("pc1", &format!("Rare = 1\nStart = TARGET.Site =!= 2\n{lines}")));
        look(&mut condor, time);
        (fake.calls("member(Machine").len(), condor.inventory_news())
    };
    assert_eq!(news(5000, "").1.len(), 1);
    assert_eq!(news(5001, ""), (0, vec![]));
    let noise =
        format!("{BUSY}\nKeyboardIdle = 1\nJobStarts = 9\nMips = 7\nTotalSlotDisk = 1000000");
    assert_eq!(news(5100, &noise), (1, vec![]));
    assert_eq!(news(5200, CLOSED), (0, vec![]));
    let (_, records) = news(5300, "Rare = 2");

    fake.answers("slots", "");
    fake.answers("groups-a", &needing("rare", "Rare == 2"));
    let mut restarted = managing(&fake, PCS);
    let damaged = Remembered {
        machine: "pc2".into(),
        record: records[0].record[..200].into(),
        ..records[0].clone()
    };
    restarted.restore_inventory([records, vec![damaged]].concat());
    let seen = look(&mut restarted, 9000);
    assert_eq!((awake(&seen), fitting_machines(&seen, "rare", 0)), (vec![], vec!["pc1"]));
    assert!(seen.notices[0].contains("record of pc2 is damaged"), "{:?}", seen.notices);
    assert!(fake.calls("-group-by").last().unwrap().contains(",site"));
    assert_eq!(restarted.inventory_news(), []);
}

#[test]
fn the_last_personality_survives_a_restart() {
    let fake = Fake::new();
    let mut condor = managing(&fake, TWO_SYSTEMS);
    let mut records = Vec::new();
    for (time, host, system) in [
        (5000, "pc1.test", "WINDOWS"),
        (5100, "pc1-vm.test", "LINUX"),
        (5200, "pc1.test", "WINDOWS"),
    ] {
        showing(&fake, &pc(host, &format!("OpSys = \"{system}\"\nLastHeardFrom = {time}")));
        look(&mut condor, time);
        records.extend(condor.inventory_news());
        // The first ad lingers, and is uncovered when the machine shuts down.
        showing(&fake, &pc("pc1.test", ""));
        let mut restarted = managing(&fake, TWO_SYSTEMS);
        restarted.restore_inventory(records.clone());
        let seen = look(&mut restarted, time);
        let is_linux = system == "LINUX";
        assert_eq!((seen.machines.len(), seen.machines[0].personality), (1, is_linux.into()));
        assert_eq!(seen.nodes.is_empty(), is_linux);
    }
    assert_eq!(records.len(), 3);
}

#[test]
fn a_version_1_record_stays_readable() {
    let record = "htcondor 1\nhost pc1\nseen 10\nmac 02:00:00:00:00:01\naddress 127.0.0.1\nnode 1 2048 100 0 4\n\
                  Cpus = 1\nMemory = 2048\nDisk = 102400\nRequirements = true\nend";
    let records =
        vec![Remembered { machine: "pc1".into(), personality: "".into(), record: record.into() }];
    let power = SavedPower::new(&policy(PCS), vec![], records).unwrap();
    let seen = snapshot_from_saved(b"", jobs("any", "").as_bytes(), None, power).unwrap();
    assert_eq!(
        (totals(&seen, "pc1", 0), fitting_machines(&seen, "any", 0)),
        (vec![(4, 8192)], vec!["pc1"])
    );
    assert_eq!(
        seen.machines[0].personalities[0].offers[0].fixed_slot,
        Some(Resources { disk_mib: 100, ..Resources::new(1, 2048) })
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_record_is_used_or_reported(
        lines in prop::collection::vec("node( [0-9]{1,10}){3,5}|(Cpus|Machine|Requirements) = [a-c1(\"é]{0,3}|seen -?[0-9]{1,19}|.{0,4}", 0..5),
    ) {
        let record = format!("htcondor 1\nhost pc1\nseen 1\nnode 0 0 0 0 0\n{}\nend", lines.join("\n"));
        let records = vec![Remembered { machine: "pc1".into(), personality: "windows".into(), record }];
        let power = SavedPower::new(&policy(TWO_SYSTEMS), vec![listed("pc2", 2)], records).unwrap();
        let seen = snapshot_from_saved(b"", jobs("any", "").as_bytes(), None, power).unwrap();
        prop_assert_ne!(seen.machine("pc1").is_some(), seen.notices.iter().any(|notice| notice.contains("damaged")));
    }
}

#[test]
fn a_large_pool_is_remembered_a_part_at_a_time() {
    let fake = Fake::new();
    showing(&fake, &(0..250).map(|it| pc(&format!("pc{it}"), "")).collect::<String>());
    let mut condor = managing(&fake, PCS);
    for expected in [200, 50, 0] {
        assert_eq!(fitting_machines(&look(&mut condor, 5000), "a", 0).len(), 250);
        assert_eq!(condor.inventory_news().len(), expected);
    }
}

#[test]
fn a_job_between_two_cycles_is_noticed_and_a_drain_is_not_taken_for_one() {
    let fake = Fake::new();
    let mut condor = managing(&fake, PCS);
    for (starts, changed, expected) in
        [(0, 4000, None), (1, 4100, Some(4100)), (1, 4200, Some(4100)), (2, 4300, Some(4300))]
    {
        showing(
            &fake,
            &pc("pc1", &format!("JobStarts = {starts}\nEnteredCurrentState = {changed}")),
        );
        let presence = look(&mut condor, 5000).machines.remove(0).presence.unwrap();
        assert_eq!(presence.busy_at, expected.map(Timestamp));
    }
}

#[test]
fn nothing_is_drained_unless_it_is_remembered_empty_and_the_machine_meant() {
    let fake = Fake::new();
    let mut condor = managing(&fake, PCS);
    showing(&fake, &pc("pc1", ""));
    fake.does("whole", "exit 1");
    look(&mut condor, 5000);
    assert!(outcomes(&mut condor, [close("pc1")])[0].contains("has not been read yet"));
    fake.answers("whole", &pc("pc1", ""));
    let fixed = |state: &str| {
        pc("pc1", "PartitionableSlot = false")
            + &pc("pc1", &format!("PartitionableSlot = false\nState = \"{state}\""))
    };
    for (answer, cause) in [
        (pc("pc1", BUSY), "has a job"),
        (fixed("Claimed"), "has a job"),
        (fixed("Matched"), "has a job"),
        (fixed("Owner"), "a person"),
        (pc("pc2", ""), "shows no slot of it"),
        (String::new(), "shows no slot of it"),
    ] {
        fake.answers("direct", &answer);
        let [closed, asleep] = outcomes(&mut condor, [close("pc1"), sleep("pc1")]);
        assert!(closed.contains(cause) && asleep.starts_with("not tried"), "{closed}; {asleep}");
    }
    assert_eq!(outcomes(&mut condor, [close("server")]), ["\"server\" is not a managed machine"]);
    assert_eq!((fake.calls("drain -").len(), condor.inventory_news().len()), (0, 1));
}

#[test]
fn a_close_that_fails_on_one_startd_reopens_the_others() {
    let fake = Fake::new();
    let mut condor = managing(&fake, PCS);
    let startd =
        |name: &str, lines: &str| pc("pc1", &format!("Name = \"slot1@{name}@pc1\"\n{lines}"));
    showing(&fake, &(startd("a", "") + &startd("b", "")));
    look(&mut condor, 5000);
    let (open, closed) =
        (startd("a", ""), startd("a", &format!("{CLOSED}\nDrainingRequestId = \"7\"")));
    let (other, its) = (startd("b", ""), "*b@pc1*");
    fake.does("direct", &format!("case $words in {its}) echo '{other}';; *) if [ -e $folder/drained ]; then echo '{closed}'; else echo '{open}'; fi;; esac"));
    fake.does("drain", "case $words in *b@pc1) echo 'check expression is false' >&2; exit 1;; esac; touch $folder/drained; echo Sent request");
    assert_eq!(
        outcomes(&mut condor, [close("pc1")]),
        ["\"pc1\" has just been taken by a job or a person"]
    );
    assert_eq!(fake.calls("-cancel"), ["drain -cancel -request-id 7 slot1@a@pc1"]);
    look(&mut condor, 9000);
    assert!(outcomes(&mut condor, [reopen("pc1")])[0].contains("taken to be asleep"));
    assert_eq!(fake.calls("-direct"), [""; 0]);
}

#[test]
fn standing_is_read_only_as_far_as_the_policy_needs_it() {
    let fake = Fake::new();
    showing(&fake, &pc("pc1", ""));
    fake.answers("groups-a", &jobs("a", "JobPrio = -3\nFlockTo = \"other\""));
    fake.answers("groups-b", &jobs("b", "AccountingGroup = \"Phys.alice\""));
    fake.answers("userprio", "<none> 1.0\nalice@test 500.0\nphys.alice@test 7.5");
    fake.does("config_val", "echo Not defined");
    let strict = format!("wake = {{ min_job_priority = 0, max_user_priority = 10 }}\n{PCS}");
    let standings = |seen: Snapshot| {
        let each = seen.demand.iter().map(|demand| {
            (demand.standing.job_priority, demand.standing.user_priority, demand.standing.can_flock)
        });
        (each.collect::<Vec<_>>(), seen.gaps.len())
    };
    look(&mut fake.adapter(), 5000);
    let calls = fake.calls("").join("\n").to_lowercase();
    assert!(
        ["jobprio", "flockto", "keyboardidle", "flock_", "member("]
            .iter()
            .all(|it| !calls.contains(it))
    );
    assert_eq!(
        standings(look(&mut managing(&fake, PCS), 5000)),
        (vec![(0, Some(500.0), true), (0, Some(7.5), false)], 0)
    );
    assert_eq!(fake.calls("jobprio"), [""; 0]);
    fake.does("userprio", "exit 1");
    fake.does("config_val", "echo other");
    assert_eq!(
        standings(look(&mut managing(&fake, &strict), 5000)),
        (vec![(-3, None, true), (0, None, true)], 1)
    );
    assert!(!fake.calls("jobprio").is_empty());
    assert_eq!(look(&mut managing(&fake, PCS), 5000).gaps, []);
}

#[test]
fn a_schedd_that_did_not_say_whether_it_flocks_is_soon_asked_again() {
    let fake = Fake::new();
    showing(&fake, &pc("pc1", ""));
    let mut condor = managing(&fake, PCS);
    for (time, script, expected) in
        [(5000, "exit 1", false), (5030, "echo other", true), (5060, "exit 1", true)]
    {
        fake.does("config_val", script);
        assert_eq!(look(&mut condor, time).demand[0].standing.can_flock, expected, "{time}");
    }
}

#[test]
fn why_counts_each_sleeper_once_in_its_nearest_personality() {
    let fake = Fake::new();
    showing(&fake, &[pc("pc1", OFFLINE), pc("pc2", &format!("{OFFLINE}\nHasGcc = true"))].concat());
    let mut condor = managing(&fake, TWO_SYSTEMS);
    look(&mut condor, 5000);
    fake.answers("jobs-a", &jobs("a", "ClusterId = 7\nProcId = 0\nRequestMemory = 65536\nRequirements = HasGcc && OpSys == \"LINUX\" && TARGET.Memory >= RequestMemory"));
    let why = condor.explain_job("7.0").unwrap().to_string();
    let lines: Vec<_> = why.lines().map(str::trim).collect();
    assert_eq!(
        lines[0],
        "job 7.0 is waiting; 0 of 0 nodes would take it if empty, and 0 of 2 sleeping machines if woken"
    );
    assert!(lines[1].starts_with("2 sleeping machines ruled out by memory: the job asks for 64 GiB, and the largest of them has 16000 MiB"), "{why}");
    assert!(
        lines.contains(
            &"1 sleeping machine ruled out by the job's clause HasGcc, in which HasGcc is undefined"
        ),
        "{why}"
    );
}
