//! Talks to a portal. Every request may be repeated, so one that is cut off is sent again.

use std::io::Read;
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use polder_jobs::{
    Accepted, Changed, Download, Entry, EntryList, Error, ErrorKind, JobApi, JobList, JobReport,
    JobSpec, Numbers, Peek, Result, Retry, ScratchApi, ScratchInfo, Source, Stream, Terms, refuse,
};
use polder_model::printable;
use polder_process::root_cause;
use reqwest::blocking::{Body, RequestBuilder, Response};
use reqwest::header::{AUTHORIZATION, CONTENT_TYPE};
use reqwest::{Certificate, Method, StatusCode, Url, redirect};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::kerberos::Kerberos;
use crate::routes::{Fetched, Kill, MAX_SPEC_BYTES};

/// How long a portal that has answered before is given to come back.
const PATIENCE: Duration = Duration::from_secs(60);
const CONNECT_TIMEOUT: Duration = Duration::from_secs(20);
/// For all but transfers, which take as long as they take.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(600);
const MAX_ANSWER_BYTES: u64 = 256 << 20;

pub struct ClientSettings {
    pub url: String,
    /// PEM certificates to trust instead of the system's.
    pub authority: Option<String>,
    /// Without one, the user's Kerberos ticket is used.
    pub token: Option<String>,
}

pub struct Client {
    url: Url,
    http: reqwest::blocking::Client,
    proof: Proof,
    has_answered: AtomicBool,
}

enum Proof {
    Token(String),
    Ticket(Kerberos),
}

/// No proof of identity may cross a network in the clear.
pub(crate) fn checked_url(text: &str) -> Result<Url> {
    let is_here = |host: &str| {
        host == "localhost"
            || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
    };
    let url = Url::parse(text).ok().filter(|url| match url.scheme() {
        "http" => url.host_str().is_some_and(is_here),
        scheme => scheme == "https",
    });
    match url.filter(|url| url.authority().find('@').is_none() && url.query().is_none()) {
        Some(url) => Ok(url),
        None => refuse!(
            Invalid,
            "{text:?} is not a portal's address; write https://HOST or https://HOST:PORT"
        ),
    }
}

fn signed_out(cause: String) -> Error {
    ErrorKind::SignedOut
        .saying(format!("cannot sign in: {cause}. Run `kinit`, or put a token in POLDER_TOKEN"))
}

impl Client {
    /// Contacts nothing yet.
    pub fn new(settings: ClientSettings) -> Result<Self> {
        let url = checked_url(&settings.url)?;
        let no_tls = |error: reqwest::Error| {
            ErrorKind::Invalid.saying(format!("cannot set up TLS: {}", root_cause(&error)))
        };
        let mut http =
            reqwest::blocking::Client::builder().timeout(None).connect_timeout(CONNECT_TIMEOUT);
        // The portal closes an idle connection after 30 s.
        http = http.redirect(redirect::Policy::none()).pool_idle_timeout(Duration::from_secs(20));
        if url.scheme() == "http" {
            http = http.no_proxy().tls_certs_only([]);
        } else if let Some(pem) = settings.authority {
            http =
                http.tls_certs_only(Certificate::from_pem_bundle(pem.as_bytes()).map_err(no_tls)?);
        }
        let proof = match settings.token {
            Some(token) if token.chars().all(|c| c.is_ascii_graphic()) => Proof::Token(token),
            Some(_) => refuse!(
                SignedOut,
                "your token is not one word; give only the line that begins with polder_"
            ),
            None => Proof::Ticket(Kerberos::load().map_err(signed_out)?),
        };
        Ok(Self {
            url,
            http: http.build().map_err(no_tls)?,
            proof,
            has_answered: AtomicBool::new(false),
        })
    }

    fn request(&self, method: Method, route: &str) -> Result<RequestBuilder> {
        let authorization = match &self.proof {
            Proof::Token(token) => format!("Bearer {token}"),
            Proof::Ticket(kerberos) => {
                let token = kerberos
                    .token_for(self.url.host_str().unwrap_or_default())
                    .map_err(signed_out)?;
                format!("Negotiate {}", BASE64_STANDARD.encode(token))
            }
        };
        let url = format!("{}/v1/{route}", self.url.as_str().trim_end_matches('/'));
        Ok(self.http.request(method, url).header(AUTHORIZATION, authorization))
    }

