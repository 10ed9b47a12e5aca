//! A token for Google's API, from the one source that the config names.

use std::path::Path;

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{RSA_PKCS1_SHA256, RsaKeyPair};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE_NO_PAD};
use polder_model::{CloudError, Credentials, Provider};
use polder_process::{Runner, read_small};
use serde_json::{Value, json};

use crate::driver::denied;
use crate::http;
use crate::secret::{MAX_CREDENTIALS_BYTES, from_command};

const METADATA_HOST: &str = "metadata.google.internal";

pub fn token(provider: &Provider, runner: &Runner) -> Result<String, CloudError> {
    let token = match &provider.credentials {
        Some(Credentials::File { path, .. }) => self_signed(path).map_err(denied)?,
        Some(Credentials::Command { command }) => from_command(command, runner)?,
        Some(Credentials::Metadata { host }) => {
            from_metadata(host.as_deref().unwrap_or(METADATA_HOST), provider)?
        }
        _ => return Err(denied("the config gives no credentials that Google takes")),
    };
    if token.is_empty() || !token.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(denied(
            "the source of credentials must give an access token, and nothing else",
        ));
    }
    Ok(token)
}

/// Google takes a JWT that a service account has signed, so no call for a token is needed.
fn self_signed(path: &Path) -> Result<String, String> {
    let not_a_key = || {
        format!(
            "{} is not a service account's JSON key; for any other kind, use source = \"command\"",
            path.display()
        )
    };
    let bytes = read_small(path, MAX_CREDENTIALS_BYTES)?;
    let file: Value =
        serde_json::from_str(&encoding_rs::UTF_8.decode(&bytes).0).map_err(|_| not_a_key())?;
    let (account, pem) =
        file["client_email"].as_str().zip(file["private_key"].as_str()).ok_or_else(not_a_key)?;
    let encoded: String =
        pem.lines().map(str::trim).filter(|line| !line.starts_with("-----")).collect();
    let key = STANDARD
        .decode(encoded)
        .ok()
        .and_then(|der| RsaKeyPair::from_pkcs8(&der).ok())
        .ok_or_else(not_a_key)?;

    let now = super::body::now().0;
    let header = json!({ "alg": "RS256", "typ": "JWT", "kid": file["private_key_id"] });
    let audience = "https://compute.googleapis.com/";
    let claims =
        json!({ "iss": account, "sub": account, "aud": audience, "iat": now, "exp": now + 3600 });
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let mut signature = vec![0; key.public_modulus_len()];
    key.sign(&RSA_PKCS1_SHA256, &SystemRandom::new(), signed.as_bytes(), &mut signature)
        .map_err(|_| not_a_key())?;
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

fn from_metadata(host: &str, provider: &Provider) -> Result<String, CloudError> {
    let url = format!("http://{host}/computeMetadata/v1/instance/service-accounts/default/token");
    let client = http::client(&url, provider.timeout).map_err(denied)?;
    let answer = http::send(client.get(&url).header("Metadata-Flavor", "Google"))
        .map_err(|error| denied(error.message))?;
    let body: Value = serde_json::from_str(&answer.body).unwrap_or_default();
    let token = body["access_token"].as_str().map(str::to_owned);
    token.ok_or_else(|| {
        denied(format!(
            "{host} gave no token (status {}); give this machine a service account",
            answer.status
        ))
    })
}
