//! `polder scratch`.

use std::fs;
use std::path::{Component, Path};

use anyhow::{Context, Result, bail, ensure};
use polder_jobs::files::save;
use polder_jobs::{Download, EntryList, ScratchApi, size_in_words};
use polder_model::{count, printable};
use serde_json::json;
use walkdir::WalkDir;

use crate::apis::Entrance;
use crate::cli::{Scratch, Where};
use crate::config::Config;
use crate::output::Output;
use crate::show::{self, transfer_bar};

pub fn run(command: &Scratch, place: &Where, config: &Config, output: Output) -> Result<()> {
    let entrance = || Entrance::choose(place, config, false);
    let of_portal = || {
        anyhow::Ok(polder_jobs::Scratch::new(&config.portal_state_dir()?, config.scratch.clone()))
    };
    match command {
        Scratch::Info => output.print(&entrance()?.scratch().info()?, |info| {
            format!(
                "The scratch space of {} is on {}.\n{}",
                info.user,
                printable(&info.volume),
                show::quota(info)
            )
        }),
        Scratch::Quota => output.print(&entrance()?.scratch().info()?, show::quota),
        Scratch::Ls { path, recursive } => {
            let entries =
                entrance()?.scratch().entries(inner(path.as_deref().unwrap_or("")), *recursive)?;
            output.print(&EntryList { entries }, |list| show::entries(&list.entries))
        }
        Scratch::Get { path, to, force } => {
            let copied = get(
                entrance()?.scratch(),
                inner(path),
                to.as_deref().unwrap_or(Path::new(".")),
                *force,
            )?;
            print_copied("Copied", &copied, output)
        }
        Scratch::Put { file, path } => print_copied(
            "Stored",
            &put(entrance()?.scratch(), file, inner(path.as_deref().unwrap_or("")))?,
            output,
        ),
        Scratch::Rm { paths, recursive } => {
            let entrance = entrance()?;
            paths.iter().try_for_each(|path| entrance.scratch().remove(inner(path), *recursive))?;
            output.print(&json!({ "removed": paths }), |_| {
                format!("Removed {}.", printable(&paths.join(", ")))
            })
        }
        Scratch::Users => {
            let scratch = of_portal()?;
            polder_jobs::files::check_owner(&config.portal_state_dir()?)?;
            let infos = scratch
                .users()?
                .iter()
                .map(|user| scratch.info(user))
                .collect::<Result<Vec<_>, _>>()?;
            output.print(&json!({ "users": infos }), |_| show::scratch_users(&infos))
        }
        Scratch::Move { user, volume } => {
            let scratch = of_portal()?;
            scratch.relocate(user, volume)?;
            output.print(&scratch.info(user)?, |info| format!("{user} is on {}.", info.volume))
        }
    }
}

/// People write `scratch:a/b` and `/a/b` too.
fn inner(path: &str) -> &str {
    path.strip_prefix("scratch:").unwrap_or(path).trim_start_matches('/')
}

/// Where it went, and the size of each file.
type Copied = (String, Vec<u64>);

fn print_copied(verb: &str, (to, sizes): &Copied, output: Output) -> Result<()> {
    let bytes = sizes.iter().sum();
    output.print(&json!({ "to": to, "files": sizes.len(), "bytes": bytes }), |_| {
        format!(
            "{verb} {} ({}) as {}.",
            count(sizes.len(), "file"),
            size_in_words(bytes),
            printable(to)
        )
    })
}

fn get(api: &dyn ScratchApi, path: &str, to: &Path, force: bool) -> Result<Copied> {
    let mut files = api.entries(path, true)?;
    files.retain(|entry| !entry.is_folder);
    let source: std::path::PathBuf =
        Path::new(path).components().filter(|it| *it != Component::CurDir).collect();
    let is_into = to.is_dir() || to.as_os_str().as_encoded_bytes().ends_with(b"/");
    let top = if is_into { to.join(source.file_name().unwrap_or_default()) } else { to.to_owned() };
    let mut targets = Vec::new();
    for file in &files {
        let below = Path::new(&file.path).strip_prefix(&source).ok();
        let below =
            below.filter(|it| it.components().all(|step| matches!(step, Component::Normal(_))));
        let mut target = top.clone();
        target.extend(below.with_context(|| format!("{:?} is not within {path:?}", file.path))?);
        ensure!(
            force || target.symlink_metadata().is_err(),
            "{target:?} is there; give --force to replace it"
        );
        targets.push(target);
    }
    let bar = transfer_bar("getting", files.iter().map(|file| file.bytes).sum());
    for (file, target) in files.iter().zip(&targets) {
        target
            .parent()
            .map_or(Ok(()), fs::create_dir_all)
            .with_context(|| format!("cannot write {target:?}"))?;
        let Download { bytes, content } = api.get(&file.path)?;
        save(&mut bar.wrap_read(content), bytes, target, force)?;
    }
    Ok((top.display().to_string(), files.iter().map(|file| file.bytes).collect()))
}

fn put(api: &dyn ScratchApi, source: &Path, path: &str) -> Result<Copied> {
    let text = |path: &Path| {
        path.to_str()
            .map(str::to_owned)
            .with_context(|| format!("{path:?} is not UTF-8; rename it"))
    };
    let whole = source.canonicalize().with_context(|| format!("cannot read {source:?}"))?;
    let name = Path::new(source.file_name().or(whole.file_name()).unwrap_or_default());
    let top = if path.is_empty() || path.ends_with('/') {
        Path::new(path).join(name)
    } else {
        path.into()
    };
    let mut files = Vec::new();
    for entry in WalkDir::new(&whole).sort_by_file_name() {
        let entry = entry?;
        let mut target = top.clone();
        target.extend(entry.path().strip_prefix(&whole)?);
        match entry.metadata()? {
            facts if facts.is_dir() => {}
            facts if facts.is_file() => {
                files.push((entry.into_path(), text(&target)?, facts.len()))
            }
            _ => bail!(
                "{:?} is a link or a device, which scratch space does not hold; pack it with tar",
                entry.path()
            ),
        }
    }
    let (bar, mut sent) = (transfer_bar("putting", files.iter().map(|(.., bytes)| bytes).sum()), 0);
    for (file, target, bytes) in &files {
        api.put(target, &|| {
            bar.set_position(sent);
            Download::of_file(file)
                .map(|it| Download { content: Box::new(bar.wrap_read(it.content)), ..it })
        })?;
        sent += bytes;
    }
    Ok((format!("scratch:{}", top.display()), files.iter().map(|(.., bytes)| *bytes).collect()))
}
