//! What a user asks for.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::files::digest_of;
use crate::names::{check_key, inner_path, is_plain};
use crate::{DataFile, Error, Numbers, Result, Sweep, refuse, template, url};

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
    /// `{section}`, `{list}`, the table's columns and a whole argument `{files}` are filled in.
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
    /// `scratch:PATH` for every section, `job:ID` to share that job's archives among them, or
    /// `job:ID/PATTERN` to share the matching files in those.
    pub inputs: Vec<String>,
    pub avoid_rented: bool,
    pub avoid_spot: bool,
    /// With it, `sections` must be as many as that makes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub files_per_section: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub table: Option<Sweep>,
    /// Patterns for the files to return. With none, those that the section made or changed.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub keep: Vec<String>,
    /// Jobs that must be done first.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub after: Vec<u64>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub max_running: Option<u32>,
    #[serde(skip_serializing_if = "SiteOptions::is_empty")]
    pub site: SiteOptions,
    /// A venv or conda environment to use unless the package has just one: a folder in the package,
    /// or one that the workers see.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub python_env: Option<String>,
    /// Where the client packed it from. It is only stored, as are the next two.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
    /// Has the client unpack the outputs: in their own folder, or else in `NAME-JOB` in this one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unpack_in: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub merge: Option<Merge>,
}

/// What a site may require of a job. Whatever the way of running cannot honour is refused.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct SiteOptions {
    pub gpus: u32,
    /// For Apptainer: a file in the package, a path on the workers, or a URL.
    pub image: Option<String>,
    pub partition: Option<String>,
    pub account: Option<String>,
    pub qos: Option<String>,
    /// Attributes of the job's ClassAd, or long options of sbatch.
    pub attrs: BTreeMap<String, String>,
}

/// A shell command that the client runs over all the results.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Merge {
    pub command: String,
    /// Where it runs.
    pub folder: String,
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
    /// It also runs done sections that are named.
    pub force: bool,
    /// Whether a package was sent under this key, as a new version of the directory.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_package: bool,
    /// Where the client packed that from. It is only stored.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub directory: Option<String>,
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
        let SiteOptions { image, partition, account, qos, attrs, .. } = &self.site;
        let paths =
            [image, partition, account, qos, &self.python_env, &self.directory, &self.unpack_in];
        let words = || {
            let attrs = attrs.iter().flat_map(|(name, value)| [name, value]);
            let merge = self.merge.iter().flat_map(|merge| [&merge.command, &merge.folder]);
            words().chain(&self.keep).chain(paths.into_iter().flatten()).chain(attrs).chain(merge)
        };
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
        if self.inputs.len() + self.after.len() > MAX_INPUTS {
            refuse!(TooLarge, "there are over {MAX_INPUTS} inputs; name their folder instead");
        }
        if [self.max_running, self.files_per_section].contains(&Some(0)) {
            refuse!(Invalid, "--max-running and --files-per-section must be above 0");
        }
        if let Some(pattern) =
            self.keep.iter().find(|it| !inner_path(it).is_ok_and(|it| !it.is_empty()))
        {
            refuse!(
                Invalid,
                "--keep {pattern:?} names nothing in the directory; write such as '*.root'"
            );
        }
        self.site.validate()?;
        self.output_access.validate()?;
        self.check_sharing()?;
        self.check_placeholders()
    }

    /// Whoever submits sections 2, 5 and 7 again expects each to have the files that it had.
    fn check_sharing(&self) -> Result<()> {
        let sections = self.sections.as_slice();
        let shares = !self.files.is_empty() || self.inputs.iter().any(|it| it.starts_with("job:"));
        if shares && sections.last().is_some_and(|last| *last as usize != sections.len()) {
            refuse!(
                Invalid,
                "all the files would be shared among {}, which would then repeat the work of the \
                 others; to run part of a job again, use `polder job retry JOB --dir DIR`, or else \
                 give --sections a count",
                self.sections.in_words()
            );
        }
        let needed = self.files_per_section.map(|each| self.files.len().div_ceil(each as usize));
        if let Some(needed) = needed.filter(|needed| *needed != sections.len()) {
            refuse!(Invalid, "that many files in each make {needed} sections; ask for those");
        }
        if self.table.is_some() && !self.files.is_empty() {
            refuse!(
                Invalid,
                "each row would get only part of the list; put the files in a column of the table"
            );
        }
        Ok(())
    }

    /// Tells a repeated request from another with the same key.
    pub(crate) fn fingerprint(&self) -> String {
        digest_of(&Self { output_access: UrlAccess::default(), directory: None, ..self.clone() })
    }

    fn check_placeholders(&self) -> Result<()> {
        if let Some(table) = &self.table {
            table.validate(&self.sections)?;
            template::check_columns(self.command.iter().chain(self.env.values()), &table.columns)?;
        }
        let has =
            |word: &str, placeholder: &str| template::braced(word).any(|it| it == placeholder);
        let uses = |placeholder| self.command.iter().any(|word| has(word, placeholder));
        if self.command.iter().any(|word| has(word, "files") && word != "{files}") {
            refuse!(Invalid, "{{files}} must be an argument by itself; inside one, use {{list}}");
        }
        if (uses("files") || uses("list")) && self.files.is_empty() && self.inputs.is_empty() {
            refuse!(Invalid, "the command uses {{files}} or {{list}}; give --split or --input");
        }
        Ok(())
    }
}

impl SiteOptions {
    pub fn is_empty(&self) -> bool {
        *self == Self::default()
    }

    /// Those that are set, each as `portal.allow` names it, and as it is given.
    pub fn given(&self) -> Vec<(String, String)> {
        let gpus = (self.gpus > 0).then(|| self.gpus.to_string());
        let named = [
            ("gpus", &gpus),
            ("image", &self.image),
            ("partition", &self.partition),
            ("account", &self.account),
            ("qos", &self.qos),
        ];
        let named = named.into_iter().filter_map(|(name, value)| {
            Some((name.to_owned(), format!("--{name} {}", value.as_ref()?)))
        });
        let attr = |(name, value)| (format!("attr:{name}"), format!("--attr {name}={value}"));
        named.chain(self.attrs.iter().map(attr)).collect()
    }

    fn validate(&self) -> Result<()> {
        let names = [&self.partition, &self.account, &self.qos].into_iter().flatten();
        if let Some(name) = names.chain(self.attrs.keys()).find(|name| !is_plain(name, "-.,")) {
            refuse!(
                Invalid,
                "{name:?} cannot name a partition, account, QOS or attribute; use letters, digits and _ - ."
            );
        }
        if let Some((name, _)) = self.attrs.iter().find(|(_, it)| it.contains(char::is_control)) {
            refuse!(Invalid, "the value of --attr {name} must be one line of text");
        }
        if self.image.as_ref().is_some_and(|it| it.is_empty() || it.starts_with('-')) {
            refuse!(Invalid, "--image takes a file, or a URL such as docker://python:3.12");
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
