//! The portal: an HTTP API to sectioned jobs and scratch space, and its client.
//!
//! Only the connections are asynchronous. Each request does its work on a thread of its own.

mod body;
mod caller;
mod client;
mod config;
mod json;
mod kerberos;
mod monitor;
mod pages;
mod routes;
mod serve;
mod sessions;
mod tokens;

pub use client::{Client, ClientSettings};
pub use config::PortalConfig;
pub use routes::description;
pub use serve::Portal;
pub use tokens::{Token, Tokens};
