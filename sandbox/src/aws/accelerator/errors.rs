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

/// The refusal of a write to an accelerator that is still deploying. A deleted group may still count as the listener's.
pub fn busy(operation: &str) -> ApiError {
    let name = match operation {
        "UpdateAccelerator" => "Conflict",
        "DeleteListener" => "AssociatedEndpointGroupFound",
        _ => "TransactionInProgress",
    };
    refusal(name, "An earlier change to the accelerator is still in progress")
}

/// The service's own code for an injected error, where it differs from the common one.
pub fn injected_code(status: u16) -> Option<&'static str> {
    match status {
        402 => Some("LimitExceededException"),
        404 => Some("AcceleratorNotFoundException"),
        409 => Some("TransactionInProgressException"),
        _ => None,
    }
}
