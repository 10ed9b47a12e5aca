//! Why a call of another program, or of a daemon through it, did not succeed.

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{message}")]
pub struct CallError {
    pub kind: CallErrorKind,
    /// The cause and, where there is one, the next step.
    pub message: String,
}

pub type CallResult = Result<(), CallError>;

pub fn failed(cause: impl ToString) -> CallError {
    CallError { kind: CallErrorKind::Failed, message: cause.to_string() }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallErrorKind {
    /// The program is missing.
    NotInstalled,
    /// It is down, refused, or gave an answer that cannot be read.
    Failed,
    TimedOut,
    /// polder was told to pause or stop.
    Cancelled,
}
