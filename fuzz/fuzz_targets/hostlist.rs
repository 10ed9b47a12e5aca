//! Slurm's lists of hosts and of array tasks.

#![no_main]

// The module is private, and so the adapters need not be built.
#[path = "../../crates/batch/src/cluster/hostlist.rs"]
mod hostlist;

libfuzzer_sys::fuzz_target!(|text: &str| {
    for name in hostlist::expand(text).unwrap_or_default().iter().rev().take(1000) {
        assert!(!name.is_empty() && !name.contains(['[', ']', ',', ' ']), "{name:?}");
    }
    if let Some(tasks) = hostlist::Tasks::parse(text) {
        let first: Vec<_> = tasks.clone().each().take(1000).collect();
        assert_eq!(first.len() as u64, tasks.count().min(1000));
        assert!(first.into_iter().all(|task| tasks.contains(task)));
    }
});
