//! The states in which an owner may be at the end of a run, and how common each may be. Pure.

use std::collections::BTreeSet;

use jiff::Timestamp;
use serde_json::Value;

use super::{
    evidence::{LastSeen, LeaveReason, verdict},
    history::{History, Observation},
    resources::{DUPLICATE_SUFFIX, EXISTS, Key, SERVICE, id_in, items, text},
};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Ending {
    AsDeclared,
    Audited,
    TakenOver,
    /// undrift was stopped between creating a service and storing its id, and then the service lost its `ManagedBy`.
    Unproven,
    Left(LeaveReason),
}

/// For each ending but `AsDeclared`, the most owners in 1,000 that may end that way.
const BOUNDS: [(Ending, f64); 7] = [
    (Ending::Audited, 50.0),
    (Ending::TakenOver, 70.0),
    (Ending::Unproven, 15.0),
    (Ending::Left(LeaveReason::NeverSeen), 50.0),
    (Ending::Left(LeaveReason::OnlyTheSpecMoved), 80.0),
    (Ending::Left(LeaveReason::NoAgreementUnderThisImage), 130.0),
    (Ending::Left(LeaveReason::CouldBeTheControllers), 50.0),
];

impl Ending {
    pub fn label(self) -> String {
        let words = match self {
            Self::AsDeclared => "as declared",
            Self::Audited => "reported, in audit mode",
            Self::TakenOver => "left to the cluster that took it over",
            Self::Unproven => "reported, since its new service lost its tag and its id was not stored",
            Self::Left(LeaveReason::NeverSeen) => "reported, since it was never seen as declared",
            Self::Left(LeaveReason::OnlyTheSpecMoved) => "reported, since only the spec has moved",
            Self::Left(LeaveReason::NoAgreementUnderThisImage) => {
                "reported, since it has not agreed beside this untested release"
            }
            Self::Left(LeaveReason::CouldBeTheControllers) => {
                "reported, since it could be an untested release's own work"
            }
        };
        format!("owner at the end: {words}")
    }
}

/// The endings that are more common than their bound and chance allow.
pub fn too_common(owners: usize, count: impl Fn(Ending) -> usize) -> Vec<String> {
    let excess = |(ending, per_thousand): (Ending, f64)| {
        let expected = owners as f64 * per_thousand / 1000.0;
        let most = (expected + 4.0 * expected.sqrt()).ceil() as usize;
        (count(ending) > most).then(|| format!("{}: {} of {owners}, not at most {most}", ending.label(), count(ending)))
    };
    BOUNDS.into_iter().filter_map(excess).collect()
}

/// What the referee knows of an owner once the faults and the holds have ended and a sweep has written nothing.
pub struct FinalState<'a> {
    pub history: &'a History,
    pub is_audit: bool,
    /// The id of its service may not have been stored.
    pub is_unproven: bool,
    /// Its route still names a service that was deleted.
    pub has_stale_pointer: bool,
    /// That sweep's findings for this owner.
    pub findings: Vec<&'a Value>,
    pub now: Timestamp,
}

