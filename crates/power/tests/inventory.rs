//! Inventory files as people save them.

// Helpers fail as the tests that call them do.
#![allow(clippy::unwrap_used)]

use polder_model::{ListedMachine, Mac, Reach};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// The files are called `a`, `b` and so on.
fn read<T: AsRef<[u8]>>(contents: &[T]) -> Result<Vec<ListedMachine>, String> {
    let folder = tempfile::tempdir().unwrap();
    let write = |(name, content): (char, &T)| {
        let path = folder.path().join(name.to_string());
        std::fs::write(&path, content).unwrap();
        path
    };
    let files: Vec<_> = ('a'..).zip(contents).map(write).collect();
    let prefix = format!("{}/", folder.path().display());
    polder_power::read_inventory(&files).map_err(|error| error.to_string().replace(&prefix, ""))
}

fn pc1() -> ListedMachine {
    let reach = Reach { mac: Some(Mac([0x52, 0x54, 0, 0xab, 1, 2])), ..Default::default() };
    ListedMachine { name: "pc1".into(), reach, ..Default::default() }
}

#[test]
fn every_column_is_read() {
    let table = "Room,OS,Idle power (W),GPUs,RAM,CPU,Cores,iDRAC,IP address,MAC Address,Host Name\n\
                 B1,Windows 11,45.5 W,1,16 GB,i5,4,https://bmc1.test/,192.0.2.1,525400AB0102,pc1";
    let expected = ListedMachine {
        name: "pc1".into(),
        reach: Reach {
            address: "192.0.2.1".parse().ok(),
            bmc: Some("bmc1.test".into()),
            ..pc1().reach
        },
        cores: Some(4),
        memory_mib: Some(16_384),
        gpus: Some(1),
        os: Some("Windows 11".into()),
        idle_watts: Some(45.5),
    };
    assert_eq!(read(&[table]), Ok(vec![expected]));
}

#[test]
fn tables_read_the_same_however_they_were_saved() {
    let expected = Ok(vec![ListedMachine { memory_mib: Some(7680), ..pc1() }]);
    for table in [
        "name,mac,memory (GB)\npc1,52:54:00:ab:01:02,7.5",
        "name,mac,memory (MB)\npc1,52:54:00:ab:01:02,7.68E+03",
        "\u{feff}sep=;\r\nName;MAC;RAM in GiB\r\npc1;52-54-00-AB-01-02;7,5\r\n;;\r\n",
        "Lab PCs, by name\r\rmemory_mb\tComputer\tmac\r7 680\t pc1 \t'5254.00ab.0102\r7680\tTotal\r",
        "host,mac,ram,gpus,notes\n# old,x\npc1,=\"525400ab0102\",\"7,5G\",n/a,\"a\nb\"\nAs of May",
        "#name|mac|Memory [MB]\npc1|52:54:0:ab:1:2|7,680.0\n#name|mac|Memory [MB]\n",
    ] {
        assert_eq!(read(&[table]), expected, "{table}");
        let wide = format!("\u{feff}{}", table.trim_start_matches('\u{feff}'));
        let wide: Vec<_> = wide.encode_utf16().flat_map(u16::to_le_bytes).collect();
        assert_eq!(read(&[wide]), expected, "{table} in UTF-16");
    }
}

#[test]
fn an_ethers_line_gives_a_name_or_an_address() {
    let machines = read(&["# mac\thost\n52:54:0:ab:1:2\tpc1 # window\n\n2:0:0:0:0:1 192.0.2.9"]);
    let [unnamed, named] = machines.unwrap().try_into().unwrap();
    assert_eq!(named, pc1());
    assert_eq!((&*unnamed.name, unnamed.reach.address), ("192.0.2.9", "192.0.2.9".parse().ok()));
    assert_eq!(read(&["# none yet\n"]), Ok(vec![]));
}

#[test]
fn one_machine_in_two_files_is_merged_under_its_fullest_name() {
    let mut expected = ListedMachine { name: "pc1.lab.test".into(), cores: Some(4), ..pc1() };
    expected.reach.address = "192.0.2.1".parse().ok();
    for files in [
        ["52:54:0:ab:1:2 PC1", "name,ip,cores\npc1.lab.test,192.0.2.1,4"],
        ["52:54:0:ab:1:2 192.0.2.1", "name,ip,cores\npc1.lab.test,192.0.2.1,4"],
        ["52:54:0:ab:1:2 192.0.2.1", "name,mac,cores\npc1.lab.test,525400ab0102,4"],
    ] {
        assert_eq!(read(&files), Ok(vec![expected.clone()]), "{files:?}");
    }
    assert_eq!(read(&["2:0:0:0:0:1 pc1.a.test\n2:0:0:0:0:2 pc1.b.test"]).unwrap().len(), 2);
}

