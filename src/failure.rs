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
    Other,
}

pub type Result<T, E = Failure> = std::result::Result<T, E>;

impl Failure {
    pub fn new(message: impl Into<String>) -> Self {
        Self { kind: FailureKind::Other, message: message.into() }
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
pub async fn read_whole<T>(read: impl AsyncFn() -> Result<T>) -> Result<T> {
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
