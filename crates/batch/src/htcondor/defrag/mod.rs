//! Turns condor_defrag's config into polder's.

mod config;

use std::collections::BTreeSet;
use std::sync::LazyLock;

use polder_classad::{Ad, Expr};
use polder_model::{Imported, short};
use regex::Regex;

use self::config::{Config, Knob};

/// The whole config of a central manager, dumped, is under 200 kB.
const MAX_FILE_BYTES: usize = 8 << 20;

/// Knobs that only concern the daemon's own housekeeping.
const HOUSEKEEPING: [&str; 5] =
    ["DEFRAG_LOG", "DEFRAG_DEBUG", "DEFRAG_NAME", "DEFRAG_STATE_FILE", "DEFRAG_UPDATE_INTERVAL"];

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
pub enum ImportError {
    #[error("line {line}: {cause}")]
    Invalid { line: usize, cause: String },
    #[error(
        "it sets no DEFRAG_ knob; on the host that runs condor_defrag, \
         save `condor_config_val -dump -expand DEFRAG` and import that"
    )]
    NoKnobs,
    #[error("it is larger than {} MB, so it is no HTCondor config", MAX_FILE_BYTES >> 20)]
    TooLarge,
}

impl ImportError {
    fn at(line: usize, cause: impl Into<String>) -> Self {
        Self::Invalid { line, cause: cause.into() }
    }
}

/// Reads an HTCondor config file, or the output of `condor_config_val -dump`.
pub fn import_defrag(file: &[u8]) -> Result<Imported, ImportError> {
    if file.len() > MAX_FILE_BYTES {
        return Err(ImportError::TooLarge);
    }
    let config = Config::read(&encoding_rs::UTF_8.decode(file).0)?;
    let unread: BTreeSet<_> =
        config.names().filter(|name| name.starts_with("DEFRAG_")).map(str::to_owned).collect();
    if unread.is_empty() {
        return Err(ImportError::NoKnobs);
    }
    let table = "# Imported from condor_defrag's config. polder holds cores only while a wide job \
                 waits.\n[holds]\n";
    let mut import = Import { config, unread, table: table.to_owned(), warnings: Vec::new() };
    let width = import.width()?;
    import.limits(width)?;
    import.exclusions()?;
    import.pace()?;
    import.schedule()?;
    import.the_rest()?;
    Ok(Imported { config: import.table, warnings: import.warnings })
}

struct Import {
    config: Config,
    unread: BTreeSet<String>,
    table: String,
    warnings: Vec<String>,
}

impl Import {
    fn width(&mut self) -> Result<Option<u32>, ImportError> {
        const KNOB: &str = "DEFRAG_WHOLE_MACHINE_EXPR";
        let mut widths = Vec::new();
        for clause in self.clauses(KNOB, &["&&", "||"])? {
            match free_cores_asked(&clause) {
                Some(width) => widths.push(width),
                None if IS_IMPLIED.is_match(&clause) || IS_EMPTY_MACHINE.is_match(&clause) => {}
                None => self.warn(format!("{KNOB}: `{}` is not carried over", short(&clause))),
            }
        }
        let width = widths.into_iter().min();
        match width {
            Some(width) => self.write(
                &format!("{KNOB} made room for {width} cores."),
                &format!("min_cores = {width}"),
            ),
            None => self.warn(format!(
                "{KNOB} names no number of cores, so min_cores keeps its default; \
                 polder frees only as many cores as a waiting job asks for"
            )),
        }
        Ok(width)
    }

    fn limits(&mut self, width: Option<u32>) -> Result<(), ImportError> {
        const DRAINING: &str = "DEFRAG_MAX_CONCURRENT_DRAINING";
        const WHOLE: &str = "DEFRAG_MAX_WHOLE_MACHINES";
        match (self.limit(DRAINING)?, width) {
            (Some(machines), Some(width)) => self.write(
                &format!("{DRAINING}: {machines} at once, each gathering {width} cores."),
                &format!("max_idle_cores = {}", u64::from(machines) * u64::from(width)),
            ),
            (Some(machines), None) => self.warn(format!(
                "{DRAINING} = {machines} is not carried over, for want of a width; \
                 set max_idle_cores to that many times the cores of a wide job"
            )),
            (None, _) => {}
        }
        if let Some(machines) = self.limit(WHOLE)? {
            self.write(&format!("{WHOLE}."), &format!("max_nodes = {machines}"));
        }
        Ok(())
    }

    fn limit(&mut self, name: &str) -> Result<Option<u32>, ImportError> {
        let Some(machines) = self.number(name)? else { return Ok(None) };
        if machines < 0.0 {
            self.warn(format!("{name} sets no limit; polder's default limits apply"));
            return Ok(None);
        }
        if machines < 1.0 {
            self.warn(format!("{name} is 0, which stops all draining; as a limit it stops holds"));
        }
        Ok(Some(machines as u32))
    }