impl FinalState<'_> {
    pub fn judge(&self) -> Result<Ending, String> {
        let now = self.history.now();
        if let Some(path) = now.live.0.keys().find(|path| path.ends_with(DUPLICATE_SUFFIX)) {
            return Err(format!("9: there is a duplicate: {path}"));
        }
        if let Some(finding) =
            self.findings.iter().find(|it| it["outcome"] != "reported" && it["outcome"] != "deferred")
        {
            return Err(format!("9: the work goes on: {finding}"));
        }
        let (differences, manager) = (now.declared.differences(&now.live), Key::manager());
        if differences.contains(&manager) && (self.is_unproven || !now.live.value(&manager).is_null()) {
            // The service is not provably ours, so undrift does not check the rest of it.
            if self.finding_for(&manager)?["outcome"] == "reported" && self.findings.len() == 1 {
                return Ok(if now.live.value(&manager).is_null() { Ending::Unproven } else { Ending::TakenOver });
            }
        }

        let mut reasons = Vec::new();
        for key in &differences {
            let finding = self.finding_for(key)?;
            let (own, borrowed) = (self.reason_to_leave(key), self.reason_to_leave_a_prerequisite(key, &differences));
            if own.or(borrowed).is_none() && !self.is_audit {
                let (live, declared) = (now.live.value(key), now.declared.value(key));
                return Err(format!("9: it did not converge: {key} is {live}, not {declared}"));
            }
            if finding["outcome"] == "deferred" && borrowed.is_none() {
                return Err(format!("9: it is deferred, with nothing to wait for: {key}"));
            }
            reasons.extend(own);
        }
        // A route is not pointed at a service that is not provably ours.
        let may_point_at_the_old = self.has_stale_pointer && differences.contains(&manager);
        let is_about_the_pointer = |it: &Value| text(&it["differences"][0]["field"]).starts_with("route annotation");
        let has_a_difference = |it: &Value| {
            differences.iter().any(|key| self.is_about(it, key)) || may_point_at_the_old && is_about_the_pointer(it)
        };
        if let Some(finding) = self.findings.iter().find(|it| !has_a_difference(it)) {
            return Err(format!("2: a finding has no difference: {finding}"));
        }
        Ok(match reasons.into_iter().min() {
            _ if self.is_audit && !differences.is_empty() => Ending::Audited,
            Some(why) => Ending::Left(why),
            None => Ending::AsDeclared,
        })
    }

    fn finding_for(&self, key: &Key) -> Result<&Value, String> {
        let finding = self.findings.iter().copied().find(|finding| self.is_about(finding, key));
        finding.ok_or_else(|| format!("12: no finding tells of {key}"))
    }

    fn is_about(&self, finding: &Value, key: &Key) -> bool {
        let last_part = |path: &str| path.rsplit(" > ").next().unwrap_or_default().to_owned();
        let is_field = |difference: &Value| {
            let field = text(&difference["field"]).to_lowercase();
            field.starts_with(&key.field.to_lowercase()) || (key.field == "endpoints" && field.contains("loadbalancer"))
        };
        match self.history.now().live.id(&key.path) {
            Some(id) if id != id_in(&finding["id"]) => false,
            Some(_) if key.field == EXISTS => finding["drift"] == "extra",
            Some(_) => items(&finding["differences"]).any(is_field),
            None => {
                let named = last_part(text(&finding["resource"]));
                finding["drift"] == "missing" && last_part(&key.path).split(' ').all(|word| named.contains(word))
            }
        }
    }

    /// Why undrift may be right to leave this difference. A resource is created whole, so for a missing one any of its
    /// fields can give the reason.
    fn reason_to_leave(&self, key: &Key) -> Option<LeaveReason> {
        let (history, now) = (self.history, self.history.now());
        let observation = Observation { from: self.now, to: self.now, event: None, was_recorded: false };
        let mut keys = vec![key.clone()];
        if now.live.id(&key.path).is_none() {
            keys.extend(now.declared.keys_at(&key.path).into_iter().filter(|key| !key.is_target()));
            if !now.controller.is_tested && self.had_an_undeclared_field(&key.path) {
                return Some(LeaveReason::CouldBeTheControllers);
            }
        }
        keys.iter().find_map(|key| {
            let reading = history.reading(key, &observation, now, now);
            history.last_seen(key).iter().find_map(|seen| verdict(key, seen.as_ref(), &reading).reason_to_leave())
        })
    }

    /// Whether a resource that is gone may last have been seen with a value that an untested release gave it.
    fn had_an_undeclared_field(&self, path: &str) -> bool {
        let keys = BTreeSet::from_iter(self.history.snapshots.iter().flat_map(|snapshot| snapshot.live.keys_at(path)));
        let mut settings = keys.iter().filter(|key| !key.is_target());
        settings.any(|key| self.history.last_seen(key).iter().flatten().any(LastSeen::is_a_value_that_was_left))
    }

    fn reason_to_leave_a_prerequisite(&self, key: &Key, differences: &[Key]) -> Option<LeaveReason> {
        let mut prerequisites = differences.iter().filter(|other| *other != key && self.waits_for(key, other));
        prerequisites
            .find_map(|it| self.reason_to_leave(it).or_else(|| self.reason_to_leave_a_prerequisite(it, differences)))
    }

    /// Whether an invariant, or AWS, requires the `other` difference to be repaired before this one.
    fn waits_for(&self, key: &Key, other: &Key) -> bool {
        let now = self.history.now();
        let is_missing = |key: &Key| now.live.value(key).is_null();
        match key.field.as_str() {
            // Only what is ours now is written to.
            _ if *other == Key::manager() => key.is_at_or_under(SERVICE),
            // Auth is restored before the service is exposed.
            EXISTS if key.path.ends_with("association") => other.field.starts_with("auth"),
            // A restore adds before it removes: an extra listener or rule may be standing in for one that is missing,
            // on other ports, shut off or without its endpoint.
            EXISTS if !is_missing(key) => {
                let is_a_gap = other.field == EXISTS && is_missing(other)
                    || other.is_absent_member(now.live.value(other)) && !other.is_target()
                    || other.field == "PortRanges"
                    || other.field == "TrafficDialPercentage" && *now.live.value(other) == 0.0;
                let listener = key.path.split_once(" > rule").map_or("listener", |(listener, _)| listener);
                is_a_gap && other.path.contains(listener)
            }
            EXISTS | "action" => {
                let mut shares = items(now.declared.value(&Key::new(&key.path, "action")));
                // Traffic is not sent to a group that has no target.
                let is_empty = !now.live.keys_at(&other.path).iter().any(Key::is_target);
                let is_unready = other.field == EXISTS || key.field == "action" && other.is_target() && is_empty;
                is_unready && shares.any(|share| share[0] == other.path)
            }
            // Nor is a dial turned up for a group that has no endpoint.
            "TrafficDialPercentage" => {
                let mut endpoints = now.live.keys_at(&key.path).into_iter().filter(|it| it.field == "endpoints");
                let is_raised = now.live.value(key).as_f64() < now.declared.value(key).as_f64();
                let is_empty = endpoints.all(|it| it.is_absent_member(now.live.value(&it)));
                is_raised && is_empty && other.path == key.path && other.field == "endpoints"
            }
            // Likewise, a group is not emptied.
            _ => {
                let would_be_empty = now.declared.keys_at(&key.path).iter().filter(|it| it.is_target()).all(is_missing);
                let is_a_swap = key.is_target() && !is_missing(key) && other.is_target() && is_missing(other);
                is_a_swap && other.path == key.path && would_be_empty
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::sync::Arc;

    use serde_json::json;

    use super::*;
    use crate::history::{
        Actor,
        tests::{at, observation, resources, seen_in_sync},
    };

    #[test]
    fn a_difference_may_stay_only_with_a_reason_of_its_own_and_a_finding() {
        let rule = |priority: u8, action: u8| json!({"rule": {"priority": priority, "action": action}});
        let finding = |field| json!({"id": "rule", "outcome": "reported", "differences": [{"field": field}]});
        for (declared, live, reported, is_audit, expected) in [
            (rule(1, 9), rule(1, 9), vec![], false, Ok(Ending::AsDeclared)),
            (rule(1, 9), rule(1, 9), vec!["action"], false, Err("a finding has no difference")),
            (rule(1, 5), rule(1, 9), vec!["action"], false, Ok(Ending::Left(LeaveReason::OnlyTheSpecMoved))),
            (rule(1, 5), rule(1, 9), vec![], false, Err("no finding tells of rule: action")),
            (rule(1, 5), rule(7, 9), vec!["action", "priority"], false, Err("did not converge: rule: priority")),
            (rule(1, 5), rule(1, 1), vec!["action"], false, Err("did not converge: rule: action")),
            (rule(1, 9), rule(1, 1), vec!["action"], false, Err("did not converge: rule: action")),
            (rule(1, 9), rule(1, 1), vec!["action"], true, Ok(Ending::Audited)),
            (rule(1, 9), rule(7, 1), vec!["action"], true, Err("no finding tells of rule: priority")),
        ] {
            let mut history = seen_in_sync(&rule(1, 9));
            history.record(at(100), Actor::HandChange, |snapshot| {
                (snapshot.declared, snapshot.live) = (Arc::new(resources(&declared)), Arc::new(resources(&live)));
            });
            history.observations.insert(1, observation(200));
            let findings = Vec::from_iter(reported.into_iter().map(finding));
            let end = FinalState {
                history: &history,
                is_audit,
                is_unproven: false,
                has_stale_pointer: false,
                findings: findings.iter().collect(),
                now: at(300),
            };
            match (end.judge(), expected) {
                (Err(violation), Err(expected)) => assert!(violation.contains(expected), "{violation}"),
                (ending, expected) => assert_eq!(ending, expected.map_err(str::to_owned), "{declared} {live}"),
            }
        }
    }

    #[test]
    fn an_ending_that_is_allowed_each_time_can_still_be_too_common() {
        let with = |count| too_common(3000, |ending| if ending == Ending::Unproven { count } else { 0 }).len();
        assert_eq!((with(1), with(100)), (0, 1));
    }
}
