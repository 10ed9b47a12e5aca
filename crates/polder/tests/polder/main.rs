//! The `polder` program as its users run it: offline, and on real HTCondor and Slurm daemons.

mod advise;
mod browser;
mod clock;
mod cloud;
mod cloud_limits;
mod config;
mod cost;
mod daemon;
mod dashboard;
mod drains;
mod farms;
mod figures;
mod offline;
mod openpbs;
mod pbs;
mod pool;
mod power;
mod privacy;
mod program;
mod service;
mod shapes;
mod site;
mod slurm;
mod slurm_output;
mod slurm_requests;
mod users;
