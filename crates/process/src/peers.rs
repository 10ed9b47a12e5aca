//! Keeps a daemon that hangs from holding up the loop.
//!
//! A call is waited for only a few times as long as that daemon usually takes. It then runs on in
//! the background, and until the daemon has answered again, no call to it is waited for at all.

use std::collections::{HashMap, VecDeque};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use crate::{CallError, CallErrorKind, failed};

use crate::{Output, STOP_POLL};

const LEAST_WAIT: Duration = Duration::from_secs(3);
const TIMES_THE_USUAL: u32 = 3;
/// More than a cycle makes to one daemon, so that its slowest query is among them.
const CALLS_REMEMBERED: usize = 8;
/// Each holds two open files, of the 1024 that a service usually gets.
const MAX_OVERDUE_WORKERS: usize = 128;
const FORGOTTEN_AFTER: Duration = Duration::from_secs(3600);

type Answer = Result<Output, CallError>;

/// One daemon, as one tool reaches it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Peer {
    pub kind: PeerKind,
    pub tool: &'static str,
    pub address: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum PeerKind {
    /// One of a few.
    Server,
    /// One of thousands, of which any number may be dead.
    Worker,
    /// It may rightly take minutes, and is always asked the same. A late answer serves the next call.
    Slow,
}

pub struct Peers {
    known: Arc<Mutex<HashMap<Peer, Record>>>,
    stop: Arc<AtomicBool>,
}

#[derive(Default)]
struct Record {
    /// The calls that run on in the background.
    overdue: usize,
    /// Whether the last of those failed.
    is_silent: bool,
    took: VecDeque<Duration>,
    late: Option<Answer>,
    called_at: Option<Instant>,
}

impl Peers {
    /// `stop` is the flag that ends the calls.
    pub fn new(stop: Arc<AtomicBool>) -> Self {
        Self { known: Arc::default(), stop }
    }

    /// After an error, the call may still take effect within its own deadline.
    pub fn call(&self, peer: Peer, call: impl FnOnce() -> Answer + Send + 'static) -> Answer {
        let no_answer = |cause: &str| CallError {
            kind: CallErrorKind::TimedOut,
            message: format!("{} {cause}", peer.tool),
        };
        let unanswered =
            || no_answer("has no answer yet; polder goes on without it, and asks again");
        let wait = {
            let mut known = lock(&self.known);
            let is_recent = |at: Instant| at.elapsed() < FORGOTTEN_AFTER;
            known.retain(|_, record| record.overdue > 0 || record.called_at.is_some_and(is_recent));
            let overdue: usize = known.values().map(|record| record.overdue).sum();
            let record = known.entry(peer.clone()).or_default();
            record.called_at = Some(Instant::now());
            if let Some(answer) = record.late.take() {
                return answer;
            } else if record.overdue > 0 {
                return Err(unanswered());
            } else if peer.kind == PeerKind::Worker && overdue >= MAX_OVERDUE_WORKERS {
                return Err(no_answer("was not tried, since many other workers do not answer"));
            }
            record.patience()
        };
        let (sender, receiver) = mpsc::channel();
        let (known, its_peer) = (self.known.clone(), peer.clone());
        // From before the wait, so that a call which outlasts it is always seen to have done so.
        let began = Instant::now();
        let work = move || {
            let answer = call();
            let mut known = lock(&known);
            let record = known.entry(its_peer.clone()).or_default();
            record.note(its_peer.kind, &answer, began.elapsed());
            if let Err(mpsc::SendError(answer)) = sender.send(answer) {
                record.overdue -= 1;
                let is_kept = its_peer.kind == PeerKind::Slow && !is_cancelled(&answer);
                record.late = is_kept.then_some(answer);
            }
            if record.is_ordinary() {
                known.remove(&its_peer);
            }
        };
        thread::Builder::new().spawn(work).map_err(failed)?;
        receiver.recv_timeout(wait).unwrap_or_else(|_| {
            // Under the lock, the call has either sent its answer or will find nobody waiting.
            let mut known = lock(&self.known);
            let answer = receiver.try_recv();
            drop(receiver);
            answer.unwrap_or_else(|_| {
                known.entry(peer.clone()).or_default().overdue += 1;
                Err(unanswered())
            })
        })
    }
}

