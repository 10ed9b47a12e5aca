//! Looks into the archive of a section that has ended.

use std::io::{self, Read};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};

use polder_model::{Timestamp, printable};

use super::{Peek, Stream};
use crate::names::inner_path;
use crate::package::{Member, visit_archive};
use crate::{OnFile, Result, refuse};

const MAX_UNPACKED_BYTES: u64 = 20 << 30;
/// Of a file in an archive, no more than this much of its end is looked at.
pub const MAX_TAIL_BYTES: u64 = 8 << 20;

pub fn in_archive(archive: &Path, peek: &Peek) -> Result<Stream> {
    let place = |path: &str| {
        Ok::<_, crate::Error>(match &*inner_path(path)? {
            log @ ("stdout" | "stderr") => PathBuf::from(log),
            path => Path::new("work").join(path),
        })
    };
    let printed = match peek {
        Peek::Ls { path } => list(archive, &place(path)?)?,
        Peek::Tail { path, lines, .. } if inner_path(path)?.is_empty() => {
            match &ends(archive, &["stdout".into(), "stderr".into()], *lines)?[..] {
                [out, err] if !err.is_empty() => {
                    Some([b"==> stdout <==\n", &out[..], b"\n==> stderr <==\n", err].concat())
                }
                logs => logs.first().cloned(),
            }
        }
        Peek::Tail { path, lines, .. } => ends(archive, &[place(path)?], *lines)?.pop(),
        Peek::Top | Peek::Debug { .. } => {
            refuse!(Conflict, "the section has ended; `polder job tail` and `ls` still work")
        }
    };
    match printed {
        Some(bytes) => Ok(bytes.into()),
        None => {
            refuse!(NotFound, "its archive has no such file; `polder job ls` shows what it has")
        }
    }
}

/// Everything in an archive is in one folder.
fn inner(member: &Member) -> PathBuf {
    member.path.components().skip(1).collect()
}

fn list(archive: &Path, place: &Path) -> Result<Option<Vec<u8>>> {
    let (mut lines, mut is_there) = (Vec::new(), false);
    visit_archive(archive, MAX_UNPACKED_BYTES, |member| {
        let (path, kind) = (inner(&member), member.header.entry_type());
        is_there |= path == place;
        if path.parent() == Some(place) || (path == place && !kind.is_dir()) {
            let name =
                printable(&path.file_name().unwrap_or_default().to_string_lossy()).into_owned();
            let mode = member.header.mode().unwrap_or(0);
            let letter = |(bit, it): (u32, char)| if mode & (0o400 >> bit) != 0 { it } else { '-' };
            let rights: String = (0..).zip("rwxrwxrwx".chars()).map(letter).collect();
            let kind = if kind.is_dir() {
                'd'
            } else if kind.is_symlink() {
                'l'
            } else {
                '-'
            };
            let changed = Timestamp(member.header.mtime().unwrap_or(0).cast_signed());
            lines.push((format!("{kind}{rights} {:>12} {changed} ", member.bytes), name));
        }
        Ok(ControlFlow::Continue(()))
    })?;
    lines.sort_by(|one, other| one.1.cmp(&other.1));
    Ok(is_there.then(|| {
        lines
            .into_iter()
            .flat_map(|(facts, name)| [facts, name, "\n".into()])
            .collect::<String>()
            .into()
    }))
}

/// The last lines of those of the files that are there, in the archive's order.
fn ends(archive: &Path, wanted: &[PathBuf], lines: u32) -> Result<Vec<Vec<u8>>> {
    let mut ends = Vec::new();
    visit_archive(archive, MAX_UNPACKED_BYTES, |member| {
        if member.header.entry_type().is_file() && wanted.contains(&inner(&member)) {
            let (skipped, mut end) = (member.bytes.saturating_sub(MAX_TAIL_BYTES), Vec::new());
            io::copy(&mut member.content.take(skipped), &mut io::sink())
                .and_then(|_| member.content.read_to_end(&mut end))
                .on_file("read", archive)?;
            let last = end.split_inclusive(|byte| *byte == b'\n').rev().take(lines as usize);
            ends.push(end.split_off(end.len() - last.map(<[u8]>::len).sum::<usize>()));
        }
        Ok(if ends.len() == wanted.len() {
            ControlFlow::Break(())
        } else {
            ControlFlow::Continue(())
        })
    })?;
    Ok(ends)
}
