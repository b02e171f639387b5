//! Changes to the auth of a service or a network that were not observed before it was deleted. Pure.
//!
//! An event is never desired state, so such a change cannot be carried over. The successor denies all requests instead.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use undrift_core::{
    model::{Cause, Change, detail},
    time::CLOCK_SKEW,
};

use crate::{auth_policy, live::Auth};

pub const OPERATIONS: &[&str] = &["PutAuthPolicy", "UpdateService", "UpdateServiceNetwork"];

/// A deleted resource whose auth its successor was given.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct AuthSource {
    pub id: String,
    pub seen_at: Option<Timestamp>,
}

impl AuthSource {
    pub fn is_concerned_by(&self, change: &Change) -> bool {
        OPERATIONS.contains(&change.operation.as_str())
            && change.resources.contains(&self.id)
            && self.seen_at.is_none_or(|seen_at| change.at + CLOCK_SKEW >= seen_at)
    }

    /// Whether `remembered`, which is now for `successor`, may let in someone whom `change` was meant to keep out.
    pub fn may_have_been_tightened(&self, change: &Change, remembered: &Auth, successor: &str) -> bool {
        if !self.is_concerned_by(change) {
            return false;
        }
        if change.operation != "PutAuthPolicy" {
            let sets_type = change.details.contains(&detail::member("authType"));
            return sets_type && change.value_of("authType") != Some("NONE") && !remembered.iam;
        }
        let put = change.value_of("policy").map(|policy| policy.replace(&self.id, successor));
        match (&remembered.policy, remembered.iam) {
            (None, true) => false,
            (Some(policy), true) => !put.is_some_and(|put| auth_policy::is_as_tight(policy, &put)),
            // A new policy is the first half of turning IAM auth on, and the second event may be on its way.
            (_, false) => !put.is_some_and(|put| remembered.has_policy(&put)),
        }
    }
}

/// Why a successor has to deny all requests, until someone gives it its auth.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct UnseenAuthChange {
    pub resource: String,
    pub actor: String,
    pub at: Timestamp,
    /// The policy that the successor had been given by the time that the event came.
    pub outdated_policy: Option<String>,
}

impl UnseenAuthChange {
    pub fn cause(&self) -> Cause {
        Cause::new(OPERATIONS, &self.resource)
    }

    pub fn advice(&self) -> String {
        let Self { resource, actor, at, .. } = self;
        format!(
            "{actor} changed the auth of {resource} at {at:.0}, and it was deleted before undrift could adopt the result, \
             so its successor has to deny all requests (auth type AWS_IAM, no auth policy); \
             put the auth policy that it should have, set its auth type to NONE, or declare an IAMAuthPolicy"
        )
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn allow(principal: &str, service: &str) -> String {
        json!({"Statement": {"Effect": "Allow", "Principal": {"AWS": principal}, "Resource": service}}).to_string()
    }

    #[test]
    fn only_an_unseen_change_that_may_keep_someone_out_counts() {
        let at = |second| Timestamp::from_second(second).unwrap();
        let change = |operation: &str, member: &str, value: Option<&str>| Change {
            id: String::new(),
            sets: Vec::new(),
            is_enforced: false,
            at: at(100),
            actor: String::new(),
            principal: Default::default(),
            operation: operation.to_owned(),
            resources: ["old".to_owned()].into(),
            details: value
                .map(|value| detail::value(member, value))
                .into_iter()
                .chain([detail::member(member)])
                .collect(),
        };
        let set_type = |value| change("UpdateService", "authType", value);
        let put = |principal| change("PutAuthPolicy", "policy", Some(&allow(principal, "old")));
        let (open, denying) = (Auth::default(), Auth { iam: true, policy: None });
        let web = Auth { iam: true, policy: Some(allow("web", "new")) };
        let source = AuthSource { id: "old".to_owned(), seen_at: Some(at(105)) };
        for (change, remembered, expected) in [
            (set_type(Some("AWS_IAM")), &open, true),
            (set_type(None), &open, true),
            (set_type(Some("NONE")), &open, false),
            (set_type(Some("AWS_IAM")), &web, false),
            (change("UpdateService", "idleTimeoutSeconds", None), &open, false),
            (change("DeleteAuthPolicy", "resourceIdentifier", None), &web, false),
            (put("web"), &open, true),
            (put("web"), &web, false),
            (put("*"), &web, false),
            (put("admin"), &web, true),
            (change("PutAuthPolicy", "policy", None), &web, true),
            (put("admin"), &denying, false),
            (Change { at: at(90), ..put("admin") }, &web, false),
            (Change { resources: ["other".to_owned()].into(), ..put("admin") }, &web, false),
        ] {
            assert_eq!(
                source.may_have_been_tightened(&change, remembered, "new"),
                expected,
                "{change:?} {remembered:?}"
            );
        }
    }
}