impl Drop for Peers {
    /// Gives calls in the background the time to see the flag, and to end their tools.
    fn drop(&mut self) {
        let is_busy = lock(&self.known).values().any(|record| record.overdue > 0);
        if is_busy && self.stop.load(Ordering::Relaxed) {
            thread::sleep(STOP_POLL * 3);
        }
    }
}

impl Record {
    fn patience(&self) -> Duration {
        let usual = self.took.iter().max().copied().unwrap_or_default();
        if self.is_silent { Duration::ZERO } else { LEAST_WAIT.max(usual * TIMES_THE_USUAL) }
    }

    fn note(&mut self, kind: PeerKind, answer: &Answer, took: Duration) {
        let has_succeeded = answer.as_ref().is_ok_and(|output| output.status.success());
        if is_cancelled(answer) {
            return;
        }
        // A quick refusal is an answer, and its words are worth waiting for.
        self.is_silent = took > LEAST_WAIT && (!has_succeeded || kind == PeerKind::Slow);
        if has_succeeded && kind != PeerKind::Slow {
            self.took.truncate(CALLS_REMEMBERED - 1);
            self.took.push_front(took);
        }
    }

    fn is_ordinary(&self) -> bool {
        self.overdue == 0 && self.late.is_none() && self.patience() == LEAST_WAIT
    }
}

fn is_cancelled(answer: &Answer) -> bool {
    answer.as_ref().is_err_and(|error| error.kind == CallErrorKind::Cancelled)
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[cfg(test)]
mod tests {
    use std::process::ExitStatus;

    use polder_lab::wait_for;

    use super::*;

    fn peer(kind: PeerKind, address: &str) -> Peer {
        Peer { kind, tool: "tool", address: address.into() }
    }

    fn says(text: &str) -> Answer {
        Ok(Output { status: ExitStatus::default(), stdout: Vec::new(), stderr: text.into() })
    }

    /// Makes a call that ends only with what is sent to it.
    fn hang(peers: &Peers, peer: Peer) -> mpsc::Sender<Answer> {
        let (sender, receiver) = mpsc::channel();
        let error = peers.call(peer, move || receiver.recv().map_err(failed)?).err().unwrap();
        assert_eq!(error.kind, CallErrorKind::TimedOut);
        sender
    }

    #[test]
    fn a_daemon_that_hangs_is_not_called_twice_and_is_heard_again_once_it_answers() {
        let (peers, hung) = (Peers::new(Arc::default()), peer(PeerKind::Server, "a"));
        let ending = hang(&peers, hung.clone());
        assert!(peers.call(hung.clone(), || unreachable!("a call is under way")).is_err());
        assert!(peers.call(peer(PeerKind::Server, "b"), || says("b")).is_ok());
        ending.send(Err(failed("timed out"))).unwrap();
        wait_for("it to count as silent", 30, || lock(&peers.known)[&hung].is_silent);
        assert_eq!(lock(&peers.known)[&hung].patience(), Duration::ZERO);
        wait_for("it to be heard again", 30, || peers.call(hung.clone(), || says("a")).is_ok());
    }

    #[test]
    fn a_slow_daemon_is_waited_for_longer_or_has_its_answer_kept() {
        let peers = Peers::new(Arc::default());
        let both = [peer(PeerKind::Server, "big"), peer(PeerKind::Slow, "busy")];
        let endings = crate::in_parallel(&both, |peer| hang(&peers, peer.clone()));
        thread::sleep(Duration::from_millis(100));
        endings.iter().for_each(|ending| ending.send(says("late")).unwrap());
        wait_for("both to end", 30, || lock(&peers.known).values().all(|it| it.overdue == 0));
        assert!(lock(&peers.known)[&both[0]].patience() > LEAST_WAIT * 2);
        let answers = both.map(|peer| peers.call(peer, || says("new")).unwrap().stderr);
        assert_eq!(answers, ["new", "late"]);
    }
}
