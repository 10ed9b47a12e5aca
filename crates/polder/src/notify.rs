//! Tells the administrator of what needs a person, by a command or by mail.

use std::collections::VecDeque;
use std::io::{Seek, Write};
use std::path::Path;
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use polder_control::Report;
use polder_jobs::{MailConfig, recipient, send_mail};
use polder_model::{Mistake, Seconds, Timestamp, printable, short};
use polder_plan::DrainEvent;
use polder_process::{Runner, why_not_runnable};
use schemars::JsonSchema;
use serde::Deserialize;
use tracing::warn;

const COMMAND_TIMEOUT: Seconds = Seconds(60);
const BETWEEN_TRIES: Duration = Duration::from_secs(300);
const MAX_TRIES: u32 = 12;

/// The `[notify]` table of the config.
#[derive(Clone, Debug, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct NotifyConfig {
    /// A program and its arguments. It gets the subject as a last argument, the whole message on
    /// its standard input, and the kind of event in `POLDER_EVENT`.
    pub command: Vec<String>,
    /// Addresses, which are reached as [`[mail]`](#mail) says.
    pub mail: Vec<String>,
    /// How long a fault or stale data must last before it is reported.
    pub fault_after: Seconds,
}

impl Default for NotifyConfig {
    fn default() -> Self {
        Self { command: Vec::new(), mail: Vec::new(), fault_after: Seconds::minutes(15) }
    }
}

impl NotifyConfig {
    pub fn validate(&self) -> Result<(), Mistake> {
        let is_address = |address: &String| {
            address.contains('@') && !address.starts_with('-') && !address.contains([' ', ','])
        };
        Mistake::unless(
            self.mail.iter().all(is_address),
            "mail",
            "must be a list of addresses, such as [\"farm@example.org\"]",
        )
    }

    pub fn resolve_paths(&mut self, folder: &Path) {
        if let Some(program) = self.command.first_mut().filter(|program| program.contains('/')) {
            *program = folder.join(&*program).to_string_lossy().into_owned();
        }
    }

    /// What would keep a message from being sent, as far as this host shows.
    pub fn problems(&self, mail: &MailConfig) -> Vec<String> {
        let of_command =
            self.command.first().and_then(|program| why_not_runnable(Path::new(program)));
        let of_mail =
            self.mail.iter().filter_map(|address| recipient(mail, "", Some(address)).err());
        let of_mail = of_mail.map(|error| error.to_string().replace(", or give --no-mail", ""));
        of_command.map(|(cause, _)| cause).into_iter().chain(of_mail).collect()
    }

    /// The command, and each address.
    fn routes(&self, mail: &MailConfig) -> Vec<Route> {
        let addresses = self.mail.iter().map(|address| Route::Mail(mail.clone(), address.clone()));
        (!self.command.is_empty())
            .then(|| Route::Command(self.command.clone()))
            .into_iter()
            .chain(addresses)
            .collect()
    }

    /// Sends a message at once, and gives what failed. `None` if there is nowhere to send it.
    pub fn try_out(&self, mail: &MailConfig) -> Option<Vec<String>> {
        let message = Message::new("trial", "this is a trial from `polder check --notify`", &[]);
        let routes = Some(self.routes(mail)).filter(|routes| !routes.is_empty())?;
        Some(routes.iter().filter_map(|route| route.send(&message).err()).collect())
    }
}

#[derive(Clone)]
struct Message {
    kind: &'static str,
    subject: String,
    body: String,
}

impl Message {
    fn new(kind: &'static str, headline: &str, details: &[String]) -> Self {
        let lines = details.iter().map(|line| format!("  {}\n", printable(line)));
        Self {
            kind,
            subject: format!("polder: {}", short(headline)),
            body: format!("polder: {}\n", printable(headline)) + &String::from_iter(lines),
        }
    }
}

enum Route {
    Command(Vec<String>),
    Mail(MailConfig, String),
}

