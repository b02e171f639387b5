//! The referee's record of one owner, and what undrift can have seen of it.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    estate::Spec,
    evidence::{self, Controller, Event, LastSeen, Reading},
    resources::{Key, Resources},
    writes::Write,
};

/// For how long a resource's old tags may still be read.
pub const TAG_LAG: Duration = Duration::from_secs(2);
/// Longer than any transition in AWS, and than a reconcile by the controller.
pub const SETTLING: Duration = Duration::from_secs(5);

/// For how long a real controller may go on writing to AWS after it has written its status.
const LONGEST_RECONCILE_SECONDS: i64 = 30;

pub type Invocation = usize;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Actor {
    /// A person in AWS, or another cluster.
    HandChange,
    /// A change in the cluster, or the controller following one.
    Cluster,
    /// An untested release, where it builds something else than undrift expects.
    UntestedRelease,
    Undrift(Invocation),
}

/// The true state of an owner, from one change until the next.
#[derive(Clone)]
pub struct Snapshot {
    pub at: Timestamp,
    pub by: Actor,
    pub spec: Spec,
    pub declared: Arc<Resources>,
    pub live: Arc<Resources>,
    pub controller: Controller,
}

/// One invocation's reading of the owner.
#[derive(Clone)]
pub struct Observation {
    pub from: Timestamp,
    /// `Timestamp::MAX` while the invocation runs.
    pub to: Timestamp,
    /// The id of the event that it was started for.
    pub event: Option<String>,
    /// It read the whole owner while nothing else ran or changed, and succeeded. Any other observation may or may not
    /// have stored what it read.
    pub was_recorded: bool,
}

/// One call of a hand change, and when its event was delivered and handled.
pub struct Change {
    pub at: Timestamp,
    pub writes: Vec<Write>,
    pub delivered_at: Option<Timestamp>,
    pub handled_at: Option<Timestamp>,
}

pub struct History {
    pub snapshots: Vec<Snapshot>,
    pub observations: BTreeMap<Invocation, Observation>,
    /// By the id of the event.
    pub changes: BTreeMap<String, Change>,
}

impl History {
    pub fn now(&self) -> &Snapshot {
        self.snapshots.last().unwrap()
    }

    pub fn record(&mut self, at: Timestamp, by: Actor, change: impl FnOnce(&mut Snapshot)) {
        let mut snapshot = Snapshot { at, by, ..self.now().clone() };
        change(&mut snapshot);
        self.snapshots.push(snapshot);
    }

    /// The states between the two times, beginning with the one in force just before `from`.
    pub fn during(&self, from: Timestamp, to: Timestamp) -> &[Snapshot] {
        let until = &self.snapshots[..self.snapshots.partition_point(|snapshot| snapshot.at <= to)];
        &until[until.partition_point(|snapshot| snapshot.at < from).saturating_sub(1)..]
    }

    pub fn since(&self, from: Timestamp) -> &[Snapshot] {
        self.during(from, Timestamp::MAX)
    }

    /// AWS and the cluster are read at different times, so any state of AWS may be paired with any of `cluster`.
    pub fn readings(&self, key: &Key, observation: &Observation, cluster: &[Snapshot]) -> Vec<Reading> {
        let mut readings = Vec::new();
        for aws in self.during(if key.is_tag() { observation.from - TAG_LAG } else { observation.from }, observation.to)
        {
            for cluster in cluster.iter().filter(|snapshot| snapshot.controller.has_observed_generation) {
                add(&mut readings, self.reading(key, observation, aws, cluster));
            }
        }
        readings
    }

