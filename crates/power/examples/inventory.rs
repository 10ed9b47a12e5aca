//! Prints the machines that some inventory files list.

use std::path::PathBuf;
use std::process::ExitCode;

fn main() -> ExitCode {
    let files: Vec<_> = std::env::args_os().skip(1).map(PathBuf::from).collect();
    match polder_power::read_inventory(&files) {
        Ok(machines) => {
            machines.iter().for_each(|machine| println!("{machine:?}"));
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
