//! Reading GCPM's config.

use polder_cloud::import_gcpm;
use polder_model::{Market, Megabytes};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;

const SITE: &str = include_str!("../../../../examples/gcpm.yml");

fn policy(config: &str) -> CloudPolicy {
    let mut table: toml::Table = toml::from_str(config).expect("it is TOML");
    table.remove("cloud").expect("it has a cloud").try_into().expect("it is valid")
}

#[test]
fn every_setting_is_carried_over_or_warned_of() {
    let imported = import_gcpm(SITE.as_bytes()).unwrap();
    let cloud = policy(&imported.config);
    assert_eq!(
        (cloud.max_cores, &*cloud.prefix, cloud.is_primary("prod01")),
        (Some(1000), "gcp-wn", true)
    );
    assert_eq!(&*cloud.join.allow_list.unwrap().static_workers[0], "wn-static-1");
    let [cache, single, multi] = &cloud.templates[..] else { panic!() };
    assert!(cache.required && cache.market() == Market::OnDemand && &*cache.name == "squid");
    assert_eq!((single.market(), single.off_timer), (Market::Spot, Some(Seconds(600))));
    let shape = &single.shapes[0];
    assert_eq!(
        (shape.memory, shape.swap, shape.max_machines, shape.spares),
        (Megabytes(2560), Some(Megabytes(2560)), Some(400), 1)
    );
    assert_eq!(multi.start.as_deref(), Some("TARGET.RequestCpus == 8"));
    assert_eq!(multi.extra["minCpuPlatform"], "Intel Skylake");
    assert_eq!(multi.extra["disks"][0]["interface"], "NVME");
    assert_eq!(multi.extra["tags"]["items"][0], "worker");
    assert!(multi.startup_hook.starts_with("echo 'it''s up'\n"));
    assert_eq!(multi.gcpm_image.as_ref().unwrap().password_bucket.as_deref(), Some("example-pool"));
    for key in ["log_level", "starup_cmd", "no prices", "pool's password"] {
        assert!(imported.warnings.iter().any(|warning| warning.contains(key)), "{key}");
    }
}

#[test]
fn a_file_as_windows_saves_it_gives_the_same() {
    let clean = import_gcpm(SITE.as_bytes());
    let crlf = format!("\u{feff}{}", SITE.replace('\n', "\r\n"));
    let wide: Vec<u8> = crlf.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!(import_gcpm(crlf.as_bytes()), clean);
    assert_eq!(import_gcpm(&wide), clean);
}

#[test]
fn what_gcpm_would_ignore_or_confuse_is_named() {
    for (from, to, expected) in [
        ("max_cores", "max_core", "GCPM ignores; polder applies it"),
        ("max_cores: 1000", "max_cores: 0", "nothing would limit test workers"),
        ("log_level", "oatuh_file", "oatuh_file is left out"),
        ("log_level", "log_levle", "\"log_levle\" is left out"),
        ("core: 8\n    mem: 20000", "core: 1\n    mem: 4000", "same core count"),
        (
            "minCpuPlatform: Intel Skylake",
            "scheduling: {preemptible: false}",
            "scheduling is left out",
        ),
        ("core: 8", "core: 7", "custom-7-20224 cannot exist"),
        ("core: 8", "core: eight", "entry 2 of machines: core is \"eight\""),
        ("project: example-project", "", "project is missing"),
    ] {
        let said = import_gcpm(SITE.replace(from, to).as_bytes())
            .map_or_else(|it| it, |it| it.warnings.join("\n"));
        assert!(said.contains(expected), "{to}: {said}");
    }
    assert!(import_gcpm(b"").unwrap_err().contains("no settings"));
}

#[test]
#[ignore = "needs the corpus: set POLDER_CORPUS and run `cargo xtask test`"]
fn corpus_the_example_in_gcpms_readme_is_refused_with_the_way_to_mend_it() {
    let example = std::fs::read(polder_lab::corpus("configs/gcpm-readme-example.yml")).unwrap();
    let error = import_gcpm(&example).unwrap_err();
    assert!(error.contains("line 5") && error.contains("Write `machines:` once"), "{error}");
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn a_damaged_file_gives_a_valid_config_or_an_error(at in 0..SITE.len(), cut in 0..20_usize, noise in "[-:&*\\[\\]{}\"' \n0-9a-z]{0,6}") {
        let damaged = [&SITE[..at], &noise, &SITE[(at + cut).min(SITE.len())..]].concat();
        if let Ok(imported) = import_gcpm(damaged.as_bytes()) {
            prop_assert_eq!(polder_cloud::validate(&policy(&imported.config)), Ok(()));
        }
    }
}
