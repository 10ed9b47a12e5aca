//! Says what the negotiator's reason for passing over a job means to its user.

use polder_model::printable;

use crate::backend::Rejection;

/// `reason` is a job's `LastRejMatchReason`.
pub(super) fn from_reason(reason: &str) -> Rejection {
    let limit = reason.strip_prefix("concurrency limit ").map(|it| it.trim_end_matches(" reached"));
    Rejection::Other(match (reason, limit) {
        _ if reason.contains("concurrency limit polder_") => return Rejection::ClassIsFull,
        (_, Some(limit)) => format!(
            "the site's limit {} is used up; sections start as other jobs under it end",
            printable(limit)
        ),
        // Both say only that the negotiator would not evict a job for this one.
        ("PREEMPTION_REQUIREMENTS == False" | "insufficient priority", _) => {
            "when HTCondor last looked, other jobs had the machines that would take it; sections \
             start by fair share as others end"
                .into()
        }
        ("submitter limit exceeded" | "group quota exceeded", _) => {
            "you or your group have all of your share for now; sections start as other jobs end"
                .into()
        }
        ("no match found", _) => {
            "when HTCondor last looked, no machine with room would take it; the free cores may be \
             held for wider jobs, closed for a downtime, or on machines that it does not match"
                .into()
        }
        _ => format!("HTCondor passed over it, and gives the reason: {}", printable(reason)),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_negotiators_reasons_are_put_in_plain_words_and_an_unknown_one_is_quoted() {
        assert!(matches!(
            from_reason("concurrency limit polder_long reached"),
            Rejection::ClassIsFull
        ));
        for (reason, words) in [
            ("PREEMPTION_REQUIREMENTS == False", "other jobs had the machines"),
            ("concurrency limit matlab reached", "limit matlab is used up"),
            ("insufficient bandwidth", "the reason: insufficient bandwidth"),
        ] {
            assert!(
                matches!(from_reason(reason), Rejection::Other(said) if said.contains(words)),
                "{reason}"
            );
        }
    }
}