    fn exclusions(&mut self) -> Result<(), ImportError> {
        const KNOB: &str = "DEFRAG_REQUIREMENTS";
        let mut hosts = BTreeSet::new();
        for clause in self.clauses(KNOB, &["&&"])? {
            match hosts_ruled_out(&clause) {
                Some(names) => hosts.extend(names),
                None if IS_IMPLIED.is_match(&clause) => {}
                None => self.warn(format!(
                    "{KNOB}: `{}` is not carried over; if nodes that fail it still start jobs \
                     and must not be held, list them in exclude",
                    short(&clause)
                )),
            }
        }
        if !hosts.is_empty() {
            let hosts = Vec::from_iter(hosts);
            self.write(&format!("{KNOB} ruled these out."), &format!("exclude = {hosts:?}"));
        }
        Ok(())
    }

    fn pace(&mut self) -> Result<(), ImportError> {
        const RATE: &str = "DEFRAG_DRAINING_MACHINES_PER_HOUR";
        let warning = match self.number(RATE)? {
            Some(rate) if rate > 0.0 => format!(
                "{RATE} = {rate} is not carried over; polder's pace follows the waiting jobs"
            ),
            Some(_) => format!("{RATE} is 0, so condor_defrag drains nothing; polder will hold"),
            None => format!(
                "{RATE} is not set here, and at its default of 0 condor_defrag drains nothing; \
                 polder will hold"
            ),
        };
        self.warn(warning);
        if let Some(seconds) = self.number("DEFRAG_INTERVAL")? {
            let drains = seconds > 0.0 && seconds <= 3600.0;
            let trap = if drains { "" } else { "makes condor_defrag drain nothing, and " };
            self.warn(format!(
                "DEFRAG_INTERVAL = {seconds} {trap}is not carried over; \
                 polder's own is `polder run --interval`"
            ));
        }
        Ok(())
    }

    fn schedule(&mut self) -> Result<(), ImportError> {
        if let Some(knob) = self.take("DEFRAG_SCHEDULE")? {
            self.warn(format!(
                "DEFRAG_SCHEDULE = {} has no effect: condor_defrag reads DEFRAG_DRAINING_SCHEDULE",
                short(&knob.value)
            ));
        }
        let schedule = self.take("DEFRAG_DRAINING_SCHEDULE")?.map(|it| it.value.to_lowercase());
        if let Some(schedule) = schedule.filter(|schedule| schedule != "graceful") {
            self.warn(format!(
                "DEFRAG_DRAINING_SCHEDULE = {} is not carried over: quick and fast kill running \
                 jobs, while polder waits for them to end",
                short(&schedule)
            ));
        }
        Ok(())
    }

    fn the_rest(&mut self) -> Result<(), ImportError> {
        for name in std::mem::take(&mut self.unread) {
            let instead = match &*name {
                "DEFRAG_RANK" => "polder picks the nodes whose jobs should end soonest",
                "DEFRAG_CANCEL_REQUIREMENTS" => "a hold ends when no waiting job needs it",
                "DEFRAG_DRAINING_START_EXPR" => "see backfill and fill_with_preemptable",
                name if HOUSEKEEPING.contains(&name) => continue,
                _ => "it is none of condor_defrag's policy knobs; check its spelling",
            };
            if self.config.get(&name)?.is_some() {
                self.warn(format!("{} is not carried over: {instead}", short(&name)));
            }
        }
        if let Some(line) = self.config.includes.first() {
            self.warn(format!("line {line}: included files are not read; {USE_A_DUMP}"));
        }
        Ok(())
    }

    /// The knob's value, unless part of it lies outside this file.
    fn take(&mut self, name: &str) -> Result<Option<Knob>, ImportError> {
        self.unread.remove(name);
        let Some(knob) = self.config.get(name)? else { return Ok(None) };
        let functions =
            MACRO_FUNCTION.find_iter(&knob.value).map(|it| format!("{}...)", it.as_str()));
        let macros = knob.unknown_macros.iter().map(|name| format!("$({})", short(name)));
        if let Some(unknown) = macros.chain(functions).next() {
            self.warn(format!(
                "{name} is not carried over: this file does not give {unknown}; {USE_A_DUMP}"
            ));
            return Ok(None);
        }
        if let Some(line) = knob.guessed_at {
            self.warn(format!(
                "{name}: the condition on line {line} is taken as true; {USE_A_DUMP}"
            ));
        }
        Ok(Some(knob))
    }

    fn number(&mut self, name: &str) -> Result<Option<f64>, ImportError> {
        let Some(knob) = self.take(name)? else { return Ok(None) };
        let value = Expr::parse(&knob.value).map(|expr| expr.eval(&Ad::new(), None, 0));
        let number = value.ok().and_then(|value| value.as_real()).filter(|it| it.is_finite());
        let cause = || {
            let hint =
                if knob.value.contains('#') { "; a comment needs a line of its own" } else { "" };
            format!("{name} must be a number such as 8, not \"{}\"{hint}", short(&knob.value))
        };
        number.map(Some).ok_or_else(|| ImportError::at(knob.line, cause()))
    }

