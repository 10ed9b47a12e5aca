//! What Torque's and OpenPBS's tools print, as text, XML and JSON.

#![no_main]

// The modules are private. This crate stands in for the few names that they import from polder.
extern crate self as polder_model;
extern crate self as polder_process;
#[path = "../../crates/batch/src/pbs/forms.rs"]
mod forms;
#[path = "../../crates/batch/src/pbs/records.rs"]
mod records;

use forms::Form;

pub struct Timestamp(pub i64);

/// Short inputs are split too.
pub fn shares(amount: usize, _least: usize) -> usize {
    1 + amount % 3
}

pub fn in_parallel<T, R>(items: &[T], work: impl Fn(&T) -> R) -> Vec<R> {
    items.iter().map(work).collect()
}

libfuzzer_sys::fuzz_target!(|text: &str| {
    for form in [
        Form::Text { heading: "Job Id: " },
        Form::Text { heading: "" },
        Form::Xml { name_key: "Job_Id" },
        Form::Json { section: "Jobs" },
        Form::Json { section: "nodes" },
    ] {
        form.read(text, |(), record| {
            for (key, value) in record.under("") {
                let _ = (record.moment(key), records::mib(value), polder_formats::pbs::cores_in(value));
            }
        });
    }
});
