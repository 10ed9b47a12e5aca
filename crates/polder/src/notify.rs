//! Tells the administrator of what needs a person, by a command or by mail.

use std::collections::VecDeque;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use polder_control::Report;
use polder_jobs::{MailConfig, recipient, send_mail};
use polder_model::{Mistake, Seconds, Timestamp, printable, short};
use polder_plan::DrainEvent;
use polder_process::{Runner, names_in, read_small, replace_file, why_not_runnable};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tracing::warn;

const COMMAND_TIMEOUT: Seconds = Seconds(60);
const BETWEEN_TRIES: Duration = Duration::from_secs(300);
const MAX_TRIES: u32 = 12;
const MAX_LETTER_BYTES: u64 = 1 << 20;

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

    /// The message for the command, and for each address.
    fn letters(&self, message: &Message) -> Vec<Letter> {
        let command = (!self.command.is_empty()).then_some(None);
        let addresses = command.into_iter().chain(self.mail.iter().cloned().map(Some));
        addresses.map(|to| Letter { to, message: message.clone() }).collect()
    }

    fn route(&self, letter: &Letter, mail: &MailConfig) -> Option<Route> {
        match &letter.to {
            None => (!self.command.is_empty()).then(|| Route::Command(self.command.clone())),
            Some(to) => self.mail.contains(to).then(|| Route::Mail(mail.clone(), to.clone())),
        }
    }

    /// Sends a message at once, and gives what failed. `None` if there is nowhere to send it.
    pub fn try_out(&self, mail: &MailConfig) -> Option<Vec<String>> {
        let message = Message::new("trial", "this is a trial from `polder check --notify`", &[]);
        let letters = Some(self.letters(&message)).filter(|letters| !letters.is_empty())?;
        let routes = letters.iter().filter_map(|letter| self.route(letter, mail));
        Some(routes.filter_map(|route| route.send(&message).err()).collect())
    }
}

/// What waits in the outbox. Without an address, it is for the command.
#[derive(Serialize, Deserialize)]
struct Letter {
    to: Option<String>,
    message: Message,
}

#[derive(Clone, Serialize, Deserialize)]
struct Message {
    kind: String,
    subject: String,
    body: String,
}

impl Message {
    fn new(kind: &str, headline: &str, details: &[String]) -> Self {
        let lines = details.iter().map(|line| format!("  {}\n", printable(line)));
        Self {
            kind: kind.into(),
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
        command.args(&words[1..]).arg(&message.subject).env("POLDER_EVENT", &message.kind);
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

/// A message, its way, and the file that keeps it until it is sent.
type Delivery = (Route, Message, PathBuf);

/// Sends beside the loop, which so never waits for a mail server.
pub struct Notifier {
    outbox: PathBuf,
    /// The files in it that an earlier loop did not get to send.
    left_over: Vec<PathBuf>,
    written: u64,
    courier: Sender<Delivery>,
    troubled_since: Option<Timestamp>,
    has_told_trouble: bool,
}

impl Notifier {
    pub fn start(state_dir: &Path) -> Self {
        let (courier, inbox) = mpsc::channel();
        std::thread::spawn(move || deliver(&inbox));
        let outbox = state_dir.join("outbox");
        let mut left_over =
            Vec::from_iter(names_in(&outbox).into_iter().flatten().map(|name| outbox.join(name)));
        left_over.sort();
        Self {
            outbox,
            left_over,
            written: 0,
            courier,
            troubled_since: None,
            has_told_trouble: false,
        }
    }

    /// Follows each cycle.
    pub fn follow(
        &mut self,
        report: &Report,
        events: &[DrainEvent],
        (config, mail): (&NotifyConfig, &MailConfig),
    ) {
        let mut letters = Vec::from_iter(self.left_over.drain(..).map(|path| {
            let bytes = read_small(&path, MAX_LETTER_BYTES).unwrap_or_default();
            (serde_json::from_slice::<Letter>(&bytes).ok(), path)
        }));
        let of_drains = events
            .iter()
            .map(|event| Message::new(event.kind(), &event.to_string(), &event.details()));
        let messages = of_drains.chain(self.trouble(report, config.fault_after));
        for letter in messages.flat_map(|message| config.letters(&message)) {
            self.written += 1;
            let path = self.outbox.join(format!("{}-{:06}.json", report.at.0, self.written));
            let kept = std::fs::create_dir_all(&self.outbox)
                .and_then(|()| replace_file(&path, &serde_json::to_vec(&letter)?));
            if let Err(error) = kept {
                warn!("could not keep a message in {}: {error}", self.outbox.display());
            }
            letters.push((Some(letter), path));
        }
        for (letter, path) in letters {
            match letter.and_then(|it| Some((config.route(&it, mail)?, it.message))) {
                Some((route, message)) => drop(self.courier.send((route, message, path))),
                None => drop(std::fs::remove_file(path)),
            }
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

fn deliver(inbox: &Receiver<Delivery>) {
    let mut later = VecDeque::<(Instant, u32, Delivery)>::new();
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
        let Some((tries, (route, message, path))) = next else { continue };
        if let Err(cause) = route.send(&message) {
            warn!("could not send {:?}, in try {tries} of {MAX_TRIES}: {cause}", message.subject);
            if tries < MAX_TRIES {
                later.push_back((Instant::now() + BETWEEN_TRIES, tries, (route, message, path)));
                continue;
            }
        }
        drop(std::fs::remove_file(path));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_that_one_loop_could_not_send_is_sent_by_the_next() {
        let state = tempfile::tempdir().unwrap();
        let (got, outbox) = (state.path().join("got"), state.path().join("outbox"));
        let follow = |script: String, events: &[DrainEvent]| {
            let command = ["sh", "-c", &script].map(String::from).into();
            let config = NotifyConfig { command, ..NotifyConfig::default() };
            let mut notifier = Notifier::start(state.path());
            notifier.follow(&Report::default(), events, (&config, &MailConfig::default()));
        };
        follow("exit 1".into(), &[DrainEvent::RollDone { done: 3, failed: Vec::new() }]);
        follow(format!("cat >{}", got.display()), &[]);
        let deadline = Instant::now() + Duration::from_secs(60);
        while outbox.read_dir().unwrap().next().is_some() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(10));
        }
        assert!(std::fs::read_to_string(got).unwrap().contains("with 3 nodes done"));
    }

    #[test]
    fn a_fault_is_told_once_it_has_lasted_and_then_its_end() {
        let mut notifier = Notifier::start(Path::new("/nonexistent"));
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
            notifier.trouble(&report, Seconds(60)).map(|message| message.kind).unwrap_or_default()
        });
        assert_eq!(told, ["", "", "", "", "fault", "", "fault_ended", ""]);
    }
}
