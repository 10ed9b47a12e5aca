//! polder's dashboard, charts, reports and metrics. It reads, and never decides.
//!
//! The loop hands each cycle to a [`Board`] and goes on. Requests are served on other threads from
//! that and from the journal, so none can delay it.

mod access;
mod board;
mod charts;
pub mod kit;
mod metrics;
mod pages;
mod report;
mod routes;
mod server;
mod shares;
mod subject;

pub use access::Audience;
pub use board::{Board, Explain, Status};
pub use report::{history_csv, report};
pub use server::{listen, serve};
