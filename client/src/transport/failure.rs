//! What a failed request says about trying again, and about what the hub has stored.

use termlink_protocol::{Code, Detail, Error, Limit};

/// Whether a failure says nothing about the message, so that it is worth trying again later.
pub fn is_transient(error: &Error) -> bool {
    is_rate_limit(error)
        || matches!(
            error.code,
            Code::HubUnreachable
                | Code::NetworkDenied
                | Code::WrongHub
                | Code::OutcomeUnknown
                | Code::TimedOut
                | Code::Io
        )
}

/// Whether the hub has refused a post because its host posts too fast.
pub fn is_rate_limit(error: &Error) -> bool {
    error.limit() == Some(Limit::Rate)
}

/// What a refusal means if the request had been sent before with no answer.
///
/// That first sending may still be on its way, or on a disk that the hub cannot use just now. So a
/// refusal whose cause can come and go does not prove that nothing was stored.
pub(crate) fn refusal_after_resend(refusal: Error) -> Error {
    let comes_and_goes = is_rate_limit(&refusal)
        || refusal.cause() == Some(&Detail::StaleName)
        || matches!(
            refusal.code,
            Code::Io
                | Code::PeerOffline
                | Code::UnknownTopic
                | Code::Forbidden
                | Code::HubUnreachable
                | Code::NetworkDenied
                | Code::WrongHub
        );
    if comes_and_goes {
        return outcome_unknown(&refusal);
    }
    refusal
}

pub(crate) fn outcome_unknown(cause: &Error) -> Error {
    Code::OutcomeUnknown.error(format!(
        "the request was sent, and may or may not be stored: {cause}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn after_a_resend_only_a_lasting_refusal_means_that_nothing_was_stored() {
        let too_fast = Limit::Rate.error(1, "too fast");
        for passing in [too_fast, Code::HubUnreachable.error("no hub")] {
            assert_eq!(refusal_after_resend(passing).code, Code::OutcomeUnknown);
        }

        let too_large = Limit::Body.error(1, "too large");
        assert_eq!(refusal_after_resend(too_large).code, Code::OverLimit);
    }
}
