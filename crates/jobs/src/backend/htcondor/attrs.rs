//! A user's `--attr`, as lines of a submit file in which the value stays a value.

use polder_classad::Expr;

use crate::{Result, SiteOptions, refuse};

/// The attributes that polder or HTCondor sets, in small letters. A `*` stands for any ending.
const RESERVED: &str = "accountinggroup acctgroup* allowedexecuteduration args arguments clusterid cmd \
    concurrencylimits env environment err in iwd jobmaterialize* jobstatus jobuniverse \
    maxtransfer* niceuser onexit* osuser out outputdestination owner periodic* polder* procid \
    requestcpus requestdisk requestgpus requestmemory runasowner shouldtransferfiles stream* transfer* \
    user userlog whentotransferoutput";
/// Submit commands, which would do nothing as attributes. Those with `_` are known by that.
const COMMANDS: &str =
    "error executable getenv input log notification output priority queue rank universe";

pub(super) fn lines(site: &SiteOptions) -> Result<Vec<String>> {
    let attrs = site.attrs.iter().filter(|(name, _)| !is_requirements(name));
    attrs.map(|(name, value)| line(name, value)).collect()
}

/// The user's own clause, in brackets.
pub(super) fn requirements(site: &SiteOptions) -> Result<Option<String>> {
    let Some((name, clause)) = site.attrs.iter().find(|(name, _)| is_requirements(name)) else {
        return Ok(None);
    };
    check_text(name, clause)?;
    // Both, so that neither a bracket nor a comment can reach polder's own clauses.
    let bracketed = format!("({clause})");
    if let Err(error) = Expr::parse(clause).and_then(|_| Expr::parse(&bracketed)) {
        refuse!(Invalid, "--attr {name} is not a ClassAd expression: {error}");
    }
    Ok(Some(bracketed))
}

fn is_requirements(name: &str) -> bool {
    name.eq_ignore_ascii_case("requirements")
}

fn check_text(name: &str, value: &str) -> Result<()> {
    if value.contains(['$', '\\']) {
        refuse!(
            Invalid,
            "HTCondor would not take $ or \\ as text in --attr {name}; leave them out"
        );
    }
    Ok(())
}

fn line(name: &str, value: &str) -> Result<String> {
    check_text(name, value)?;
    let small = name.to_lowercase();
    let bare = small.replace('_', "");
    let is_it = |reserved: &str| match reserved.strip_suffix('*') {
        Some(start) => bare.starts_with(start),
        None => bare == reserved,
    };
    if RESERVED.split(' ').any(is_it) {
        refuse!(
            Invalid,
            "polder or HTCondor sets {name}; use --cores, --memory, --disk, --gpus, --env or \
             --account, or leave it out"
        );
    }
    if name.contains(['-', '.', ',']) || name.starts_with(|c: char| c.is_ascii_digit()) {
        refuse!(Invalid, "{name:?} cannot name a ClassAd attribute; use letters, digits and _");
    }
    let is_number = value.parse::<i64>().is_ok_and(|it| it.to_string() == value)
        || value.parse::<f64>().is_ok_and(|_| value.contains('.') && !value.starts_with('+'));
    if small.starts_with("request_") && is_number {
        return Ok(format!("{name} = {value}"));
    }
    if COMMANDS.split(' ').any(|it| it == small) || (name == small && name.contains('_')) {
        refuse!(
            Invalid,
            "{name} looks like a submit command, and --attr sets an attribute, as +NAME does; give \
             the attribute's name, with a capital"
        );
    }
    if is_number || ["true", "false"].contains(&&*value.to_lowercase()) {
        return Ok(format!("My.{name} = {value}"));
    }
    let text =
        value.strip_prefix('"').and_then(|it| it.strip_suffix('"')).filter(|it| !it.contains('"'));
    Ok(format!("My.{name} = \"{}\"", text.unwrap_or(value).replace('"', "\\\"")))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_is_a_number_a_truth_or_text() {
        for (name, value, expected) in [
            ("MaxRuntime", "3600", "My.MaxRuntime = 3600"),
            ("WantGlidein", "True", "My.WantGlidein = True"),
            ("Project", "007", r#"My.Project = "007""#),
            ("Project", r#""12""#, r#"My.Project = "12""#),
            ("Note", r#"a" || Owner || "b"#, r#"My.Note = "a\" || Owner || \"b""#),
            ("request_fpgas", "2", "request_fpgas = 2"),
        ] {
            assert_eq!(line(name, value).unwrap(), expected);
        }
        for (name, value) in [
            ("Note", "$(Process)"),
            ("accounting_group", "x"),
            ("PolderClass", "small"),
            ("getenv", "true"),
            ("max_retries", "3"),
        ] {
            assert!(line(name, value).is_err(), "{name}");
        }
    }

    #[test]
    fn a_requirement_cannot_leave_its_brackets() {
        let read = |clause: &str| {
            let attrs = [("Requirements".into(), clause.into())].into();
            requirements(&SiteOptions { attrs, ..Default::default() })
        };
        assert_eq!(read("HasAvx || true").unwrap().unwrap(), "(HasAvx || true)");
        assert!(read("true) || (true").is_err());
    }
}