    fn call(
        &self,
        method: Method,
        route: &str,
        fill: impl Fn(RequestBuilder) -> Result<RequestBuilder>,
    ) -> Result<Response> {
        self.call_through(true, method, route, fill)
    }

    /// A portal that is only busy is always asked again.
    fn call_through(
        &self,
        outages: bool,
        method: Method,
        route: &str,
        fill: impl Fn(RequestBuilder) -> Result<RequestBuilder>,
    ) -> Result<Response> {
        let (mut first_failure, mut pause) = (None, Duration::from_millis(100));
        loop {
            let failure = match fill(self.request(method.clone(), route)?)?.send() {
                Ok(response) => {
                    self.has_answered.store(true, Ordering::Relaxed);
                    match response.status() {
                        status if status.is_success() => return Ok(response),
                        StatusCode::TOO_MANY_REQUESTS => refusal(response),
                        _ => return Err(refusal(response)),
                    }
                }
                Err(error) if outages => self.unreachable(&error),
                Err(error) => return Err(self.unreachable(&error)),
            };
            if !self.has_answered.load(Ordering::Relaxed)
                || first_failure.get_or_insert_with(Instant::now).elapsed() > PATIENCE
            {
                return Err(failure);
            }
            std::thread::sleep(pause);
            pause = (pause * 2).min(Duration::from_secs(2));
        }
    }

    fn unreachable(&self, error: &dyn std::error::Error) -> Error {
        let cause = root_cause(error);
        let next = match cause.contains("certificate") {
            true => {
                "if its authority is a private one, set jobs.portal_ca_file or POLDER_PORTAL_CA_FILE"
            }
            false => "check the address, or try again later",
        };
        ErrorKind::Unavailable
            .saying(format!("cannot reach the portal at {}: {cause}; {next}", self.url))
    }

    fn read<T: DeserializeOwned>(&self, response: Response) -> Result<T> {
        let mut bytes = Vec::new();
        response
            .take(MAX_ANSWER_BYTES)
            .read_to_end(&mut bytes)
            .map_err(|error| self.unreachable(&error))?;
        serde_json::from_slice(&bytes).map_err(|error| {
            ErrorKind::Failed.saying(format!(
                "{} does not answer as this polder's portal would: {error}",
                self.url
            ))
        })
    }

    fn ask<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.read(self.call(Method::GET, route, |request| Ok(request.timeout(ANSWER_TIMEOUT)))?)
    }

    fn post(
        &self,
        route: &str,
        body: &impl Serialize,
        timeout: Option<Duration>,
    ) -> Result<Response> {
        let body = serde_json::to_vec(body).unwrap_or_default();
        if body.len() > MAX_SPEC_BYTES {
            refuse!(
                TooLarge,
                "the request is over {} MiB; make several jobs of the file list",
                MAX_SPEC_BYTES >> 20
            );
        }
        self.call(Method::POST, route, |request| {
            let request = request.header(CONTENT_TYPE, "application/json").body(body.clone());
            Ok(timeout.into_iter().fold(request, RequestBuilder::timeout))
        })
    }

    fn tell<T: DeserializeOwned>(&self, route: &str, body: &impl Serialize) -> Result<T> {
        self.read(self.post(route, body, Some(ANSWER_TIMEOUT))?)
    }

    fn upload(&self, route: &str, source: Source) -> Result<()> {
        let with_content = |request: RequestBuilder| {
            source().map(|it| request.body(Body::sized(it.content, it.bytes)))
        };
        self.call(Method::PUT, route, with_content).map(drop)
    }

    fn download(&self, route: &str) -> Result<Download> {
        let response = self.call(Method::GET, route, Ok)?;
        match response.content_length() {
            Some(bytes) => Ok(Download { bytes, content: Box::new(response) }),
            None => refuse!(Failed, "the portal did not say how long the file is"),
        }
    }
}

