//! What Torque's and OpenPBS's tools print, as text, XML and JSON.

#![no_main]

// The module is private. This crate stands in for the one name that it imports from polder.
extern crate self as polder_model;
#[path = "../../crates/batch/src/pbs/records.rs"]
mod records;

pub struct Timestamp(pub i64);

libfuzzer_sys::fuzz_target!(|text: &str| {
    let lists = [
        records::from_text(text, "Job Id: "),
        records::from_text(text, ""),
        records::from_xml(text, "Job_Id"),
        records::from_json(text, "Jobs"),
        records::from_json(text, "nodes"),
    ];
    for record in lists.iter().flatten().flatten() {
        for (key, value) in record.under("") {
            let _ = (record.moment(key), records::mib(value), records::cores_in(value));
        }
    }
});
