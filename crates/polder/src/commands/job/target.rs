//! `--output`, for `submit` and `retry`.

use std::path::{Path, absolute};

use anyhow::{Result, bail};
use polder_jobs::files::check_writable;
use polder_jobs::{Destination, UrlAccess, probe_url};

use crate::apis::Entrance;
use crate::cli::Choices;
use crate::files::read_text;
use crate::output::Output;

/// As the job service is to be told of it.
pub struct Target {
    destination: Option<Destination>,
    pub output: Option<String>,
    pub access: UrlAccess,
    pub download_to: Option<String>,
}

impl Target {
    pub fn of(choices: &Choices, entrance: &Entrance) -> Result<Self> {
        let read = |file: &Option<std::path::PathBuf>| file.as_deref().map(read_text).transpose();
        let access = UrlAccess {
            credential: read(&choices.output_credential)?,
            trust: read(&choices.output_trust)?,
        };
        let destination = match choices.output.as_deref().map(str::parse).transpose()? {
            Some(Destination::Folder(folder)) => Some(Destination::Folder(absolute(folder)?)),
            other => other,
        };
        let has_access = access.credential.is_some() || access.trust.is_some();
        if has_access && !matches!(destination, Some(Destination::Url(_))) {
            bail!("--output-credential and --output-trust are for a URL; leave them out");
        }
        let is_wanted_here = choices.results.unpack || choices.results.merge.is_some();
        if is_wanted_here && matches!(destination, Some(Destination::Url(_))) {
            bail!("--unpack and --merge cannot read outputs at a URL; give --output a folder");
        }
        let text = destination.as_ref().map(ToString::to_string);
        Ok(match destination {
            Some(Destination::Folder(ref folder)) if folder.to_str().is_none() => {
                bail!("{folder:?} is not UTF-8; choose another --output")
            }
            // The portal cannot reach this machine, so the outputs wait in scratch space.
            Some(Destination::Folder(_)) if entrance.is_portal() => {
                Self { destination, output: Some("scratch:".into()), access, download_to: text }
            }
            _ => Self { destination, output: text, access, download_to: None },
        })
    }

    pub fn folder(&self) -> Option<&Path> {
        match &self.destination {
            Some(Destination::Folder(folder)) => Some(folder),
            _ => None,
        }
    }

    /// What only the client can test.
    pub fn test(&self, output: Output) -> Result<()> {
        match &self.destination {
            Some(Destination::Url(url)) => {
                probe_url(url, &self.access)?.into_iter().for_each(|it| output.warn(it))
            }
            Some(Destination::Folder(folder)) => check_writable(folder)?,
            _ => {}
        }
        Ok(())
    }
}
