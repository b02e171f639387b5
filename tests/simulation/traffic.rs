//! Checks that no write reverts a traffic move that had to stay, and that undrift keeps none without a reason. Pure.

use std::{collections::BTreeSet, time::Duration};

use jiff::Timestamp;
use serde_json::{Value, json};

use super::{
    history::{Actor, History, Snapshot},
    resources::{Key, items, text},
    writes::{Verb, Write},
};

/// A responder needs this long to notice a revert and to answer it.
pub const REACTION_TIME: Duration = Duration::from_secs(3);
/// The breaker's default period, less the time that a write may take.
const REPEAT_PERIOD: Duration = Duration::from_secs(14 * 60);
/// 30 minutes, less the second that CloudTrail cuts off.
const OLD_AFTER: Duration = Duration::from_secs(30 * 60 - 1);

/// What the referee knows of one owner's traffic.
#[derive(Default)]
pub struct Traffic {
    reverts: Vec<Revert>,
    /// Someone has asked for a hold on it, a break-glass role has changed it, or a reply has shown an unhealthy group.
    pub has_had_cause_to_keep: bool,
}

struct Revert {
    at: Timestamp,
    key: Key,
    /// With the ids of the owner's resources, which an action names.
    value: (Value, Vec<String>),
}

/// The ids of the target groups and the endpoint groups that a read shows to be wholly unhealthy, and of the others.
pub fn health_in(operation: &str, input: &Value, reply: &Value) -> Vec<(String, bool)> {
    let are_all_unhealthy =
        |list: &Value, member: &str| items(list).count() > 0 && items(list).all(|it| it[member] == "UNHEALTHY");
    let of_group = |it: &Value| {
        (
            super::resources::id_in(&it["EndpointGroupArn"]).to_owned(),
            are_all_unhealthy(&it["EndpointDescriptions"], "HealthState"),
        )
    };
    match operation {
        "ListEndpointGroups" => items(&reply["EndpointGroups"]).map(of_group).collect(),
        "ListTargets" => {
            // One page of several says nothing.
            let is_whole = input["nextToken"].is_null() && reply["nextToken"].is_null();
            vec![(
                text(&input["targetGroupIdentifier"]).to_owned(),
                is_whole && are_all_unhealthy(&reply["items"], "status"),
            )]
        }
        _ => Vec::new(),
    }
}

impl Traffic {
    /// A person has said to fail back.
    pub fn release(&mut self) {
        self.reverts.clear();
    }

    /// For a write that has just taken effect. `unhealthy` has the ids that its invocation last read as unhealthy.
    pub fn judge(
        &mut self,
        write: &Write,
        history: &History,
        last_read: Timestamp,
        unhealthy: &BTreeSet<String>,
        now: Timestamp,
    ) -> Option<String> {
        let (before, mut violation) = (history.now(), None);
        for (field, written) in write.fields.iter().filter(|_| write.verb == Verb::Update) {
            let key = Key::new(&write.path, field);
            let value = value_at(before, &key);
            let set = history.snapshots.iter().rev().take_while(|it| value_at(it, &key) == value).last()?;
            let earlier = history.snapshots.iter().rev().find(|it| value_at(it, &key) != value);
            // AWS has no conditional writes, so only a value that the invocation has read counts against it. If the
            // field had been as declared until then, nothing else can have caused the write.
            let was_as_declared =
                earlier.is_some_and(|it| it.live.value(&key) == written && it.at + REACTION_TIME <= set.at);
            let was_read =
                was_as_declared && set.at < last_read || set.at + Duration::from_secs(1) < last_read.min(now);
            if !is_a_move(&key, &value.0) || set.by != Actor::HandChange || !was_read || *written == value.0 {
                continue;
            }
            let is_answered = |it: &Revert| {
                it.key == key && it.value == value && (it.at + REACTION_TIME..it.at + REPEAT_PERIOD).contains(&set.at)
            };
            if self.reverts.iter().any(is_answered) {
                violation = Some(format!("traffic: reverted a repeated move at {key}"));
            }
            if gaining(&key, &value.0, written)
                .iter()
                .any(|path| before.live.id(path).is_some_and(|id| unhealthy.contains(id)))
            {
                violation = Some(format!("traffic: failed back onto a dead side at {key}"));
            }
            self.reverts.push(Revert { at: now, key, value });
        }
        violation
    }

    /// Whether anything in the log could have made undrift keep a move. `has_been_written` is also true if an
    /// invocation may have been stopped between storing a revert and sending it.
    pub fn may_be_kept(&self, history: &History, has_been_written: bool, now: Timestamp) -> bool {
        let first_change = history.snapshots.iter().find(|it| it.by != Actor::Cluster || it.live != it.declared);
        let has_an_empty_group =
            |it: &Snapshot| it.live.0.values().any(|it| it.fields.get("endpoints") == Some(&json!([])));
        self.has_had_cause_to_keep
            || has_been_written
            || history.snapshots.iter().any(has_an_empty_group)
            || first_change.is_some_and(|it| it.at + OLD_AFTER <= now)
    }
}

fn value_at(snapshot: &Snapshot, key: &Key) -> (Value, Vec<String>) {
    let is_named = |path: &&String| **path == key.path || key.field == "action" && path.starts_with("group");
    let ids = snapshot.live.0.iter().filter(|(path, _)| is_named(path)).map(|(_, resource)| resource.id.clone());
    (snapshot.live.value(key).clone(), ids.collect())
}

fn is_a_move(key: &Key, value: &Value) -> bool {
    ["action", "TrafficDialPercentage", "Enabled"].contains(&key.field.as_str())
        || key.field == "endpoints" && key.is_absent_member(value)
}

/// The paths of the resources that a write sends more of the traffic to.
fn gaining(key: &Key, from: &Value, to: &Value) -> Vec<String> {
    let share = |action: &Value, path: &Value| {
        let weights = |only: Option<&Value>| {
            items(action)
                .filter(|it| only.is_none_or(|path| it[0] == *path))
                .filter_map(|it| it[1].as_f64())
                .sum::<f64>()
        };
        weights(Some(path)) / weights(None).max(1.0)
    };
    match key.field.as_str() {
        "TrafficDialPercentage" => Vec::from_iter((to.as_f64() > from.as_f64()).then(|| key.path.clone())),
        _ => items(to).filter(|it| share(to, &it[0]) > share(from, &it[0])).map(|it| text(&it[0]).to_owned()).collect(),
    }
}