fn refusal(response: Response) -> Error {
    let status = response.status();
    let kind = if status.is_server_error() { ErrorKind::Unavailable } else { ErrorKind::Failed };
    let unworded =
        || kind.saying(format!("the portal's address answered {status}; check that it is right"));
    let error: Error =
        serde_json::from_reader(response.take(1 << 20)).unwrap_or_else(|_| unworded());
    error.kind.saying(printable(&error.message))
}

fn at(route: &str, path: &str) -> String {
    format!(
        "scratch/{route}?path={}",
        form_urlencoded::byte_serialize(path.as_bytes()).collect::<String>()
    )
}

impl JobApi for Client {
    fn check(&self, spec: &JobSpec) -> Result<Terms> {
        self.tell("checks", spec)
    }

    fn submit(&self, spec: &JobSpec, package: Source) -> Result<Accepted> {
        self.upload(&format!("packages/{}", spec.key), package)?;
        self.tell("jobs", spec)
    }

    fn list(&self, count: usize) -> Result<Vec<JobReport>> {
        self.ask(&format!("jobs?count={count}")).map(|list: JobList| list.jobs)
    }

    fn status(&self, job: u64, with_sections: bool) -> Result<JobReport> {
        self.ask(&format!("jobs/{job}?sections={with_sections}"))
    }

    fn poll(&self, job: u64, with_sections: bool) -> Result<JobReport> {
        let route = format!("jobs/{job}?sections={with_sections}");
        let fill = |request: RequestBuilder| Ok(request.timeout(ANSWER_TIMEOUT));
        self.read(self.call_through(false, Method::GET, &route, fill)?)
    }

    fn kill(&self, job: u64, sections: Option<&Numbers>) -> Result<Changed> {
        self.tell(&format!("jobs/{job}/kill"), &Kill { sections: sections.cloned() })
    }

    fn retry(&self, job: u64, retry: &Retry, package: Option<Source>) -> Result<Changed> {
        package.map_or(Ok(()), |it| self.upload(&format!("packages/{}", retry.key), it))?;
        self.tell(&format!("jobs/{job}/retry"), retry)
    }

    fn note_fetched(&self, job: u64, sections: &Numbers) -> Result<()> {
        let fetched = Fetched { sections: sections.clone() };
        self.post(&format!("jobs/{job}/fetched"), &fetched, Some(ANSWER_TIMEOUT)).map(drop)
    }

    fn remove_job(&self, job: u64, force: bool) -> Result<()> {
        self.call(Method::DELETE, &format!("jobs/{job}?force={force}"), Ok).map(drop)
    }

    fn output(&self, job: u64, section: u32) -> Result<Download> {
        self.download(&format!("jobs/{job}/sections/{section}/output"))
    }

    fn peek(&self, job: u64, section: u32, peek: &Peek) -> Result<Stream> {
        let response = self.post(&format!("jobs/{job}/sections/{section}/peek"), peek, None)?;
        Ok(Stream { content: Box::new(response), ender: None })
    }
}

impl ScratchApi for Client {
    fn info(&self) -> Result<ScratchInfo> {
        self.ask("scratch")
    }

    fn entries(&self, path: &str, is_recursive: bool) -> Result<Vec<Entry>> {
        self.ask(&format!("{}&recursive={is_recursive}", at("entries", path)))
            .map(|list: EntryList| list.entries)
    }

    fn get(&self, path: &str) -> Result<Download> {
        self.download(&at("file", path))
    }

    fn put(&self, path: &str, content: Source) -> Result<()> {
        // A refusal in the middle of an upload would arrive only as a broken connection.
        self.call(Method::GET, &format!("{}&bytes={}", at("room", path), content()?.bytes), Ok)?;
        self.upload(&at("file", path), content)
    }

    fn remove(&self, path: &str, is_recursive: bool) -> Result<()> {
        self.call(Method::DELETE, &format!("{}&recursive={is_recursive}", at("file", path)), Ok)
            .map(drop)
    }
}
