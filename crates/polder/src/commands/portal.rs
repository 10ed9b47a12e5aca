//! `polder portal`, and its tokens.

use anyhow::{Context, Result, ensure};
use polder_model::count;
use polder_portal::{Portal, Token, Tokens};
use serde_json::{Value, json};

use crate::apis::account;
use crate::cli::{self, PortalTask, TokenTask};
use crate::config::Config;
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
            let listen = arguments.listen.map_or(Some(config.portal.listen), |it| it.0);
            config.portal.listen =
                listen.context("the portal must listen; give --listen an address")?;
            start_log(output);
            serve(&config)
        }
    }
}

fn serve(config: &Config) -> Result<()> {
    let portal = Portal::open(config.portal.clone(), &config.portal_state_dir()?)?;
    let service = config.portal_desk(portal.url.clone())?;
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
    Ok(portal.serve(service)?)
}

fn token(task: &TokenTask, tokens: &Tokens, output: Output) -> Result<()> {
    match task {
        TokenTask::Create { user, expires } => {
            let (token, secret) = tokens.create(user, *expires)?;
            let mut made = for_json(&token);
            made["token"] = secret.as_str().into();
            output.print(&made, |_| &secret)
        }
        TokenTask::List => print_tokens(&tokens.list()?, output, |tokens| match tokens {
            [] => "There are no tokens. `polder portal token create USER` makes one.".into(),
            tokens => {
                let rows = tokens.iter().map(|token| {
                    [
                        token.id.clone(),
                        token.user.clone(),
                        token.created_at.to_string(),
                        token.expires_at.to_string(),
                    ]
                });
                show::table(["Id", "User", "Made", "Expires"], 0..0, rows)
            }
        }),
        TokenTask::Revoke { which } => print_tokens(&tokens.revoke(which)?, output, |tokens| {
            format!("Revoked {}.", count(tokens.len(), "token"))
        }),
    }
}

fn for_json(Token { id, user, created_at, expires_at, .. }: &Token) -> Value {
    json!({ "id": id, "user": user, "created_at": created_at, "expires_at": expires_at })
}

fn print_tokens(tokens: &[Token], output: Output, text: fn(&[Token]) -> String) -> Result<()> {
    let list: Vec<_> = tokens.iter().map(for_json).collect();
    output.print(&json!({ "tokens": list }), |_| text(tokens))
}
