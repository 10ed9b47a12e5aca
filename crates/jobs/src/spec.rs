//! What a user asks for.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::files::digest_of;
use crate::names::{check_key, inner_path, is_plain};
use crate::{DataFile, Error, Numbers, Result, refuse, url};

/// Linux allows 128 KiB in one argument, and usually 2 MiB in all.
const MAX_COMMAND_BYTES: usize = 100_000;
const MAX_CREDENTIAL_BYTES: usize = 1 << 20;
const MAX_INPUTS: usize = 100;

/// A request to run a package as sections.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct JobSpec {
    /// Chosen by the client. A second request with the same key gives the first one's job, or is
    /// refused if anything but `output_access` differs.
    pub key: String,
    /// Letters, digits, `_`, `-` and `.`. The outputs' names begin with it.
    pub name: String,
    /// `{section}`, `{list}` and a whole argument `{files}` are filled in.
    pub command: Vec<String>,
    pub sections: Numbers,
    pub cores: Option<u32>,
    pub memory_mib: Option<u32>,
    pub disk_mib: Option<u32>,
    pub wall_seconds: Option<i64>,
    pub class: Option<String>,
    pub group: Option<String>,
    /// `scratch:`, `scratch:FOLDER`, a URL or, but not in the portal, an absolute path.
    pub output: String,
    pub output_access: UrlAccess,
    /// A folder on the client's machine, where it will fetch the outputs. It is only stored.
    pub download_to: Option<String>,
    /// Where the summary goes. Empty means nowhere; absent means the site's default.
    pub mail: Option<String>,
    pub env: BTreeMap<String, String>,
    /// A dataset to share among the sections.
    pub files: Vec<DataFile>,
    /// `scratch:PATH` for every section, or `job:ID` to share that job's outputs among them.
    pub inputs: Vec<String>,
    pub avoid_rented: bool,
    pub avoid_spot: bool,
}

/// What a worker needs to write to a URL.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct UrlAccess {
    /// A private key for scp; a bearer token or an X.509 proxy for https and root.
    pub credential: Option<String>,
    /// `known_hosts` lines for scp; PEM certificates of authorities for https and root.
    pub trust: Option<String>,
}

/// A request to run failed, killed and missing sections again.
#[derive(Clone, Debug, Default, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Retry {
    /// A second request with the same key changes nothing more, or is refused if it differs.
    pub key: String,
    /// By default, all that have no accepted output.
    pub sections: Option<Numbers>,
    pub memory_mib: Option<u32>,
    pub disk_mib: Option<u32>,
    pub wall_seconds: Option<i64>,
    pub class: Option<String>,
    pub output: Option<String>,
    pub output_access: UrlAccess,
    pub download_to: Option<String>,
    /// Also run those that would meet the same limit again.
    pub force: bool,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub enum Destination {
    Folder(PathBuf),
    /// A folder in the user's scratch space. Empty stands for `jobs/ID`.
    Scratch(String),
    Url(String),
}

impl FromStr for Destination {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        match text.strip_prefix("scratch:") {
            Some(path) => Ok(Self::Scratch(inner_path(path.trim_start_matches('/'))?)),
            None if text.contains("://") && !text.starts_with('/') => {
                url::checked(text).map(Self::Url)
            }
            None if text.is_empty() => Ok(Self::Scratch(String::new())),
            None if text.split('/').next().is_some_and(|start| start.contains(':')) => refuse!(
                Invalid,
                "{text:?} could be a host or a folder; write scp://HOST/PATH, scratch:PATH or ./FOLDER"
            ),
            None => Ok(Self::Folder(text.into())),
        }
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Folder(folder) => folder.display().fmt(f),
            Self::Scratch(path) => write!(f, "scratch:{path}"),
            Self::Url(url) => url.fmt(f),
        }
    }
}

impl TryFrom<String> for Destination {
    type Error = Error;

    fn try_from(text: String) -> Result<Self> {
        text.parse()
    }
}

impl From<Destination> for String {
    fn from(destination: Destination) -> String {
        destination.to_string()
    }
}

impl JobSpec {
    /// Tests what needs neither a config nor a farm.
    pub(crate) fn validate(&self) -> Result<()> {
        check_key(&self.key)?;
        if !is_plain(&self.name, "-.") {
            let name = &self.name;
            refuse!(Invalid, "{name:?} cannot name a job; use up to 64 letters, digits and _ - .");
        }
        if self.command.first().is_none_or(String::is_empty) {
            refuse!(
                Invalid,
                "there is no command; give it after `--`, as in -- ./run.sh {{section}}"
            );
        }
        if self.sections.as_slice().is_empty() {
            refuse!(Invalid, "there are no sections; give at least one");
        }
        let words = || self.command.iter().chain(self.env.iter().flat_map(|(name, it)| [name, it]));
        if words().map(|word| word.len() + 1).sum::<usize>() > MAX_COMMAND_BYTES {
            refuse!(
                TooLarge,
                "the command and environment are over {MAX_COMMAND_BYTES} bytes; put them in a script"
            );
        }
        if words().any(|word| word.contains('\0')) {
            refuse!(Invalid, "no argument or variable can hold a NUL character");
        }
        let is_variable =
            |it: &&String| is_plain(it, "") && !it.starts_with(|c: char| c.is_ascii_digit());
        if let Some(name) = self.env.keys().find(|name| !is_variable(name)) {
            refuse!(Invalid, "{name:?} cannot name a variable; use letters, digits and _");
        }
        if self.inputs.len() > MAX_INPUTS {
            refuse!(TooLarge, "there are over {MAX_INPUTS} inputs; name their folder instead");
        }
        self.output_access.validate()?;
        self.check_placeholders()
    }

    /// Tells a repeated request from another with the same key.
    pub(crate) fn fingerprint(&self) -> String {
        digest_of(&Self { output_access: UrlAccess::default(), ..self.clone() })
    }

    fn check_placeholders(&self) -> Result<()> {
        let has = |word: &str, placeholder: &str| word.replace("${", "").contains(placeholder);
        let uses = |placeholder| self.command.iter().any(|word| has(word, placeholder));
        if self.command.iter().any(|word| has(word, "{files}") && word != "{files}") {
            refuse!(Invalid, "{{files}} must be an argument by itself; inside one, use {{list}}");
        }
        if (uses("{files}") || uses("{list}")) && self.files.is_empty() && self.inputs.is_empty() {
            refuse!(Invalid, "the command uses {{files}} or {{list}}; give --split or --input");
        }
        Ok(())
    }
}

impl Retry {
    pub(crate) fn fingerprint(&self) -> String {
        digest_of(&Self { output_access: UrlAccess::default(), ..self.clone() })
    }
}

impl UrlAccess {
    pub(crate) fn validate(&self) -> Result<()> {
        if self.credential.iter().chain(&self.trust).any(|it| it.len() > MAX_CREDENTIAL_BYTES) {
            refuse!(
                TooLarge,
                "a credential or trust file is over 1 MiB; check that it is the right one"
            );
        }
        Ok(())
    }
}
