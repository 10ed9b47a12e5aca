//! The `polder` program as its users run it: offline, and on real HTCondor and Slurm daemons.

mod cloud;
mod config;
mod cost;
mod daemon;
mod offline;
mod pbs;
mod pool;
mod power;
mod program;
mod slurm;
mod users;
