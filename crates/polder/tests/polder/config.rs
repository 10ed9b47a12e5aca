//! The config file, and the commands that write config.

use crate::program::{Site, assert_has};

#[test]
fn init_writes_a_valid_config_and_never_overwrites_one() {
    let site = Site::new();
    site.ok("init");
    assert_has(&site.run("check").stdout, &["polder.toml is valid"]);
    site.write("polder.toml", "interval = \"1m\"");
    assert_has(&site.error("init"), &["already there", "--force"]);
    assert_eq!(std::fs::read_to_string(site.path("polder.toml")).unwrap(), "interval = \"1m\"");
}

#[test]
fn a_wrong_config_names_its_file_line_and_key_and_changes_nothing() {
    for (config, expected) in [
        ("# a comment\n[holds]\nmax_idle = 5\n", "polder.toml:3: holds.max_idle: unknown field"),
        (
            "[holds]\r\n\r\nmax_wide_share = 50\r\n",
            "polder.toml:3: holds.max_wide_share: \"50\" is not a percentage",
        ),
        ("interval = \"soon\"", "polder.toml:1: interval: \"soon\" is not"),
        ("interval = \"0s\"", "polder.toml:1: interval: must be from 1s"),
        ("[holds]\nexclude = [\n  \"a\",\n  7,\n]", "polder.toml:4: holds.exclude: invalid type"),
        (
            "[holds]\nmin_memory = 16",
            "polder.toml:2: holds.min_memory: \"16\" is not a size with its unit",
        ),
        ("[holds.float]\nwidth = 1", "polder.toml:2: holds.float.width: must be 2 or more"),
        ("[hold]\n", "polder.toml:1: hold: unknown field"),
        (
            "[power.calendars.term]\nhours = [\"Mon\"]\ntime_zone = \"Europe/Hudders\"",
            "polder.toml:3: power.calendars.term.time_zone: ",
        ),
        (
            "[[power.machines]]\nnames = [\"a\"]\nno_wake = [\"term\"]",
            "polder.toml:3: power.machines.no_wake: there is no calendar",
        ),
        (
            "[[power.machines]]\nnames = [\"a\"]\n\n[[power.machines]]\nspares = 1",
            "polder.toml:4: ",
        ),
        ("[[power.machines]]\nnames = [\"a\"]\nwake = \"ipmi\"", "bmc"),
        (
            "[[power.machines]]\nnames = [\"a\"]\nwake = \"command\"\nwake_command = [\"./wake\", \"{name}\"]",
            "wake does not exist",
        ),
        ("[htcondor]\ncollector = cm.example.org", "polder.toml:2: htcondor.collector: "),
    ] {
        let site = Site::new();
        site.write("polder.toml", config);
        assert_has(&site.error("run --act"), &[expected]);
        assert!(!site.path("state").exists());
    }
}

#[test]
fn a_malformed_or_repeated_mac_address_names_its_line() {
    for (ethers, expected) in [
        ("52:54:00:00:00:01 pc1\n52:54:00:00:00 pc2\n", ["ethers, line 2", "52:54:00:00:00"]),
        ("52:54:00:00:00:01 pc1\n\n52:54:0:0:0:1 pc2\n", ["line 3", "line 1"]),
    ] {
        let site = Site::new().with("POLDER_BATCH", "htcondor");
        site.write(
            "polder.toml",
            "[power]\ninventory_files = [\"ethers\"]\nmachines = [{ names = [\"pc*\"] }]",
        );
        site.write("ethers", ethers);
        assert_has(&site.error("run --act"), &expected);
        assert!(!site.path("state").exists());
    }
}

#[test]
fn a_config_saved_on_windows_reads_the_same() {
    let text = "\u{feff}[holds]\r\nmin_cores = 6\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    let site = Site::new();
    site.write("polder.toml", "[holds]\nmin_cores = 6\n");
    let expected = site.ok("setup schedd");
    assert_has(&expected, &["6"]);
    for content in [text.as_bytes(), &utf16] {
        site.write("polder.toml", content);
        assert_eq!(site.ok("setup schedd"), expected);
    }
}

#[test]
fn deep_nesting_in_a_config_is_refused() {
    let site = Site::new();
    site.write("polder.toml", format!("interval = {}", "[".repeat(100_000)));
    assert_has(&site.error("plan"), &["polder.toml:1"]);
}

#[test]
fn setup_worker_needs_neither_a_pool_nor_a_sound_config() {
    let site = Site::new();
    site.write("polder.toml", "nonsense");
    assert_has(&site.ok("setup worker"), &["PolderHoldUntil", "START"]);
}

#[test]
fn setup_prints_what_the_power_lever_needs() {
    let site = Site::new();
    assert_has(&site.ok("setup negotiator"), &["NEGOTIATOR_DEPTH_FIRST = true"]);
    assert_has(&site.ok("setup hibernation"), &["HIBERNATE = ", "PolderSleepUntil"]);
}

#[test]
fn an_imported_defrag_config_is_a_valid_polder_config() {
    let site = Site::new();
    let knobs = "DEFRAG_DRAINING_MACHINES_PER_HOUR = 30\nDEFRAG_MAX_CONCURRENT_DRAINING = 6\n\
                 DEFRAG_WHOLE_MACHINE_EXPR = Cpus >= 4\nDEFRAG_RANK = -Cpus\n";
    site.write("defrag.conf", knobs);
    let ran = site.run("import defrag defrag.conf");
    assert_has(&ran.stdout, &["min_cores = 4", "max_idle_cores = 24"]);
    assert_has(&ran.stderr, &["DEFRAG_RANK"]);
    site.write("polder.toml", ran.stdout);
    assert_has(&site.run("check").stdout, &["polder.toml is valid"]);
    assert_has(&site.error("import defrag missing.conf"), &["cannot read missing.conf"]);
}
