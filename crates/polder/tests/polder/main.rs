//! The `polder` program as its users run it: offline, and on real HTCondor daemons.

mod cloud;
mod config;
mod cost;
mod daemon;
mod offline;
mod pool;
mod power;
mod program;
mod users;
