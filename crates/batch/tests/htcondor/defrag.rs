//! Importing condor_defrag's config.

use polder_batch::htcondor::{ImportError, import_defrag};
use polder_lab::corpus;
use polder_model::{HoldPolicy, Imported, Limit};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

const PLAIN: &str = "\
DEFRAG_DRAINING_MACHINES_PER_HOUR = 30
DEFRAG_MAX_CONCURRENT_DRAINING = 6
DEFRAG_MAX_WHOLE_MACHINES = 20
DEFRAG_WHOLE_MACHINE_EXPR = Cpus == TotalCpus || Cpus >= 8
DEFRAG_REQUIREMENTS = PartitionableSlot && Machine =!= \"a.test\" && Machine != \"b.test\"
";

fn import(text: &str) -> Imported {
    import_defrag(text.as_bytes()).expect("a valid config")
}

fn policy(imported: &Imported) -> HoldPolicy {
    let mut file: toml::Table = imported.config.parse().expect("valid TOML");
    file.remove("holds").expect("a [holds] table").try_into().expect("a valid policy")
}

#[test]
fn width_limits_and_exclusions_are_carried_over() {
    let imported = import(PLAIN);
    let policy = policy(&imported);
    let limits = (policy.max_idle_cores, policy.max_nodes);
    assert_eq!((policy.min_cores, limits), (8, (Some(Limit::Count(48)), Some(Limit::Count(20)))));
    assert_eq!(
        ["a.test", "b.test", "c.test"].map(|it| policy.exclude.matches(it)),
        [true, true, false]
    );
    assert_eq!(imported.warnings.len(), 1, "{:?}", imported.warnings);
}

#[test]
fn the_config_language_is_read_as_htcondor_reads_it() {
    let elaborate = r#"
        # Parameters with names that match DEFRAG:
        use FEATURE : PartitionableSlot
        defrag_draining_machines_per_hour=$(RATE:30)
        DEFRAG.DEFRAG_MAX_CONCURRENT_DRAINING = $(Few) * 2
        DEFRAG_MAX_CONCURRENT_DRAINING = 99
        few = 3
        DEFRAG_MAX_WHOLE_MACHINES = 1
        if defined FEW
          DEFRAG_MAX_WHOLE_MACHINES = 20
        else
          DEFRAG_MAX_WHOLE_MACHINES = 2
        endif
        DEFRAG_WHOLE_MACHINE_EXPR @=end
          ((Cpus == TotalCpus)
          # A comment.
          || (7 < MY.Cpus))
        @end
        DEFRAG_REQUIREMENTS = PartitionableSlot && Offline =!= True
        DEFRAG_REQUIREMENTS = ($(DEFRAG_REQUIREMENTS)) && \
          # Machine =!= "c.test" && \
          !stringListMember(Machine, "a.test, b.test")
        DEFRAG_RANK =
        DEFRAG_LOG = $(LOG)/DefragLog
    "#;
    assert_eq!(import(elaborate), import(PLAIN));
    let windows = format!("\u{feff}{}", PLAIN.replace('\n', "\r\n"));
    let utf16: Vec<_> = windows.encode_utf16().flat_map(u16::to_le_bytes).collect();
    assert_eq!([import(&windows), import_defrag(&utf16).unwrap()], [import(PLAIN), import(PLAIN)]);
}

#[test]
fn traps_and_losses_are_warned_of() {
    for (line, warning) in [
        ("DEFRAG_DRAINING_MACHINES_PER_HOUR = 0", "is 0, so condor_defrag drains nothing"),
        ("DEFRAG_INTERVAL = 7200", "makes condor_defrag drain nothing"),
        ("DEFRAG_SCHEDULE = graceful", "has no effect"),
        ("DEFRAG_DRAINING_SCHEDULE = Fast", "kill running jobs"),
        ("DEFRAG_MAX_WHOLE_MACHINES = $(ELSEWHERE)", "does not give $(ELSEWHERE)"),
        ("DEFRAG_MAX_WHOLE_MACHINES = $INT(N)", "does not give $INT("),
        ("DEFRAG_MAX_WHOLE_MACHINES = 0", "stops all draining"),
        ("DEFRAG_WHOLE_MACHINE_EXPR = Cpus == TotalSlotCpus", "for want of a width"),
        ("DEFRAG_REQUIREMENTS = Machine != \"a\" || Rack == \"&&\"", "|| Rack == \"&&\"` is not"),
        ("DEFRAG_MAX_WHOLE_MACHINE = 3", "check its spelling"),
        ("if version > 9\nDEFRAG_MAX_WHOLE_MACHINES = 3\nendif", "line 6 is taken as true"),
        ("include : more.conf", "included files are not read"),
    ] {
        let warnings = import(&format!("{PLAIN}{line}")).warnings;
        assert!(warnings.iter().any(|it| it.contains(warning)), "{line}: {warnings:?}");
    }
}

#[test]
fn what_cannot_be_read_is_refused_with_its_line() {
    let doubling = format!("A = x\n{}", "A = $(A)$(A)\n".repeat(60));
    for (text, message) in [
        (
            "DEFRAG_MAX_WHOLE_MACHINES = 20 # few",
            "line 6: DEFRAG_MAX_WHOLE_MACHINES must be a number",
        ),
        ("DEFRAG_REQUIREMENTS = (a", "line 6: DEFRAG_REQUIREMENTS is not a ClassAd expression"),
        ("DEFRAG_RANK @=end\n1", "line 6: this block has no closing @end"),
        ("DEFRAG_RANK = $(A)\nA = $(DEFRAG_RANK)", "line 6: its macros nest"),
        ("if true", "line 6: this `if` has no `endif`"),
        ("our settings", "line 6: \"our settings\" is not NAME = VALUE"),
        (&doubling, "megabytes"),
    ] {
        let error = import_defrag(format!("{PLAIN}{text}").as_bytes()).unwrap_err().to_string();
        assert!(error.contains(message), "{error}");
    }
    assert_eq!(import_defrag(b"START = true"), Err(ImportError::NoKnobs));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn any_config_gives_a_valid_policy_or_an_error(
        text in r#"((DEFRAG_REQUIREMENTS|DEFRAG_WHOLE_MACHINE_EXPR|DEFRAG_MAX_WHOLE_MACHINES|A) (=|=|=|@=) (\$\(A\)|\$\(|Cpus >= |Machine != "[a*é{]"|[0-9]{1,12}| && |[-()"\\é]){1,3}\n){1,3}"#
    ) {
        if let Ok(imported) = import_defrag(text.as_bytes()) {
            prop_assert!(policy(&imported).min_cores >= 2);
        }
    }
}

#[test]
#[ignore = "needs POLDER_CORPUS"]
fn corpus_a_sites_config_is_imported() {
    let file = std::fs::read(corpus("configs/defrag-hep-puppet.conf")).unwrap();
    let imported = import_defrag(&file).unwrap();
    let policy = policy(&imported);
    assert_eq!((policy.min_cores, policy.max_idle_cores), (8, Some(Limit::Count(64))));
    for name in ["StartJobs", "DEFRAG_SCHEDULE", "DEFRAG_RANK"] {
        assert!(imported.warnings.iter().any(|warning| warning.contains(name)), "{name}");
    }
}