    fn clauses(&mut self, name: &str, operators: &[&str]) -> Result<Vec<String>, ImportError> {
        let Some(knob) = self.take(name)? else { return Ok(Vec::new()) };
        let expr = Expr::parse(&knob.value).map_err(|error| {
            ImportError::at(knob.line, format!("{name} is not a ClassAd expression: {error}"))
        })?;
        Ok(split(&expr.to_string(), operators).into_iter().map(str::to_owned).collect())
    }

    fn write(&mut self, comment: &str, setting: &str) {
        self.table += &format!("# {comment}\n{setting}\n");
    }

    fn warn(&mut self, warning: String) {
        self.warnings.push(warning);
    }
}

const USE_A_DUMP: &str = "import the output of `condor_config_val -dump -expand DEFRAG` to be sure";

macro_rules! patterns {
    ($($name:ident = $pattern:literal;)*) => {$(
        static $name: LazyLock<Regex> =
            LazyLock::new(|| Regex::new(concat!("(?i)", $pattern)).expect("the pattern is valid"));
    )*};
}

patterns! {
    IS_IMPLIED = r"^((my\.)?PartitionableSlot( (=\?=|==|is) true)?|(my\.)?Offline (=!=|isnt) true|true)$";
    IS_EMPTY_MACHINE = r"^(my\.)?Cpus (==|=\?=|is|>=) (my\.)?Total(Slot)?Cpus$";
    FREE_CORES = r"^(?:(?:my\.)?Cpus (>=?) ([0-9.]+)|([0-9.]+) (<=?) (?:my\.)?Cpus)$";
    NOT_HOST = r#"^(?:(?:my\.|target\.)?(?:Machine|Name) (?:=!=|!=|isnt) "([^"]*)"|"([^"]*)" (?:=!=|!=|isnt) (?:my\.|target\.)?(?:Machine|Name)|! ?stringListI?Member\((?:my\.|target\.)?Machine, ?"([^"]*)"\))$"#;
    MACRO_FUNCTION = r"\$[a-z_]{1,20}\(";
}

fn free_cores_asked(clause: &str) -> Option<u32> {
    let (_, [first, second]) = FREE_CORES.captures(clause)?.extract();
    let (operator, number) = if first.starts_with('>') { (first, second) } else { (second, first) };
    let number: f64 = number.parse().ok()?;
    let cores = if operator.ends_with('=') { number.ceil() } else { number.floor() + 1.0 };
    Some(cores as u32).filter(|cores| *cores >= 2)
}

fn hosts_ruled_out(clause: &str) -> Option<Vec<String>> {
    let (_, [list]) = NOT_HOST.captures(clause)?.extract();
    let names = list.split([',', ' ']).filter(|name| !name.is_empty());
    // polder names a machine's only slot by its host, and `exclude` takes patterns.
    let hosts = names.map(|name| name.rsplit('@').next().unwrap_or(name));
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "_-.".contains(c);
    hosts.map(|host| host.chars().all(is_plain).then(|| host.to_owned())).collect()
}

/// Splits a printed expression wherever one of `operators` is the outermost one. The parser's
/// limit on nesting bounds the recursion.
fn split<'a>(text: &'a str, operators: &[&str]) -> Vec<&'a str> {
    let text = text.trim();
    let outside = positions_outside_brackets(text);
    let find = |operator: &'static str| {
        outside.iter().copied().filter(move |at| text[*at..].starts_with(operator))
    };
    if outside == [0] && text.starts_with('(') {
        return split(&text[1..text.len() - 1], operators);
    }
    let is_conditional = find(" ?").next().is_some();
    let outermost = ["||", "&&"].into_iter().find(|operator| find(operator).next().is_some());
    let Some(operator) = outermost.filter(|it| !is_conditional && operators.contains(it)) else {
        return vec![text];
    };
    let starts = std::iter::once(0).chain(find(operator).map(|at| at + operator.len()));
    let ends = find(operator).chain([text.len()]);
    starts.zip(ends).flat_map(|(start, end)| split(&text[start..end], operators)).collect()
}

fn positions_outside_brackets(text: &str) -> Vec<usize> {
    let (mut depth, mut quote, mut is_escaped) = (0, None, false);
    let mut positions = Vec::new();
    for (position, c) in text.char_indices() {
        if depth == 0 && quote.is_none() {
            positions.push(position);
        }
        match (quote, c) {
            (Some(_), _) if is_escaped => is_escaped = false,
            (Some(_), '\\') => is_escaped = true,
            (Some(open), _) if open == c => quote = None,
            (None, '"' | '\'') => quote = Some(c),
            (None, '(' | '[' | '{') => depth += 1,
            (None, ')' | ']' | '}') => depth -= 1,
            _ => {}
        }
    }
    positions
}
