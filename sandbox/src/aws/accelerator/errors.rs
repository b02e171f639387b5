//! Global Accelerator's errors. Unknown: their HTTP statuses, which the model leaves out. Here all are 400.

use crate::aws::ApiError;

/// `name` is the exception's, without its suffix.
pub fn refusal(name: &str, message: impl Into<String>) -> ApiError {
    ApiError::new(400, format!("{name}Exception"), message)
}

pub fn invalid(message: impl Into<String>) -> ApiError {
    refusal("InvalidArgument", message)
}

pub fn check_quota(count: usize, quota: usize, what: &str) -> Result<(), ApiError> {
    if count > quota { Err(refusal("LimitExceeded", format!("The quota of {what} is {quota}"))) } else { Ok(()) }
}

/// Unknown: the error for a broken rule of port overrides. Only the listener calls have one for ports.
pub fn ports(operation: &str, problem: String) -> ApiError {
    if operation.ends_with("Listener") { refusal("InvalidPortRange", problem) } else { invalid(problem) }
}

/// The service's own name for an injected error, where the common one will not do.
///
/// Unknown: what raises `TransactionInProgressException`, so only a fault does.
pub fn injected_code(status: u16) -> Option<&'static str> {
    match status {
        402 => Some("LimitExceededException"),
        404 => Some("AcceleratorNotFoundException"),
        409 => Some("TransactionInProgressException"),
        _ => None,
    }
}
