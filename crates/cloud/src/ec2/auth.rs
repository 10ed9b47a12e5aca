//! AWS credentials, from the one source that the config names, and signing with them.

use std::path::Path;
use std::time::SystemTime;

use aws_credential_types::Credentials as Keys;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4::SigningParams;
use polder_model::{CloudError, Credentials, Provider};
use polder_process::{Runner, read_small};
use serde_json::Value;

use crate::driver::denied;
use crate::secret::{MAX_CREDENTIALS_BYTES, from_command};

const FORM: (&str, &str) = ("content-type", "application/x-www-form-urlencoded; charset=utf-8");

pub fn credentials(provider: &Provider, runner: &Runner) -> Result<Keys, CloudError> {
    match &provider.credentials {
        Some(Credentials::File { path, profile, .. }) => {
            from_file(path, profile.as_deref().unwrap_or("default"))
        }
        Some(Credentials::Command { command }) => {
            let printed: Value =
                serde_json::from_str(&from_command(command, runner)?).unwrap_or_default();
            let source = format!("the JSON that {} prints", command.program.display());
            keys(["AccessKeyId", "SecretAccessKey", "SessionToken"], &source, |key| {
                Some(printed[key].as_str()?.to_owned())
            })
        }
        Some(Credentials::Environment {}) => {
            let names = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"];
            keys(names, "polder's environment", |name| std::env::var(name).ok())
        }
        _ => Err(denied("the config gives no credentials that AWS takes")),
    }
}

fn from_file(path: &Path, profile: &str) -> Result<Keys, CloudError> {
    let bytes = read_small(path, MAX_CREDENTIALS_BYTES).map_err(denied)?;
    let text = encoding_rs::UTF_8.decode(&bytes).0;
    let is_its_header = |line: &&str| {
        let name = line.strip_prefix('[').and_then(|rest| rest.split(']').next()).map(str::trim);
        name.is_some_and(|name| name.strip_prefix("profile ").unwrap_or(name).trim() == profile)
    };
    let lines = text.lines().map(str::trim).skip_while(|line| !is_its_header(line)).skip(1);
    let settings =
        lines.take_while(|line| !line.starts_with('[')).filter_map(|line| line.split_once('='));
    let names = ["aws_access_key_id", "aws_secret_access_key", "aws_session_token"];
    keys(names, &format!("[{profile}] in {}", path.display()), |name| {
        let (_, value) = settings.clone().find(|(key, _)| key.trim().eq_ignore_ascii_case(name))?;
        value.split_whitespace().next().map(str::to_owned)
    })
}

fn keys(
    [id, secret, session]: [&str; 3],
    source: &str,
    get: impl Fn(&str) -> Option<String>,
) -> Result<Keys, CloudError> {
    let get = |name: &str| {
        get(name).filter(|it| !it.is_empty() && it.bytes().all(|byte| byte.is_ascii_graphic()))
    };
    let needed = |name: &str| get(name).ok_or_else(|| denied(format!("{source} lacks {name}")));
    Ok(Keys::new(needed(id)?, needed(secret)?, get(session), None, "polder"))
}

pub fn signed_headers(
    keys: &Keys,
    region: &str,
    url: &str,
    body: &str,
) -> Result<Vec<(String, String)>, CloudError> {
    let cannot = |error: &dyn std::fmt::Display| denied(format!("cannot sign a request: {error}"));
    let identity = keys.clone().into();
    let builder = SigningParams::builder().identity(&identity).region(region).name("ec2");
    let parameters = builder
        .time(SystemTime::now())
        .settings(SigningSettings::default())
        .build()
        .map_err(|it| cannot(&it))?;
    let request =
        SignableRequest::new("POST", url, [FORM].into_iter(), SignableBody::Bytes(body.as_bytes()));
    let signed =
        sign(request.map_err(|it| cannot(&it))?, &parameters.into()).map_err(|it| cannot(&it))?;
    let headers = signed.output().headers().chain([FORM]);
    Ok(headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect())
}
