//! One HTTP call, within a deadline and a size.

use std::net::IpAddr;

use polder_model::{CloudError, Seconds};
use polder_process::{read_at_most, root_cause};
use reqwest::blocking::{Client, ClientBuilder, RequestBuilder};
use reqwest::header::{CONTENT_TYPE, HeaderMap};
use reqwest::{Url, redirect};
use serde_json::Value;

use crate::driver::unknown;

/// A page of 1,000 instances takes about 10 MB.
const MAX_ANSWER_BYTES: u64 = 64 << 20;
/// Room for a million instances. It ends a listing whose pages go round in a circle.
pub const MAX_PAGES: usize = 2000;

pub struct Answer {
    pub status: u16,
    pub headers: HeaderMap,
    pub body: String,
}

pub fn client(url: &str, timeout: Seconds) -> Result<Client, String> {
    build(builder(url, timeout))
}

/// A proxy in the environment is used, but never for plain HTTP, which only stays on this host or
/// its own metadata server.
pub fn builder(url: &str, timeout: Seconds) -> ClientBuilder {
    let builder = Client::builder().redirect(redirect::Policy::none()).timeout(timeout.to_std());
    if url.starts_with("http:") { builder.no_proxy().tls_certs_only([]) } else { builder }
}

pub fn build(builder: ClientBuilder) -> Result<Client, String> {
    builder.build().map_err(|error| format!("cannot set up TLS: {}", root_cause(&error)))
}

/// Credentials must not cross a network in the clear.
pub fn is_safe_endpoint(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| {
        let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
        let is_loopback =
            host == "localhost" || host.parse::<IpAddr>().is_ok_and(|it| it.is_loopback());
        let is_plain =
            url.username().is_empty() && url.password().is_none() && url.query().is_none();
        is_plain && (url.scheme() == "https" || (url.scheme() == "http" && is_loopback))
    })
}

pub fn send(request: RequestBuilder) -> Result<Answer, CloudError> {
    let response = request.send().map_err(|error| {
        let host = error.url().and_then(Url::host_str).unwrap_or("the cloud").to_owned();
        unknown(format!("{host} gave no answer: {}", root_cause(&error.without_url())))
    })?;
    let (status, headers) = (response.status().as_u16(), response.headers().clone());
    match read_at_most(response, MAX_ANSWER_BYTES) {
        Ok(Some(body)) => {
            Ok(Answer { status, headers, body: String::from_utf8_lossy(&body).into() })
        }
        Ok(None) => {
            Err(unknown(format!("the cloud's answer is over {} MiB", MAX_ANSWER_BYTES >> 20)))
        }
        Err(error) => {
            Err(unknown(format!("the cloud's answer was cut short: {}", root_cause(&error))))
        }
    }
}

pub fn with_json(request: RequestBuilder, body: &Value) -> RequestBuilder {
    request.header(CONTENT_TYPE, "application/json").body(body.to_string())
}

pub fn encoded<'a>(pairs: impl IntoIterator<Item = (&'a str, &'a str)>) -> String {
    form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
}