impl Route {
    fn send(&self, message: &Message) -> Result<(), String> {
        let words = match self {
            Self::Mail(config, to) => {
                return send_mail(config, to, &message.subject, &message.body)
                    .map_err(|unsent| format!("mail to {to}: {}", unsent.cause));
            }
            Self::Command(words) => words,
        };
        let input = tempfile::tempfile().and_then(|mut file| {
            file.write_all(message.body.as_bytes()).and_then(|()| file.rewind()).map(|()| file)
        });
        let mut command = Command::new(&words[0]);
        command.args(&words[1..]).arg(&message.subject).env("POLDER_EVENT", message.kind);
        let runner = Runner {
            timeout: COMMAND_TIMEOUT,
            max_output_bytes: 1 << 20,
            stop: Default::default(),
        };
        let output = runner
            .run_with_input(&mut command, input.map_err(|error| error.to_string())?)
            .map_err(|error| error.message)?;
        output.status.success().then_some(()).ok_or_else(|| {
            format!("{} failed ({}): {}", words[0], output.status, short(output.stderr.trim()))
        })
    }
}

/// Sends beside the loop, which so never waits for a mail server.
pub struct Notifier {
    outbox: Sender<(Route, Message)>,
    troubled_since: Option<Timestamp>,
    has_told_trouble: bool,
}

impl Notifier {
    pub fn start() -> Self {
        let (outbox, inbox) = mpsc::channel();
        std::thread::spawn(move || deliver(&inbox));
        Self { outbox, troubled_since: None, has_told_trouble: false }
    }

    /// Follows each cycle.
    pub fn follow(
        &mut self,
        report: &Report,
        events: &[DrainEvent],
        (config, mail): (&NotifyConfig, &MailConfig),
    ) {
        let of_drains = events
            .iter()
            .map(|event| Message::new(event.kind(), &event.to_string(), &event.details()));
        for message in of_drains.chain(self.trouble(report, config.fault_after)) {
            config
                .routes(mail)
                .into_iter()
                .for_each(|route| drop(self.outbox.send((route, message.clone()))));
        }
    }

    fn trouble(&mut self, report: &Report, patience: Seconds) -> Option<Message> {
        let causes = Vec::from_iter(
            report.gaps.iter().map(ToString::to_string).chain(report.faults.iter().cloned()),
        );
        let Some(first) = causes.first() else {
            self.troubled_since = None;
            return std::mem::take(&mut self.has_told_trouble)
                .then(|| Message::new("fault_ended", "the loop works again", &[]));
        };
        let lasted = report.at - *self.troubled_since.get_or_insert(report.at);
        (lasted >= patience && !std::mem::replace(&mut self.has_told_trouble, true)).then(|| {
            Message::new(
                "fault",
                &format!("the loop has had a fault for {lasted}: {first}"),
                &causes[1..],
            )
        })
    }
}

fn deliver(inbox: &Receiver<(Route, Message)>) {
    let mut later = VecDeque::<(Instant, u32, (Route, Message))>::new();
    loop {
        let wait = later
            .front()
            .map_or(BETWEEN_TRIES, |(due, ..)| due.saturating_duration_since(Instant::now()));
        let next = match inbox.recv_timeout(wait) {
            Ok(letter) => Some((1, letter)),
            Err(RecvTimeoutError::Timeout) => {
                later.pop_front().map(|(_, tries, letter)| (tries + 1, letter))
            }
            Err(RecvTimeoutError::Disconnected) => return,
        };
        if let Some((tries, (route, message))) = next
            && let Err(cause) = route.send(&message)
        {
            warn!("could not send {:?}, in try {tries} of {MAX_TRIES}: {cause}", message.subject);
            later.extend(
                (tries < MAX_TRIES)
                    .then(|| (Instant::now() + BETWEEN_TRIES, tries, (route, message))),
            );
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fault_is_told_once_it_has_lasted_and_then_its_end() {
        let mut notifier = Notifier::start();
        let cycles = [
            (0, true),
            (50, false),
            (60, true),
            (119, true),
            (120, true),
            (500, true),
            (510, false),
            (520, false),
        ];
        let told = cycles.map(|(at, has_fault)| {
            let report = Report {
                at: Timestamp(at),
                faults: Vec::from_iter(has_fault.then(|| "no".into())),
                ..Report::default()
            };
            notifier.trouble(&report, Seconds(60)).map_or("", |message| message.kind)
        });
        assert_eq!(told, ["", "", "", "", "fault", "", "fault_ended", ""]);
    }
}
