//! A simulated farm that runs polder's real loop, and the tools to compare it with.
