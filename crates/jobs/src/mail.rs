//! Sends a job's summary, by SMTP or through sendmail.

use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::Command;

use lettre::message::Mailbox;
use lettre::message::header::ContentType;
use lettre::transport::smtp::SmtpTransportBuilder;
use lettre::transport::smtp::authentication::Credentials;
use lettre::{Address, Message, SmtpTransport, Transport};
use polder_model::{Mistake, Seconds, printable};
use polder_process::{Runner, read_password, why_not_runnable};

use crate::files::random_hex;
use crate::{MailConfig, Result, refuse};

const TIMEOUT: Seconds = Seconds(20);
const SENDMAIL: &str = "/usr/sbin/sendmail";

pub struct Unsent {
    pub cause: String,
    /// Whether it surely did not arrive, and might later.
    pub may_try_again: bool,
}

pub fn check_mail(config: &MailConfig) -> Result<(), Mistake> {
    let is_server = config.smtp.iter().all(|url| SmtpTransport::from_url(url).is_ok());
    Mistake::unless(
        is_server,
        "smtp",
        "must be like smtp://HOST, smtp://HOST?tls=required or smtps://HOST",
    )?;
    let has_no_login = config.smtp.iter().all(|url| !url.contains('@'));
    Mistake::unless(has_no_login, "smtp", "give the login as user and password_file")?;
    let has_one_way = config.smtp.is_none() || config.sendmail.is_none();
    Mistake::unless(has_one_way, "sendmail", "give either smtp or sendmail")?;
    let has_both = config.user.is_some() == config.password_file.is_some();
    Mistake::unless(has_both, "user", "user and password_file go together")?;
    let is_private = |url: &String| url.starts_with("smtps:") || url.ends_with("tls=required");
    let is_safe = config.user.is_none() || config.smtp.as_ref().is_some_and(is_private);
    Mistake::unless(is_safe, "smtp", "a password needs smtps://HOST or smtp://HOST?tls=required")?;
    let is_sender = config.from.iter().all(|it| it.parse::<Mailbox>().is_ok());
    Mistake::unless(is_sender, "from", "must be a mail address")?;
    let is_domain = config.domain.iter().all(|it| Address::new("user", it).is_ok());
    Mistake::unless(is_domain, "domain", "must be what follows the @ of an address")
}

/// Where a user's summary goes, if anywhere.
pub fn recipient(config: &MailConfig, user: &str, wanted: Option<&str>) -> Result<Option<String>> {
    let address = match (wanted, &config.domain) {
        (Some(""), _) | (None, None) => return Ok(None),
        (Some(address), _) => address.to_owned(),
        (None, Some(_)) if user.contains('@') => user.to_owned(),
        (None, Some(domain)) => format!("{user}@{domain}"),
    };
    let is_odd = address.starts_with('-')
        || address.contains(|c: char| c.is_control() || "\" ,".contains(c));
    if is_odd || address.parse::<Address>().is_err() {
        refuse!(Invalid, "{address:?} is not a mail address; give one, as in name@example.org");
    }
    if let Some((cause, _)) = why_not_runnable(&sendmail(config)).filter(|_| config.smtp.is_none())
    {
        refuse!(
            Invalid,
            "no mail can be sent, since {cause}; set mail.smtp in the config, or give --no-mail"
        );
    }
    Ok(Some(address))
}

fn sendmail(config: &MailConfig) -> PathBuf {
    config.sendmail.clone().unwrap_or_else(|| SENDMAIL.into())
}

fn for_good(cause: impl ToString) -> Unsent {
    Unsent { cause: printable(cause.to_string().trim()).into_owned(), may_try_again: false }
}

pub fn send(config: &MailConfig, to: &str, subject: &str, body: &str) -> Result<(), Unsent> {
    let to: Mailbox = to.parse().map_err(for_good)?;
    let from = match &config.from {
        Some(from) => from.parse().map_err(for_good)?,
        None => {
            let own = config.domain.as_ref().and_then(|domain| Address::new("polder", domain).ok());
            Mailbox::new(Some("polder".into()), own.unwrap_or_else(|| to.email.clone()))
        }
    };
    let id = format!("<{}@{}>", random_hex(16).map_err(for_good)?, from.email.domain());
    let message =
        Message::builder().from(from).to(to.clone()).subject(subject).message_id(Some(id));
    let message =
        message.header(ContentType::TEXT_PLAIN).body(body.to_owned()).map_err(for_good)?;
    let Some(url) = &config.smtp else { return pipe(&sendmail(config), &to, &message) };
    let server = SmtpTransport::from_url(url).map_err(for_good)?.timeout(Some(TIMEOUT.to_std()));
    let server = signed_in(server, config)?.build();
    // A connection that breaks during the mail leaves it in doubt, so it is tested first.
    let again = |cause| Unsent { may_try_again: true, ..for_good(cause) };
    server.test_connection().map_err(again)?;
    server
        .send(&message)
        .map(drop)
        .map_err(|error| if error.is_transient() { again(error) } else { for_good(error) })
}

fn signed_in(
    server: SmtpTransportBuilder,
    config: &MailConfig,
) -> Result<SmtpTransportBuilder, Unsent> {
    let (Some(user), Some(file)) = (&config.user, &config.password_file) else { return Ok(server) };
    let password = read_password(file).map_err(for_good)?;
    Ok(server.credentials(Credentials::new(user.clone(), password)))
}

fn pipe(program: &Path, to: &Mailbox, message: &Message) -> Result<(), Unsent> {
    /// sendmail's `EX_TEMPFAIL`.
    const TRY_LATER: i32 = 75;
    let mut input = tempfile::tempfile().map_err(for_good)?;
    let text = String::from_utf8_lossy(&message.formatted()).replace("\r\n", "\n");
    input.write_all(text.as_bytes()).and_then(|()| input.rewind()).map_err(for_good)?;
    let runner = Runner { timeout: TIMEOUT, max_output_bytes: 1 << 20, stop: Default::default() };
    let mut command = Command::new(program);
    let output = runner
        .run_with_input(command.args(["-i", "--", to.email.as_ref()]), input)
        .map_err(for_good)?;
    if output.status.success() {
        return Ok(());
    }
    let cause = format!(
        "sendmail failed ({}): {}",
        output.status,
        output.stderr.chars().take(200).collect::<String>()
    );
    Err(Unsent { may_try_again: output.status.code() == Some(TRY_LATER), ..for_good(cause) })
}