    pub fn reading(&self, key: &Key, observation: &Observation, aws: &Snapshot, cluster: &Snapshot) -> Reading {
        let (live, id) = (aws.live.value(key), aws.live.id(&key.path));
        let earlier = self.snapshots.iter().rev().skip_while(|snapshot| !std::ptr::eq(*snapshot, aws));
        let origin = earlier.take_while(|it| (it.live.value(key), it.live.id(&key.path)) == (live, id)).last().unwrap();
        let event = |(event_id, change): (&String, &Change)| {
            let is_known = observation.event.as_ref() == Some(event_id)
                || change.handled_at.is_some_and(|at| at < observation.from);
            match change.delivered_at {
                _ if !change.writes.iter().any(|write| write.could_change(key)) => Event::None,
                Some(_) if is_known && change.at == origin.at => Event::Certain,
                Some(at) if at <= observation.to => Event::Possible,
                _ => Event::None,
            }
        };
        Reading {
            live: live.clone(),
            id: id.map(str::to_owned),
            declared: cluster.declared.value(key).clone(),
            controller: cluster.controller.clone(),
            event: self.changes.iter().map(event).max().unwrap_or(Event::None),
            origin: origin.by,
            is_during_reconcile: !cluster.controller.is_tested
                && observation.from.as_second() <= cluster.controller.last_reconcile + LONGEST_RECONCILE_SECONDS,
        }
    }

    /// Every value that undrift may have stored as last seen, given the observations so far.
    pub fn last_seen(&self, key: &Key) -> Vec<Option<LastSeen>> {
        let (mut possible, mut observations) = (vec![None], self.observations.values().peekable());
        while let Some(first) = observations.next() {
            // Those that overlap may have recorded what they read in any order.
            let readings_of = |observation: &Observation| {
                self.readings(key, observation, self.during(observation.from, observation.to))
            };
            let (mut readings, mut end) = (readings_of(first), first.to);
            while let Some(next) =
                observations.next_if(|next| next.from <= end && !next.was_recorded && !first.was_recorded)
            {
                readings.extend(readings_of(next));
                end = end.max(next.to);
            }
            let mut done = 0;
            while let Some(seen) = possible.get(done).cloned() {
                let further = readings.iter().flat_map(|reading| evidence::after(key, seen.as_ref(), reading));
                further.for_each(|seen| add(&mut possible, seen));
                done += 1;
            }
            if let Some(last) = self.surely_recorded(key, first) {
                for seen in std::mem::take(&mut possible) {
                    evidence::after(key, seen.as_ref(), &last).into_iter().for_each(|seen| add(&mut possible, seen));
                }
            }
        }
        possible
    }

    fn surely_recorded(&self, key: &Key, observation: &Observation) -> Option<Reading> {
        let last = self.during(observation.from, observation.to).last().unwrap();
        let lately = self.during(observation.from - SETTLING, observation.to);
        let was_steady = lately.iter().all(|it| it.live.value(key) == last.live.value(key));
        // A check for an event skips some tags. Old tags, and what is being deleted, can still be read for a time.
        let is_in_doubt = (key.is_tag() && (observation.event.is_some() || !was_steady))
            || (last.live.id(&key.path).is_none() && !was_steady)
            || !last.live.has_parent_of(&key.path);
        (observation.was_recorded && !is_in_doubt).then(|| self.reading(key, observation, last, last))
    }
}

fn add<T: PartialEq>(set: &mut Vec<T>, item: T) {
    if !set.contains(&item) {
        set.push(item);
    }
}

#[cfg(test)]
pub mod tests {
    use serde_json::Value;

    use super::*;
    use crate::{
        estate::Owner,
        resources::{EXISTS, Resource, entries},
    };

    pub fn at(second: i64) -> Timestamp {
        Timestamp::from_second(second).unwrap()
    }

    pub fn observation(second: i64) -> Observation {
        Observation { from: at(second), to: at(second + 1), event: None, was_recorded: true }
    }

    /// From an object keyed by paths, each of which is also the resource's id.
    pub fn resources(paths: &Value) -> Resources {
        let resource = |(path, fields): (&String, &Value)| {
            let mut resource = Resource { id: path.clone(), fields: serde_json::from_value(fields.clone()).unwrap() };
            resource.fields.insert(EXISTS.to_owned(), true.into());
            (path.clone(), resource)
        };
        Resources(entries(paths).map(resource).collect())
    }

    /// A history under a tested release, with one observation at second 10.
    pub fn seen_in_sync(paths: &Value) -> History {
        let (live, spec) = (Arc::new(resources(paths)), Spec::first(Owner::Alpha));
        let controller = Controller::at_rest("image");
        let first = Snapshot { at: at(0), by: Actor::Cluster, spec, declared: live.clone(), live, controller };
        History { snapshots: vec![first], observations: [(0, observation(10))].into(), changes: BTreeMap::new() }
    }
}
