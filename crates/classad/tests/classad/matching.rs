//! The table of matches, against single matches.

use std::collections::BTreeSet;

use polder_classad::{Ad, Budget, MatchTable, Side, matches, refusals};
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};

use crate::{NOW, ad};

/// Both sides draw on these. `#` stands for a random number, and `@` for a random name.
const VALUES: [&str; 16] = [
    "#",
    "#",
    "#",
    "#",
    "#",
    "#.5",
    "\"n#\"",
    "\"N#\"",
    "true",
    "undefined",
    "error",
    "{#}",
    "real(\"NaN\")",
    "@ + 1",
    "TARGET.@",
    "[ A = @ ].A",
];
const CLAUSES: [&str; 31] = [
    "ifThenElse(TARGET.A < #, MY.A =!= #, TARGET.B >= @ && TARGET.A + 9 > MY.A)",
    "!(TARGET.B > # && TARGET.C && TARGET.A < @)",
    "(TARGET.A > # ? TARGET.@ : !(TARGET.B < # || @))",
    "(TARGET.A > # || TARGET.B != #)",
    "(TARGET.A == # || (TARGET.B =!= MY.B || # < TARGET.C))",
    "(TARGET.C < MY.A || TARGET.A >= #)",
    "TARGET.@ >= @",
    "MY.@ < TARGET.@",
    "@ <= #",
    "# > TARGET.@",
    "TARGET.@ != \"n#\"",
    "TARGET.@ =!= \"n#\"",
    "TARGET.@ =!= MY.@",
    "TARGET.@ != #.5",
    "!(TARGET.@ is #)",
    "(TARGET.A - (MY.B ?: 0)) <= MY.A",
    "TARGET.A >= MY.A",
    "(@ > # || isUndefined(@))",
    "(TARGET.@ == \"n#\" || TARGET.A > # || @ < #)",
    "(TARGET.A < # || TARGET.A == MY.B || @)",
    "Start",
    "MY.Start",
    "(TARGET.Start ?: true)",
    "(Start ?: TARGET.A > #)",
    "((TARGET.@ > MY.A) ?: (TARGET.A < #))",
    "!MY.Start",
    "size(TARGET) > 4",
    "eval(\"@\") =!= #",
    "TARGET[\"@\"] =!= error",
    "time() > #",
    "true",
];

fn random_text(rng: &mut ChaCha8Rng, forms: &[&str]) -> String {
    let form = forms.choose(rng).expect("there are forms");
    let fill = |it| match it {
        '#' => rng.random_range(0..40).to_string(),
        '@' => char::from(rng.random_range(b'A'..=b'D')).to_string(),
        _ => it.to_string(),
    };
    form.chars().map(fill).collect()
}

/// Ads that share a few clauses and differ in their values, as those of a pool do.
fn random_ads(rng: &mut ChaCha8Rng, count: usize) -> Vec<Ad> {
    let clauses: Vec<_> = (0..4).map(|_| random_text(rng, &CLAUSES)).collect();
    let clauses: Vec<_> = clauses.iter().map(String::as_str).chain(["true"; 4]).collect();
    let values = &VALUES[..*[5, 8, 16].choose(rng).expect("there are sizes")];
    let random_ad = |_| {
        let mut text = String::new();
        for (name, share) in [("A", 0.95), ("B", 0.7), ("C", 0.5), ("D", 0.05)] {
            if rng.random_bool(share) {
                text += &format!("{name} = {};", random_text(rng, values));
            }
        }
        for name in ["Start", "Requirements"] {
            let [a, b] = [(); 2].map(|()| random_text(rng, &clauses));
            if rng.random_bool(0.97) {
                text += &format!("{name} = {a} && ({b});");
            }
        }
        ad(&text)
    };
    (0..count).map(random_ad).collect()
}

#[test]
fn the_table_agrees_with_single_matches() {
    let (mut pairs, mut matching) = (0, 0);
    for seed in 0..30 {
        let rng = &mut ChaCha8Rng::seed_from_u64(seed);
        let (job_count, slot_count) = [(8, 400), (400, 8), (66, 66)][seed as usize % 3];
        let (jobs, slots) = (random_ads(rng, job_count), random_ads(rng, slot_count));
        let table = MatchTable::new(&jobs, &slots, NOW);
        for (j, job) in jobs.iter().enumerate() {
            for (s, slot) in slots.iter().enumerate() {
                assert_eq!(
                    table.matches(j, s),
                    matches(job, slot, NOW),
                    "seed {seed}: {job} {slot}"
                );
            }
            let refused: BTreeSet<_> =
                refusals(job, &slots, NOW).unwrap().into_iter().flat_map(|it| it.slots).collect();
            assert!(refused.into_iter().eq((0..slot_count).filter(|s| !table.matches(j, *s))));
            (pairs, matching) = (pairs + slot_count, matching + table.count(j));
        }
    }
    assert!(matching > pairs / 5 && matching < pairs * 4 / 5, "{matching} of {pairs} match");
}

