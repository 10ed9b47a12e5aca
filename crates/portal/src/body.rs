//! Carries bytes and errors between the connections and the threads that do the work.

use std::io::{self, Read};
use std::pin::Pin;
use std::task::{Context, Poll};
use std::time::Duration;

use axum::Json;
use axum::body::{Body, Bytes, HttpBody};
use axum::extract::Request;
use axum::http::header::{
    ACCEPT, CONTENT_LENGTH, CONTENT_TYPE, WWW_AUTHENTICATE, X_CONTENT_TYPE_OPTIONS,
};
use axum::http::{HeaderMap, HeaderValue, StatusCode};
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http_body_util::{BodyExt, Limited};
use hyper::body::Frame;
use polder_jobs::{Error, ErrorKind, Result, refuse};
use tokio::runtime::Handle;
use tokio::sync::mpsc;

const CHUNK_BYTES: usize = 256 << 10;
/// An upload that sends nothing for this long is given up.
pub const IDLE: Duration = Duration::from_secs(60);
/// The rest of a refused upload is read if it is this short, so that its sender gets the answer.
const DRAINED_BYTES: u64 = 2 << 20;
/// As much of a refused request's JSON is read after the answer, for the same reason.
const DISCARDED_BYTES: usize = 128 << 20;

pub struct Refused(pub Error);

impl From<Error> for Refused {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let mut response = match self.0.kind {
            ErrorKind::Invalid => StatusCode::BAD_REQUEST,
            ErrorKind::SignedOut => StatusCode::UNAUTHORIZED,
            ErrorKind::Forbidden => StatusCode::FORBIDDEN,
            ErrorKind::NotFound => StatusCode::NOT_FOUND,
            ErrorKind::Conflict => StatusCode::CONFLICT,
            ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ErrorKind::TooFast => StatusCode::TOO_MANY_REQUESTS,
            ErrorKind::QuotaFull => StatusCode::INSUFFICIENT_STORAGE,
            ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
            ErrorKind::Failed => StatusCode::INTERNAL_SERVER_ERROR,
        }
        .into_response();
        response.extensions_mut().insert(match self.0.kind {
            // The cause may read like a fault of the caller's own machine.
            kind @ ErrorKind::Unavailable => kind.saying(format!("at the portal: {}", self.0)),
            _ => self.0,
        });
        response
    }
}

pub fn wants_text(headers: &HeaderMap) -> bool {
    headers.get(ACCEPT).is_some_and(|it| it == "text/plain")
}

/// Gives every refusal the same form, the framework's own too.
pub async fn word_refusals(request: Request, next: Next) -> Response {
    let (as_text, path) = (wants_text(request.headers()), request.uri().path().to_owned());
    let mut response = next.run(request).await;
    let status = response.status();
    if status.is_success() {
        return response;
    }
    let error = match response.extensions_mut().remove::<Error>() {
        Some(error) => error,
        None => {
            let said = axum::body::to_bytes(response.into_body(), 4096).await.unwrap_or_default();
            let said = if said.is_empty() {
                status.to_string()
            } else {
                String::from_utf8_lossy(&said).into()
            };
            let kind = match status {
                StatusCode::NOT_FOUND => ErrorKind::NotFound,
                StatusCode::PAYLOAD_TOO_LARGE => ErrorKind::TooLarge,
                _ => ErrorKind::Invalid,
            };
            kind.saying(format!("{said}; /openapi.json describes the API and its limits"))
        }
    };
    if matches!(error.kind, ErrorKind::Failed | ErrorKind::Unavailable) {
        tracing::warn!("{path}: {error}");
    }
    let mut response = if as_text {
        (status, error.message).into_response()
    } else {
        (status, Json(error)).into_response()
    };
    for scheme in ["Negotiate", "Bearer"].into_iter().filter(|_| status == StatusCode::UNAUTHORIZED)
    {
        response.headers_mut().append(WWW_AUTHENTICATE, HeaderValue::from_static(scheme));
    }
    response
}

pub async fn blocking<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T, Refused> {
    let outcome = tokio::task::spawn_blocking(work).await;
    Ok(outcome.unwrap_or_else(|_| refuse!(Failed, "the portal failed; its log says more"))?)
}

/// A request's body, for a working thread to read.
pub struct Upload {
    pub bytes: u64,
    body: Body,
    chunk: Bytes,
    runtime: Handle,
}

impl Upload {
    pub fn new(body: Body) -> Result<Self> {
        if body.size_hint().exact().is_none() {
            refuse!(Invalid, "an upload must give its size; send Content-Length");
        }
        Ok(Self::of_any_size(body))
    }

    /// `bytes` is 0 if the request does not say.
    pub fn of_any_size(body: Body) -> Self {
        let bytes = body.size_hint().lower();
        Self { bytes, body, chunk: Bytes::new(), runtime: Handle::current() }
    }

    /// Returns at once.
    pub fn discard(self) {
        let mut rest = Limited::new(self.body, DISCARDED_BYTES);
        let read = async move { while let Some(Ok(_)) = rest.frame().await {} };
        self.runtime.spawn(async { tokio::time::timeout(IDLE, read).await });
    }

    pub fn read_by(mut self, work: impl FnOnce(u64, &mut dyn Read) -> Result<()>) -> Result<()> {
        work(self.bytes, &mut self).inspect_err(|_| {
            if self.bytes <= DRAINED_BYTES {
                let _ = io::copy(&mut self, &mut io::sink());
            }
        })
    }
}

impl Read for Upload {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.chunk.is_empty() {
            let next = async { tokio::time::timeout(IDLE, self.body.frame()).await };
            match self.runtime.block_on(next)? {
                Some(frame) => {
                    self.chunk = frame.map_err(io::Error::other)?.into_data().unwrap_or_default()
                }
                None => return Ok(0),
            }
        }
        let part = self.chunk.split_to(self.chunk.len().min(buffer.len()));
        buffer[..part.len()].copy_from_slice(&part);
        Ok(part.len())
    }
}

/// Sends what a reader gives. `kept` is dropped when it is all sent, or the client has left.
pub fn streamed(
    mut content: Box<dyn Read + Send>,
    bytes: Option<u64>,
    kept: impl Send + Unpin + 'static,
) -> Response {
    let (sender, chunks) = mpsc::channel(2);
    tokio::task::spawn_blocking(move || {
        let mut buffer = vec![0; CHUNK_BYTES];
        loop {
            let chunk =
                content.read(&mut buffer).map(|read| Bytes::copy_from_slice(&buffer[..read]));
            let (is_empty, has_failed) =
                (chunk.as_ref().is_ok_and(Bytes::is_empty), chunk.is_err());
            if is_empty || sender.blocking_send(chunk).is_err() || has_failed {
                return;
            }
        }
    });
    // The pages may load scripts from the portal, and no user's file may pass for one.
    let headers = [(CONTENT_TYPE, "application/octet-stream"), (X_CONTENT_TYPE_OPTIONS, "nosniff")];
    let mut response = (headers, Body::new(Chunks { chunks, _kept: kept })).into_response();
    response.headers_mut().extend(bytes.map(|bytes| (CONTENT_LENGTH, HeaderValue::from(bytes))));
    response
}

struct Chunks<K> {
    chunks: mpsc::Receiver<io::Result<Bytes>>,
    _kept: K,
}

impl<K: Unpin> HttpBody for Chunks<K> {
    type Data = Bytes;
    type Error = io::Error;

    fn poll_frame(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
    ) -> Poll<Option<io::Result<Frame<Bytes>>>> {
        self.chunks.poll_recv(context).map(|chunk| chunk.map(|it| it.map(Frame::data)))
    }
}
