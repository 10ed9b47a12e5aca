//! The `polder` program as its users run it: offline, and on real HTCondor and Slurm daemons.

mod browser;
mod cloud;
mod config;
mod cost;
mod daemon;
mod dashboard;
mod offline;
mod pbs;
mod pool;
mod power;
mod program;
mod service;
mod slurm;
mod slurm_output;
mod users;
