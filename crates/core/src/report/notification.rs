//! The new findings from one check of one owner, split by channel.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{
    digest,
    model::{Finding, Outcome, Owner, Rule},
};

/// As many as one `PutEvents` takes. At this size they also fit its 256 KiB, and an item of the table.
const FINDINGS_PER_NOTIFICATION: usize = 10;
const FINDING_BYTES: usize = 16_000;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Channel {
    /// SNS, which people read.
    Topic,
    /// EventBridge, which programs read.
    Bus,
    /// A Kubernetes Event on the owner.
    Cluster,
}

/// The findings for one API call. It stays in the table until that call has succeeded.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Notification {
    pub id: String,
    pub channel: Channel,
    pub owner: Owner,
    pub at: Timestamp,
    /// The most pressing first. Never empty.
    pub findings: Vec<Finding>,
    /// How many more the incident has.
    pub omitted: usize,
}

impl Notification {
    pub fn for_findings(owner: &Owner, at: Timestamp, findings: &[Finding], channels: &[Channel]) -> Vec<Self> {
        let mut findings: Vec<Finding> = findings.iter().map(|finding| finding.abridged(FINDING_BYTES)).collect();
        findings.sort_by_key(|finding| std::cmp::Reverse(urgency(finding.outcome)));
        let mut notifications = Vec::new();
        for &channel in channels {
            let carried: Vec<Finding> =
                findings.iter().filter(|finding| channel.carries(owner, finding)).cloned().collect();
            let parts = carried.chunks(FINDINGS_PER_NOTIFICATION);
            let notification = |part: &[Finding], omitted| Self {
                id: digest::hex(&(channel, at, part)),
                channel,
                owner: owner.clone(),
                at,
                findings: part.to_vec(),
                omitted,
            };
            match channel {
                Channel::Bus => notifications.extend(parts.map(|part| notification(part, 0))),
                Channel::Topic | Channel::Cluster => {
                    notifications.extend(parts.take(1).map(|part| notification(part, carried.len() - part.len())))
                }
            }
        }
        notifications
    }

    pub fn headline(&self) -> Outcome {
        self.findings.first().map_or(Outcome::Unknown, |finding| finding.outcome)
    }
}

impl Channel {
    fn carries(self, owner: &Owner, finding: &Finding) -> bool {
        match self {
            Self::Topic if finding.rule == Rule::UNCONFIRMED_WRITE => true,
            // In an outage every event ends in an unknown. An alarm reports those that last.
            Self::Topic if finding.outcome == Outcome::Unknown => false,
            // The stop has its own finding, which covers all the repairs that it defers.
            Self::Topic => finding.rule != Rule::MASS_DRIFT || finding.resource.is_none(),
            Self::Bus => true,
            Self::Cluster => owner.kind.object().is_some(),
        }
    }
}

fn urgency(outcome: Outcome) -> u8 {
    match outcome {
        Outcome::Repaired => 0,
        Outcome::Deferred | Outcome::Unknown => 1,
        Outcome::Reported | Outcome::Held => 2,
        Outcome::Requested => 3,
        Outcome::Replaced => 4,
        Outcome::Failed => 5,
    }
}
