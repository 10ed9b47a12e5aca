//! `polder generate`: the files that packages and editors take from the program itself.

use std::fs;

use anyhow::{Context, Result};
use clap::CommandFactory;
use serde_json::json;

use crate::cli::{Cli, Generate};
use crate::config;
use crate::output::Output;

pub fn run(what: &Generate, output: Output) -> Result<()> {
    let text = match what {
        Generate::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(*shell, &mut Cli::command(), "polder", &mut script);
            String::from_utf8(script)?
        }
        Generate::Man { folder } => {
            let write = || {
                fs::create_dir_all(folder)
                    .and_then(|()| clap_mangen::generate_to(Cli::command(), folder))
            };
            write().with_context(|| format!("cannot write to {}", folder.display()))?;
            format!("Wrote the man pages to {}.", folder.display())
        }
        Generate::Schema => return Output { json: true }.print(&config::schema(), |_| ""),
        Generate::Reference => config::reference(),
    };
    output.print(&json!({ "text": text }), |_| &text)
}
