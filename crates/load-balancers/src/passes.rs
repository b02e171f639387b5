//! How the controller's passes over an object went, from its Kubernetes Events. Pure.
//!
//! The controller drops Events when it has sent many, and they expire after an hour. So a missing one proves nothing.

use jiff::Timestamp;
use undrift_core::{kubernetes::Metadata, lenient, text::shortened};

/// It is the last act of a pass.
const SUCCESS: &str = "SuccessfullyReconciled";
const FAILURES: [&str; 4] = ["FailedBuildModel", "FailedDeployModel", "FailedLoadGroupID", "FailedUpdateStatus"];

lenient! {
    pub struct Event {
        metadata: Metadata,
        reason: String,
        message: String,
        last_timestamp: Option<Timestamp>,
    }
}

#[derive(Clone, Debug, Default)]
pub struct Passes {
    pub last_success: Option<Success>,
    /// The controller's error, if its latest pass failed.
    pub failure: Option<String>,
}

#[derive(Clone, Debug)]
pub struct Success {
    pub at: Timestamp,
    /// The Event's resource version, since two passes may end within one second.
    pub id: String,
}

impl Passes {
    pub fn last_id(&self) -> Option<String> {
        self.last_success.as_ref().map(|it| it.id.clone())
    }

    pub fn of(events: &[Event]) -> Self {
        let order = |it: &&Event| (it.last_timestamp, it.metadata.resource_version.parse::<u64>().ok());
        let own = || events.iter().filter(|it| it.reason == SUCCESS || FAILURES.contains(&it.reason.as_str()));
        let success = own().filter(|it| it.reason == SUCCESS).max_by_key(order);
        Self {
            last_success: success
                .and_then(|it| Some(Success { at: it.last_timestamp?, id: it.metadata.resource_version.clone() })),
            failure: own().max_by_key(order).filter(|it| it.reason != SUCCESS).map(|it| shortened(&it.message, 300)),
        }
    }
}
