//! Makes an HTCondor IDTOKEN, which is a JWT signed with a key that the collector also has.

use std::path::Path;

use aws_lc_rs::{hkdf, hmac};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use polder_model::{Join, Timestamp};
use polder_process::read_small;
use serde_json::json;

/// Each worker's identity is its name in this domain.
pub(super) const DOMAIN: &str = "rented.polder";
const SCOPE: &str = "condor:/ADVERTISE_STARTD condor:/ADVERTISE_MASTER condor:/READ";
const MAX_KEY_BYTES: u64 = 4096;
const MIN_KEY_BYTES: usize = 16;

/// The key is read each time, so that a new one needs no restart.
pub(super) fn mint(
    join: &Join,
    worker: &str,
    id: &str,
    (from, until): (Timestamp, Timestamp),
) -> Result<String, String> {
    let path = join.signing_key_file.as_ref().ok_or("cloud.join.signing_key_file is not set")?;
    let issuer = join.trust_domain.as_ref().ok_or("cloud.join.trust_domain is not set")?;
    let header = json!({ "alg": "HS256", "kid": key_name(path) });
    let claims = json!({
        // A collector whose clock is behind would refuse a token from its future.
        "iat": from.0.saturating_sub(300),
        "exp": until.0,
        "iss": issuer,
        "jti": id,
        "scope": SCOPE,
        "sub": format!("{worker}@{DOMAIN}"),
    });
    let signed = [header, claims].map(|part| URL_SAFE_NO_PAD.encode(part.to_string())).join(".");
    let signature = hmac::sign(&read_key(path)?, signed.as_bytes());
    Ok(format!("{signed}.{}", URL_SAFE_NO_PAD.encode(signature)))
}

pub(super) fn key_name(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

/// HTCondor keeps keys lightly scrambled, and signs with one that it derives from them.
pub(super) fn read_key(path: &Path) -> Result<hmac::Key, String> {
    let stored = read_small(path, MAX_KEY_BYTES)?;
    if stored.len() < MIN_KEY_BYTES {
        return Err(format!(
            "{} is too short for a key; `polder setup cloud` says how to make one",
            path.display()
        ));
    }
    let mask = [0xde, 0xad, 0xbe, 0xef].into_iter().cycle();
    let secret: Vec<u8> = stored.iter().zip(mask).map(|(byte, mask)| byte ^ mask).collect();
    let extracted = hkdf::Salt::new(hkdf::HKDF_SHA256, b"htcondor").extract(&secret);
    let derived = extracted.expand(&[b"master jwt"], hmac::HMAC_SHA256);
    derived.map(Into::into).map_err(|_| format!("no key can be derived from {}", path.display()))
}