/// Each job has a number of its own, so that a slot's clause has to be taken apart.
#[test]
fn references_and_defaults_inside_a_clause_agree_with_single_matches() {
    let job = |it: usize| match it % 7 {
        0 => ad("Requirements = true"),
        1 => ad(&format!("A = \"n{it}\"; B = {it}; Requirements = true")),
        _ => ad(&format!("A = {it}; B = {}; Requirements = true", it * 3 % 40)),
    };
    let jobs: Vec<_> = (0..40).map(job).collect();
    let doubling =
        |level| format!("L{level} = {};", vec![format!("L{}", level + 1); 60].join("||"));
    let doubling: String = (0..6).map(doubling).collect();
    let owners = [
        "Site = TARGET.A > 20",
        "Site = TARGET.A > Least; Least = 10",
        "Site = TARGET.A > Least; Least = 30",
        "Site = TARGET.A > 20; MY = [ Site = TARGET.B < 9 ]",
        "Site = TARGET.A > 20 || Site",
        "Site = { TARGET.A }",
        "Other = 1",
        &format!("Site = L0; {doubling} L6 = TARGET.A > 35"),
    ];
    for clause in ["Site ?: true", "MY.Site ?: (TARGET.B > 20)", "!.Site", "TARGET.B < 5 || Site"] {
        let slots = owners.map(|it| ad(&format!("Requirements = {clause}; {it}")));
        let table = MatchTable::new(&jobs, &slots, NOW);
        for (j, job) in jobs.iter().enumerate() {
            for (s, slot) in slots.iter().enumerate() {
                assert_eq!(table.matches(j, s), matches(job, slot, NOW), "{clause}: {job} {s}");
            }
        }
    }
}

fn small_pool() -> Vec<Ad> {
    let slot = |(cpus, start)| {
        ad(&format!(
            "Cpus = {cpus}; Start = {start}; Fits = TARGET.RequestCpus <= MY.Cpus;
             Requirements = START && (Fits)"
        ))
    };
    [(4, "true"), (16, "true"), (2, "true"), (16, "false"), (4, "Owner == \"bob\"")]
        .map(slot)
        .into()
}

#[test]
fn slots_that_match_the_same_jobs_form_a_class() {
    let jobs = [1, 8].map(|it| ad(&format!("RequestCpus = {it}; Requirements = true")));
    let table = MatchTable::new(&jobs, &small_pool(), NOW);
    assert_eq!(table.classes(), [vec![0, 2], vec![1], vec![3, 4]]);
    assert_eq!(table.class_of(4), 2);
    assert_eq!(
        [0, 1].map(|job| Vec::from_iter(table.matching_classes(job))),
        [vec![0, 1], vec![1]]
    );
    assert_eq!(MatchTable::new(&jobs, &[], NOW).count(1), 0);
    assert_eq!(MatchTable::new(&[], &small_pool(), NOW).classes().len(), 1);
}

#[test]
fn refusals_name_each_clause_and_count_its_slots() {
    let job = ad(r#"Owner = "alice"; RequestCpus = 8; Requirements = (Cpus < 10) && true"#);
    let refusals = refusals(&job, &small_pool(), NOW).unwrap();
    let refusals: Vec<_> = refusals
        .iter()
        .map(|refusal| (refusal.side, refusal.clause.as_str(), refusal.slots.len()))
        .collect();
    let expected = [
        (Side::Slot, "TARGET.RequestCpus <= MY.Cpus", 3),
        (Side::Job, "Cpus < 10", 2),
        (Side::Slot, "Owner == \"bob\"", 1),
        (Side::Slot, "START", 1),
    ];
    assert_eq!(refusals, expected);
}

#[test]
fn a_refusal_names_the_attributes_that_leave_it_undefined() {
    let job = ad("Big = 1; Requirements = (TARGET.Big || HasCvmfs || Cpus > 8) && Cpus > 2");
    let found = refusals(&job, &small_pool(), NOW).unwrap();
    let undefined = |clause: &str| {
        found.iter().find(|it| it.clause.contains(clause)).unwrap().undefined.join(" ")
    };
    assert_eq!(["HasCvmfs", "Cpus > 2", "bob"].map(undefined), ["Big HasCvmfs", "", "Owner"]);
}

#[test]
fn costly_jobs_are_set_aside_and_change_no_other_result() {
    let slow = |it: usize| format!(r#"regexp("^(.+)*(.+)*\\1\\2(?=x{it})", TARGET.Name)"#);
    let slot = |it| {
        let name = format!("slot1@worker{it}.farm.example.org");
        ad(&format!("Name = {name:?}; Cpus = {it}; Requirements = TARGET.Project =!= {it}"))
    };
    let slots: Vec<_> = (0..60).map(slot).collect();
    let job = |it: usize| match it % 4 {
        0 => ("carol", format!("Requirements = Cpus > 3 && !{}", slow(it))),
        1 => ("dave", format!("Requirements = Cpus > 3; Project = {}", slow(it))),
        2 => (
            "alice",
            format!(r#"Project = {it}; Requirements = Cpus > 3 && regexp("r{it}", Name)"#),
        ),
        _ => ("carol", format!("Project = {it}; Requirements = Cpus > 3")),
    };
    let (owners, jobs): (Vec<_>, Vec<_>) = (0..200).map(job).map(|it| (it.0, ad(&it.1))).unzip();
    let table = MatchTable::within(Budget::new(owners), &jobs, &slots, NOW);
    for (j, job) in jobs.iter().enumerate() {
        match j % 4 {
            0 | 1 => assert!(table.is_too_costly(j) && table.count(j) == 0, "{job}"),
            _ if table.is_too_costly(j) => assert_eq!(j % 4, 3, "alice pays for nobody else"),
            _ => assert!((0..60).all(|s| table.matches(j, s) == matches(job, &slots[s], NOW))),
        }
    }
    assert_eq!(refusals(&jobs[0], &slots, NOW), None);
}
