//! Ads in long, JSON or XML form: they print and evaluate, and a table matches them as pairs do.

#![no_main]

use polder_classad::{AdReader, MatchTable, matches, read_ads, refusals};

const NOW: i64 = 1_800_000_000;

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    AdReader::new(bytes).keeping(["Cpus", "Name"]).for_each(drop);
    let Ok(read) = read_ads(bytes) else { return };
    let ads = &read.ads[..read.ads.len().min(4)];
    let table = MatchTable::new(ads, ads, NOW);
    for (row, job) in ads.iter().enumerate() {
        let _ = (job.to_string(), refusals(job, ads, NOW));
        job.names().for_each(|name| drop(job.eval(name, ads.last(), NOW)));
        for (column, slot) in ads.iter().enumerate() {
            assert_eq!(table.matches(row, column), matches(job, slot, NOW));
        }
    }
});
