//! Bounds the memory that requests' JSON can take, before any of it is parsed.
//!
//! Three bytes of JSON can become a value of fifty, so values are counted as they arrive. A large
//! body waits on disk until the large requests under way leave room for it.

use std::io::{Read, Seek, Write};
use std::path::Path;
use std::sync::Arc;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::Method;
use axum::middleware::Next;
use axum::response::Response;
use polder_jobs::{OnFile, Result, refuse};
use tempfile::SpooledTempFile;

use crate::body::{Refused, Upload, blocking};
use crate::caller::Caller;
use crate::serve::Shared;

/// Room for a list of some 400,000 files.
pub const MAX_SPEC_BYTES: usize = 64 << 20;
const MAX_BYTES: usize = 4 << 20;
/// The most files that a job may have.
const MAX_ITEMS: usize = 1_000_000;
/// As many files, each with a size and two sites.
const MAX_VALUES: usize = 6 * MAX_ITEMS + 200_000;
const MAX_DEPTH: usize = 32;

/// A `String` and its allocation, in a `Vec` that has just doubled.
const BYTES_PER_VALUE: usize = 64;
/// For all large requests together. The largest that is allowed takes it alone.
pub const BUDGET_MIB: u32 = 512;
/// A body with less is kept in memory, and never waits.
const SMALL_BYTES: usize = 32 << 10;

/// Every POST of the API has a JSON body, and passes through here.
pub async fn bound(
    State(shared): State<Arc<Shared>>,
    request: Request,
    next: Next,
) -> Result<Response, Refused> {
    if request.method() != Method::POST {
        return Ok(next.run(request).await);
    }
    let (mut parts, body) = request.into_parts();
    let is_spec = ["/v1/checks", "/v1/jobs"].contains(&parts.uri.path());
    let max_bytes = if is_spec { MAX_SPEC_BYTES } else { MAX_BYTES };
    let mut caller = Caller::of(&mut parts, &shared).await?;
    caller.check_reach(None)?;

    let (mut upload, folder) = (Upload::of_any_size(body), shared.state_dir.clone());
    let (mut spool, size) = blocking(move || {
        receive(&mut upload, max_bytes, &folder).inspect_err(|_| upload.discard())
    })
    .await?;
    if size.bytes > SMALL_BYTES {
        let mib = (2 * size.bytes + BYTES_PER_VALUE * size.values).div_ceil(1 << 20);
        caller.wait_for_memory(BUDGET_MIB.min(mib as u32)).await;
    }
    let json = blocking(move || {
        let mut json = Vec::with_capacity(size.bytes);
        let read = spool.rewind().and_then(|()| spool.read_to_end(&mut json));
        read.on_file("read from", &shared.state_dir).map(|_| json)
    });
    let body = Body::from(json.await?);
    caller.hand_on(&mut parts);
    Ok(next.run(Request::from_parts(parts, body)).await)
}

fn receive(
    upload: &mut Upload,
    max_bytes: usize,
    folder: &Path,
) -> Result<(SpooledTempFile, Size)> {
    let (mut spool, mut size) = (SpooledTempFile::new_in(SMALL_BYTES, folder), Size::default());
    let mut buffer = vec![0; SMALL_BYTES];
    loop {
        if upload.bytes.max(size.bytes as u64) > max_bytes as u64 {
            refuse!(TooLarge, "the request is over {} MiB; send less in one", max_bytes >> 20);
        }
        let length = match upload.read(&mut buffer) {
            Ok(0) => return Ok((spool, size)),
            Ok(length) => length,
            Err(error) => refuse!(Invalid, "the request broke off: {error}; send it again"),
        };
        size.add(&buffer[..length])?;
        spool.write_all(&buffer[..length]).on_file("write to", folder)?;
    }
}

/// Of the JSON so far. Whether it is well formed is left to the parser.
#[derive(Default)]
struct Size {
    bytes: usize,
    values: usize,
    /// For each list or object that is open.
    items: Vec<usize>,
    /// The length of the string that is open.
    string: Option<usize>,
    is_escaped: bool,
}

impl Size {
    fn add(&mut self, json: &[u8]) -> Result<()> {
        self.bytes += json.len();
        for &byte in json {
            if let Some(length) = self.string {
                let is_escaped = std::mem::take(&mut self.is_escaped);
                self.is_escaped = byte == b'\\' && !is_escaped;
                self.string = (byte != b'"' || is_escaped).then_some(length + 1);
                if length > MAX_BYTES {
                    refuse!(TooLarge, "a text in the request is over {} MiB", MAX_BYTES >> 20);
                }
                continue;
            }
            match byte {
                b'"' => self.string = Some(0),
                b'[' | b'{' if self.items.len() == MAX_DEPTH => {
                    refuse!(Invalid, "the request is nested more than {MAX_DEPTH} deep")
                }
                b'[' | b'{' => {
                    self.items.push(0);
                    self.add_item()?;
                }
                b',' => self.add_item()?,
                b']' | b'}' => drop(self.items.pop()),
                _ => {}
            }
        }
        Ok(())
    }

    fn add_item(&mut self) -> Result<()> {
        self.values += 1;
        let items = self.items.last_mut().map_or(0, |items| {
            *items += 1;
            *items
        });
        if items > MAX_ITEMS || self.values > MAX_VALUES {
            refuse!(
                TooLarge,
                "the request has over {MAX_ITEMS} items in one list, or {MAX_VALUES} in all; make several jobs of it"
            );
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn values_are_counted_whatever_strings_hold_and_wherever_a_chunk_ends(
            texts in prop::collection::vec(r#"[a,\[\]{}"\\é]{0,6}"#, 1..20),
            chunk in 1..9usize,
        ) {
            let json = serde_json::to_vec(&serde_json::json!({ "command": texts })).unwrap();
            let mut size = Size::default();
            json.chunks(chunk).try_for_each(|part| size.add(part)).unwrap();
            prop_assert_eq!((size.values, size.items.len(), size.string), (1 + texts.len(), 0, None));
        }
    }
}
