//! `polder portal`, and its tokens.

use anyhow::{Result, ensure};
use polder_model::count;
use polder_portal::{Portal, Tokens};
use serde_json::json;

use crate::cli::{self, PortalTask, TokenTask};
use crate::config::Config;
use crate::doors::account;
use crate::output::{Output, start_log};
use crate::show;

pub fn run(arguments: &cli::Portal, mut config: Config, output: Output) -> Result<()> {
    match &arguments.task {
        Some(PortalTask::Openapi) => {
            Output { json: true }.print(&polder_portal::description(), |_| "")
        }
        Some(PortalTask::Token(task)) => {
            token(task, &Tokens::new(&config.portal_state_dir()?), output)
        }
        None => {
            config.portal.listen = arguments.listen.unwrap_or(config.portal.listen);
            start_log(output);
            serve(&config)
        }
    }
}

fn serve(config: &Config) -> Result<()> {
    let portal = Portal::open(config.portal.clone(), &config.portal_state_dir()?)?;
    let desk = config.portal_desk(portal.url.clone())?;
    let running_as = account()?;
    if let Some(expected) = &config.portal.account {
        ensure!(
            *expected == running_as,
            "portal.account is {expected}, but this is {running_as}; start it as {expected}"
        );
    }
    if rustix::process::geteuid().is_root() {
        tracing::warn!(
            "HTCondor takes no jobs from root; start the portal as an account of its own"
        );
    }
    if !config.queue().is_installed() {
        tracing::warn!("condor_submit was not found, so only scratch space will work");
    }
    tracing::info!("the portal is at {}", portal.url);
    super::run::tell(&[sd_notify::NotifyState::Ready]);
    Ok(portal.serve(desk)?)
}

fn token(task: &TokenTask, tokens: &Tokens, output: Output) -> Result<()> {
    match task {
        TokenTask::Create { user, expires } => {
            let (token, secret) = tokens.create(user, *expires)?;
            let made = json!({ "id": token.id, "user": token.user, "expires": token.expires, "token": secret });
            output.print(&made, |_| &secret)
        }
        TokenTask::List => output.print(&tokens.list()?, |tokens| match &tokens[..] {
            [] => "There are no tokens. `polder portal token create USER` makes one.".into(),
            tokens => {
                let rows = tokens.iter().map(|it| {
                    [it.id.clone(), it.user.clone(), it.created.to_string(), it.expires.to_string()]
                });
                show::table(["Id", "User", "Made", "Expires"], 0..0, rows)
            }
        }),
        TokenTask::Revoke { which } => output.print(&tokens.revoke(which)?, |tokens| {
            format!("Revoked {}.", count(tokens.len(), "token"))
        }),
    }
}
