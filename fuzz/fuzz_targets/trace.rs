//! A trace in any format, plain or gzipped.

#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    // An error quotes the input, so wording it can go wrong too.
    let _ = polder_traces::read_trace_from(bytes).map_err(|error| error.to_string());
});
