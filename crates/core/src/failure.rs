//! Why a call to AWS or Kubernetes gave no answer that we can use.

#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{message}")]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FailureKind {
    NotFound,
    Denied,
    OverQuota,
    /// A conditional write lost its race.
    ConditionFailed,
    /// The service turned the call away for now: it is throttling, or the resource is in transition.
    Busy,
    /// A timeout, a lost connection or a server's error. A write may have taken effect all the same.
    NoAnswer,
    /// What a person asked for cannot be done.
    Invalid,
    /// Some items of a batch failed.
    PartlyDone,
    Other,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Other, message: message.into() }
    }

    pub fn invalid(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Invalid, message: message.into() }
    }

    pub fn no_answer(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::NoAnswer, message: message.into() }
    }

    /// Whether the failed write is known to have changed nothing.
    pub fn is_a_refusal(&self) -> bool {
        !matches!(self.kind, FailureKind::NoAnswer | FailureKind::PartlyDone)
    }

    /// Whether the same call may well succeed later, with nobody doing anything.
    pub fn is_transient(&self) -> bool {
        matches!(self.kind, FailureKind::Busy | FailureKind::NoAnswer)
    }
}

pub trait Tolerate<T> {
    /// Turns one expected kind of failure into `None`; all others stay failures.
    fn tolerate(self, kind: FailureKind) -> Result<Option<T>>;
}

impl<T> Tolerate<T> for Result<T> {
    fn tolerate(self, kind: FailureKind) -> Result<Option<T>> {
        match self {
            Ok(value) => Ok(Some(value)),
            Err(failure) if failure.kind == kind => Ok(None),
            Err(failure) => Err(failure),
        }
    }
}

/// Starts a read over, a few times, if something that it listed was gone before it could be fetched.
pub async fn retry_if_not_found<T>(read: impl AsyncFn() -> Result<T>) -> Result<T> {
    for _ in 0..4 {
        if let Some(whole) = read().await.tolerate(FailureKind::NotFound)? {
            return Ok(whole);
        }
    }
    read().await
}

/// An error with all its causes on one line.
pub fn with_causes(error: &dyn std::error::Error) -> String {
    let causes = std::iter::successors(Some(error), |error| error.source());
    causes.map(ToString::to_string).collect::<Vec<_>>().join(": ")
}
