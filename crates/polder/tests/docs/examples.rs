//! Has polder load every TOML block. The words after the fence say what a block is:
//!
//! - `toml`: a whole config.
//! - `toml continued`: more of the last config on its page.
//! - `toml scenario`: a file for `simulate`.
//! - `toml prices`: a file for `cost`.
//! - `toml job`: a project's options for `job submit`.

use crate::folder::Folder;
use crate::pages::{assert_none, pages};

#[test]
fn every_toml_block_is_loaded() {
    let (mut faults, mut loaded) = (Vec::new(), 0);
    for page in pages() {
        let mut config = String::new();
        for block in page.blocks() {
            let Some(kind) = block.info.strip_prefix("toml") else { continue };
            let folder = Folder::new();
            folder.write("polder.toml", "");
            folder.write("example.toml", &block.text);
            let failure = match kind.trim() {
                "scenario" => folder.failure(&["simulate", "--scenario", "example.toml"]),
                "prices" => folder.failure(&["cost", "example.toml"]),
                "job" => {
                    folder.write("polder-job.toml", &block.text);
                    folder.failure(&["job", "submit", ".", "--local", "--dry-run", "--", "true"])
                }
                kind @ ("" | "continued") => {
                    if kind.is_empty() {
                        config.clear();
                    }
                    config.push_str(&block.text);
                    folder.write("polder.toml", &config);
                    folder.failure(&["setup", "cloud"])
                }
                _ => Some("after toml, write continued, scenario, prices, job or nothing".into()),
            };
            faults.extend(failure.map(|said| format!("{}: {said}", page.place(block.line))));
            loaded += 1;
        }
    }
    assert!(loaded > 0, "the docs have no TOML");
    assert_none(faults);
}