#[test]
fn a_repeat_names_both_lines() {
    assert_eq!(
        read(&["\n2:0:0:0:0:1 pc1", "name,mac\n\n\npc2,02-00-00-00-00-01"]).unwrap_err(),
        "b, line 4: the MAC address 02:00:00:00:00:01 of pc2 is also that of pc1 (a, line 2); \
         correct one of them"
    );
    assert_eq!(
        read(&["name,cores\npc1,4\nPC1,8"]).unwrap_err(),
        "a, line 3: the number of cores of PC1 is 8 here, but 4 in a, line 2; correct one of them"
    );
}

#[test]
fn mistakes_name_their_line_and_cause() {
    for (text, line, cause) in [
        ("# lab\n52:54:00:ab:01 pc1", 2, "not a MAC address"),
        ("2:0:0:0:0:1 pc1\n2:0:0:0:0:2", 2, "followed by one name"),
        ("2:0:0:0:0:1 pc1\n2:0:0:0:0:1 192.0.2.1", 2, "is also that of"),
        ("2:0:0:0:0:1 192.0.2.300", 1, "not a host name"),
        ("pc1,2:0:0:0:0:1", 1, "a header"),
        ("mac,cores\n2:0:0:0:0:1,4", 1, "no column names"),
        ("name,mac,MAC address", 1, "mean the same"),
        ("name;mac\npc1;5,254E+11", 2, "spreadsheet"),
        ("name,mac\npc1,2000000001", 2, "spreadsheet"),
        ("name,mac\n,2:0:0:0:0:1", 2, "has no name"),
        ("name,mac\npc1; 2:0:0:0:0:1", 2, "not a host name"),
        ("name,bmc\npc1,b.test\npc2,B.test", 3, "is also that of"),
        ("name,ram\npc1,16", 2, "no known unit"),
        ("name,ram (MB)\npc1,16", 2, "check its unit"),
        ("name;ram (MB)\npc1;16.384", 2, "decimals or thousands"),
        ("name,cores\npc1,2.5", 2, "whole number"),
        ("name,watts\npc1,45,5", 2, "more cells"),
        ("name,os,notes\npc1,a,\"x\ny\"\npc2,a,\"open\npc3,a,", 4, "quotation mark"),
    ] {
        let error = read(&[text]).unwrap_err();
        assert!(
            error.starts_with(&format!("a, line {line}: ")) && error.contains(cause),
            "{error}"
        );
    }
    assert!(read(&[""]).unwrap_err().contains("is empty"));
    assert!(read(&[b"PK\x03\x04\0"]).unwrap_err().contains("save it as CSV"));
    assert!(read(&[vec![b'\n'; (32 << 20) + 1]]).unwrap_err().contains("larger than"));
}

#[test]
fn a_word_in_place_of_a_number_is_quoted() {
    for column in ["Idle watts", "RAM (GB)"] {
        let error = read(&[format!("Name,{column}\npc1,NaN")]).unwrap_err();
        assert!(error.contains("\"NaN\" is not a number"), "{error}");
    }
}

#[test]
fn only_the_usual_spellings_are_mac_addresses() {
    for text in [
        "52:54-00:ab:01:02",
        "+2:54:00:ab:01:02",
        "052:54:00:ab:01:02",
        "52:54:00:ab:01:",
        "52:54:00:ab:01:02:03",
        "5254.ab.0102",
        "00:00:00:00:00:00",
        "ff:ff:ff:ff:ff:ff",
    ] {
        assert!(text.parse::<Mac>().is_err(), "{text}");
    }
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn every_spelling_gives_the_same_mac_address(bytes: [u8; 6]) {
        let [a, b, c, d, e, f] = bytes.map(|byte| format!("{byte:02X}"));
        for text in [
            Mac(bytes).to_string(),
            bytes.map(|byte| format!("{byte:x}")).join(":"),
            format!("{a}-{b}-{c}-{d}-{e}-{f}"),
            format!("{a}{b}.{c}{d}.{e}{f}"),
            format!("{a}{b}{c}{d}{e}{f}"),
        ] {
            prop_assert_eq!(text.parse(), Ok(Mac(bytes)));
        }
    }

    #[test]
    fn any_text_gives_sound_machines_or_names_one_of_its_lines(
        header in "(|name,mac\n|host;ram;watts\n|ip,cores,bmc\n)",
        body in "(pc1|2:0:0:0:0:1|::1|GB|é|[-19.,;\"'= #\n]){0,12}",
    ) {
        let text = header + &body;
        prop_assume!(!text.trim().is_empty());
        match read(&[&text]) {
            Ok(all) => prop_assert!(all.iter().all(|it| polder_model::is_host_name(&it.name))),
            Err(error) => {
                let mut lines = 1..=text.lines().count();
                prop_assert!(lines.any(|it| error.starts_with(&format!("a, line {it}:"))), "{}", error);
            }
        }
    }
}
