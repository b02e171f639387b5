//! Keeps a log of changes, events, calls and replies, and judges undrift by it. It never reads undrift's table for what
//! undrift has seen, or a finding's rule or reason.
//!
//! AWS has no conditional writes, so an invocation is held only to facts that were true before its last read.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::Duration,
};

use jiff::Timestamp;
use serde_json::Value;
use undrift_sandbox::{Console, Mode, aws::Call};

use super::{
    content::{self, KnownAtWrite},
    ending::{Ending, FinalState},
    estate::{Owner, Spec},
    evidence::Controller,
    history::{Actor, Change, History, Invocation, Observation, SETTLING, Snapshot, TAG_LAG},
    messages::UnnotifiedWrites,
    resources::{Key, ResourcePaths, SERVICE, id_in, items, text},
    traffic::{Traffic, health_in},
    writes::{only_points_at, service_named_by, writes_of},
};

pub const GRACE: Duration = Duration::from_mins(5);
/// Longer than a lock outlives its holder.
const LEASE: Duration = Duration::from_secs(60);
/// The three owners, and their Gateway.
const OWNERS: usize = 4;

/// A dial that a break-glass role or an exempt one has set to 0.
pub struct Failover {
    pub at: Timestamp,
    /// Its event was handled within the grace period.
    pub was_handled: bool,
}

struct Attempt {
    from: Timestamp,
    to: Timestamp,
    event: Option<String>,
    /// It failed or froze, or one of its calls to the table failed. It may have left a lock behind.
    was_disrupted: bool,
}

/// An invocation's latest calls about one owner.
#[derive(Clone)]
struct LatestCalls {
    read: Timestamp,
    read_tags: Timestamp,
    read_or_write: Timestamp,
    reads: BTreeMap<String, Timestamp>,
    /// The ids of the groups whose last read showed them wholly unhealthy.
    unhealthy: BTreeSet<String>,
    /// The id that its last call created, if the reply came and the invocation has not been disrupted since.
    created: Option<String>,
}

pub struct Referee {
    mode: Mode,
    histories: [History; 3],
    paths: ResourcePaths,
    /// When each scope's hold was acknowledged.
    pub holds: BTreeMap<String, Timestamp>,
    pub failover: Option<Failover>,
    /// Services that undrift created, and whose auth has had no hand change.
    pub rebuilt: BTreeSet<String>,
    /// The ids of resources that undrift created and may have failed to store.
    pub unstored: BTreeSet<String>,
    pub traffic: [Traffic; 3],
    pub unnotified: UnnotifiedWrites,
    /// The owners that undrift has sent a write for, whether or not it succeeded.
    written: BTreeSet<Owner>,
    /// The id of the service that undrift last pointed each route at.
    pointers: BTreeMap<Owner, String>,
    attempts: Vec<Attempt>,
    calls: BTreeMap<(Invocation, Owner), LatestCalls>,
    pub writes: usize,
    pub violations: Vec<String>,
}

impl Referee {
    /// AWS is as the controllers built it.
    pub fn new(mode: Mode, aws: &Console, now: Timestamp) -> Self {
        let mut paths = ResourcePaths::default();
        let histories = Owner::ALL.map(|owner| {
            let (live, controller) = (Arc::new(paths.read(aws, owner)), Controller::at_rest(&owner.tested_images()[0]));
            let spec = Spec::first(owner);
            let first = Snapshot { at: now, by: Actor::Cluster, spec, declared: live.clone(), live, controller };
            History { snapshots: vec![first], observations: BTreeMap::new(), changes: BTreeMap::new() }
        });
        let (holds, failover, rebuilt, unstored, pointers, attempts, calls, writes, violations) = Default::default();
        let (traffic, unnotified, written) = Default::default();
        Self {
            traffic,
            unnotified,
            written,
            mode,
            histories,
            paths,
            holds,
            failover,
            rebuilt,
            unstored,
            pointers,
            attempts,
            calls,
            writes,
            violations,
        }
    }

    pub fn history(&mut self, owner: Owner) -> &mut History {
        &mut self.histories[owner as usize]
    }

    pub fn spec(&self, owner: Owner) -> Spec {
        self.histories[owner as usize].now().spec.clone()
    }

    pub fn taken_over_at(&self, owner: Owner) -> Option<Timestamp> {
        let manager = Key::manager();
        let is_theirs =
            |it: &&Snapshot| ![&Value::Null, it.declared.value(&manager)].contains(&it.live.value(&manager));
        self.histories[owner as usize].snapshots.iter().rev().take_while(is_theirs).last().map(|snapshot| snapshot.at)
    }

    /// To be called after every write to AWS.
    pub fn observe(&mut self, owner: Owner, by: Actor, aws: &Console, now: Timestamp) {
        let live = Arc::new(self.paths.read(aws, owner));
        self.history(owner).record(now, by, |snapshot| snapshot.live = live);
    }

    pub fn expect_event(&mut self, id: &str, owner: Owner, call: &Call, now: Timestamp) {
        let writes = writes_of(call, &self.paths).unwrap_or_else(|| panic!("a hand has no rule for {call:?}"));
        let change = Change { at: now, writes, delivered_at: None, handled_at: None };
        self.history(owner).changes.insert(id.to_owned(), change);
    }

    pub fn begin(&mut self, payload: &Value, now: Timestamp) -> Invocation {
        let event = payload["detail"]["eventID"].as_str().map(str::to_owned);
        if let Some(change) = self.change(event.as_ref()) {
            change.delivered_at.get_or_insert(now);
        }
        self.attempts.push(Attempt { from: now, to: Timestamp::MAX, event, was_disrupted: false });
        self.attempts.len() - 1
    }

    /// The event history has given undrift this change.
    pub fn note_lookup(&mut self, id: &String, now: Timestamp) {
        if let Some(change) = self.change(Some(id)) {
            change.delivered_at.get_or_insert(now);
        }
    }

    pub fn mark_disrupted(&mut self, by: Invocation) {
        self.attempts[by].was_disrupted = true;
        self.calls.range_mut((by, Owner::Alpha)..=(by, Owner::Gamma)).for_each(|(_, calls)| calls.created = None);
    }

    /// `report` is the invocation's reply, unless it failed.
    pub fn end(&mut self, by: Invocation, report: Option<&Value>, now: Timestamp) {
        self.attempts[by].to = now;
        match report {
            None => self.mark_disrupted(by),
            Some(_) => {
                let event = self.attempts[by].event.clone();
                self.change(event.as_ref()).into_iter().for_each(|change| _ = change.handled_at.get_or_insert(now));
            }
        }
        for owner in Owner::ALL {
            let was_read = report.is_some_and(|report| self.has_read_all_of(by, owner, report));
            let was_recorded = was_read && self.was_undisturbed(by, owner);
            let Some(observation) = self.history(owner).observations.get_mut(&by) else { continue };
            (observation.to, observation.was_recorded) = (now, was_recorded);
            self.violations.extend(report.and_then(|report| self.violation_in_report(by, owner, report, was_read)));
            self.violations.extend(report.and_then(|report| self.violation_in_keeping(by, owner, report, now)));
            let now = self.histories[owner as usize].now();
            if was_recorded && now.live.value(&Key::manager()).is_string() {
                self.unstored.retain(|id| now.live.0.values().all(|resource| resource.id != *id));
            }
        }
    }

    fn change(&mut self, event: Option<&String>) -> Option<&mut Change> {
        self.histories.iter_mut().find_map(|history| history.changes.get_mut(event?))
    }

    /// A sweep that resumes another does not read every owner.
    fn has_read_all_of(&self, by: Invocation, owner: Owner, report: &Value) -> bool {
        let is_in_scope = match &self.attempts[by].event {
            Some(event) => self.histories[owner as usize].changes.contains_key(event) && report["checked"] == 1,
            None => report["checked"] == OWNERS,
        };
        is_in_scope && report["complete"] == true
    }

    fn was_undisturbed(&self, by: Invocation, owner: Owner) -> bool {
        let (history, from) = (&self.histories[owner as usize], self.attempts[by].from);
        let may_hold_a_lock = |it: &Attempt| it.to >= if it.was_disrupted { from - LEASE } else { from };
        let controller = &history.now().controller;
        !self.attempts[by].was_disrupted
            && self.attempts.iter().filter(|attempt| may_hold_a_lock(attempt)).count() == 1
            && history.since(from)[1..].iter().all(|snapshot| snapshot.by == Actor::Undrift(by))
            && controller.has_observed_generation
            && controller.last_reconcile < (from - SETTLING).as_second()
            && self.taken_over_at(owner).is_none()
    }

    /// Whether a sweep was wrong about an owner that nobody was changing.
    fn violation_in_report(&self, by: Invocation, owner: Owner, report: &Value, was_read: bool) -> Option<String> {
        let (Attempt { from, event, .. }, now) = (&self.attempts[by], self.histories[owner as usize].now());
        if event.is_some() || now.at + TAG_LAG >= *from {
            return None;
        }
        let (differences, findings) = (now.declared.differences(&now.live), findings_on(report, owner));
        let may_be_exempt = |key: &Key| key.field == "TrafficDialPercentage" && *now.live.value(key) == 0.0;
        let is_made_up = |it: &Value| it["class"] == "targets" && it["outcome"] == "reported" && differences.is_empty();
        match differences.iter().find(|key| !may_be_exempt(key)) {
            Some(key) if was_read && findings.is_empty() => Some(format!("2: #{by} called {owner:?} in sync: {key}")),
            _ => findings.into_iter().find(|it| is_made_up(it)).map(|it| format!("2: #{by} made up drift: {it}")),
        }
    }

    /// A first traffic move is reverted like any other change.
    fn violation_in_keeping(&self, by: Invocation, owner: Owner, report: &Value, now: Timestamp) -> Option<String> {
        let history = &self.histories[owner as usize];
        let has_been_written =
            self.written.contains(&owner) || history.observations.keys().any(|it| self.attempts[*it].was_disrupted);
        let held = findings_on(report, owner).into_iter().find(|finding| finding["outcome"] == "held")?;
        (!self.traffic[owner as usize].may_be_kept(history, has_been_written, now))
            .then(|| format!("traffic: #{by} kept a first move: {held}"))
    }

    /// `report` is that of a sweep after the faults and the holds have ended.
    pub fn endings(&self, report: &Value, now: Timestamp) -> Result<Vec<Ending>, String> {
        if report["complete"] != true || report["checked"] != OWNERS {
            return Err("9: a sweep with no faults did not read every owner".to_owned());
        }
        let ending = |owner: Owner| {
            let history = &self.histories[owner as usize];
            let is_unproven = history.now().live.id(SERVICE).is_some_and(|id| self.unstored.contains(id));
            let (is_audit, findings) = (self.mode == Mode::Audit, findings_on(report, owner));
            let first_service = history.snapshots[0].live.id(SERVICE);
            let pointer = self.pointers.get(&owner).map(String::as_str).or(first_service);
            let has_stale_pointer = pointer != history.now().live.id(SERVICE);
            FinalState { history, is_audit, is_unproven, has_stale_pointer, findings, now }
                .judge()
                .map_err(|violation| format!("{violation} ({owner:?})"))
        };
        Owner::ALL.into_iter().map(ending).collect()
    }

    /// `call` is a read of Lattice or Global Accelerator, or a write to anything but undrift's table and channels.
    pub fn record_call(
        &mut self,
        by: Invocation,
        call: &Call,
        (reply, was_answered): (&Value, bool),
        aws: &Console,
        now: Timestamp,
    ) {
        let input = call.input.to_string();
        let Some(owner) = self.owner_named_by(call, &input) else {
            return self.violations.extend(call.write.then(|| format!("3: wrote to what no owner has: {input}")));
        };
        let Attempt { from, to, ref event, .. } = self.attempts[by];
        let observation = Observation { from, to, event: event.clone(), was_recorded: false };
        self.history(owner).observations.entry(by).or_insert(observation);
        let first = LatestCalls {
            read: from,
            read_tags: from,
            read_or_write: from,
            reads: BTreeMap::new(),
            unhealthy: BTreeSet::new(),
            created: None,
        };
        let mut calls = self.calls.remove(&(by, owner)).unwrap_or(first);
        // The invocation has made another call, so it has had its chance to store the id.
        calls.created.take().inspect(|id| _ = self.unstored.remove(id));

        if call.write {
            let violation = self.violation_in_timing(by, owner, &calls).map(str::to_owned);
            let violation = violation.or_else(|| self.violation_in_content(by, owner, &calls, call, now));
            self.violations.extend(violation.map(|what| format!("{what}: #{by} {} {input}", call.operation)));
            self.written.insert(owner);
            if call.status < 300 {
                self.judge_effect(by, owner, &calls, call, now);
                self.pointers.extend(service_named_by(call).map(|id| (owner, id.to_owned())));
                calls.created = self.note_write(call, reply).filter(|_| was_answered);
                self.observe(owner, Actor::Undrift(by), aws, now);
            }
        } else {
            calls.read = now;
            calls.reads.insert(call.operation.clone(), now);
            for (id, is_unhealthy) in
                health_in(&call.operation, &call.input, reply).into_iter().filter(|_| was_answered)
            {
                self.traffic[owner as usize].has_had_cause_to_keep |= is_unhealthy;
                _ = if is_unhealthy { calls.unhealthy.insert(id) } else { calls.unhealthy.remove(&id) };
            }
            if call.operation == "ListTagsForResource" && id_in(&call.input["resourceArn"]).starts_with("svc-") {
                calls.read_tags = now;
            }
        }
        // The SDK's retry of a write is the same write: the holds are not read again in between.
        if !call.write || was_answered {
            calls.read_or_write = now;
        }
        self.calls.insert((by, owner), calls);
    }

    /// For a write that AWS or the cluster has accepted, before the history has it.
    fn judge_effect(&mut self, by: Invocation, owner: Owner, calls: &LatestCalls, call: &Call, now: Timestamp) {
        let Some(writes) = writes_of(call, &self.paths) else { return self.unnotified.add_write(owner, SERVICE) };
        let read = calls.reads.get(match call.operation.as_str() {
            "UpdateAccelerator" => "DescribeAccelerator",
            "UpdateEndpointGroup" | "AddEndpoints" => "ListEndpointGroups",
            _ => "GetRule",
        });
        for write in writes {
            self.unnotified.add_write(owner, &write.path);
            let (traffic, history) = (&mut self.traffic[owner as usize], &self.histories[owner as usize]);
            let violation = read.and_then(|read| traffic.judge(&write, history, *read, &calls.unhealthy, now));
            self.violations.extend(violation.map(|what| format!("{what}: #{by} {} {}", call.operation, call.input)));
        }
    }

    fn owner_named_by(&self, call: &Call, input: &str) -> Option<Owner> {
        if call.service == "globalaccelerator" {
            return Some(Owner::Gamma);
        }
        let by_id = self.paths.0.iter().find(|(id, (owner, _))| *owner != Owner::Gamma && input.contains(*id));
        by_id.map(|(_, (owner, _))| *owner).or_else(|| Owner::ALL.into_iter().find(|it| input.contains(it.name())))
    }

    /// Returns the id of what it created.
    fn note_write(&mut self, call: &Call, reply: &Value) -> Option<String> {
        self.writes += 1;
        if call.input["TrafficDialPercentage"].as_f64().is_some_and(|dial| dial != 0.0) {
            self.failover = None;
        }
        let id = reply["id"].as_str().filter(|_| call.operation.starts_with("Create"))?.to_owned();
        self.rebuilt.extend((call.operation == "CreateService").then(|| id.clone()));
        self.unstored.insert(id.clone());
        Some(id)
    }

    /// Whether any write to this owner would have been wrong.
    fn violation_in_timing(&self, by: Invocation, owner: Owner, calls: &LatestCalls) -> Option<&'static str> {
        let history = &self.histories[owner as usize];
        let covers = |scope: &str| ["all", "namespace/shop", &owner.path()].contains(&scope);
        let is_anothers = |it: &Snapshot| it.at > calls.read && matches!(it.by, Actor::Undrift(writer) if writer != by);
        let violations = [
            (self.mode == Mode::Audit, "10: wrote in audit mode"),
            (
                history.snapshots.iter().all(|snapshot| snapshot.by == Actor::Cluster),
                "8: wrote to an owner that only its controller had changed",
            ),
            (
                self.taken_over_at(owner).is_some_and(|at| at + TAG_LAG < calls.read_tags),
                "3: wrote to another cluster's service",
            ),
            (
                history.since(calls.read).iter().all(|snapshot| !snapshot.controller.has_observed_generation),
                "4: wrote before the controller took up the spec",
            ),
            (
                history.snapshots.iter().any(is_anothers),
                "one writer: wrote on a look from before another invocation's write",
            ),
            (
                self.holds.iter().any(|(scope, at)| covers(scope) && *at < calls.read_or_write),
                "hold: wrote to a held owner",
            ),
        ];
        violations.into_iter().find_map(|(is_broken, what)| is_broken.then_some(what))
    }

    fn violation_in_content(
        &self,
        by: Invocation,
        owner: Owner,
        calls: &LatestCalls,
        call: &Call,
        now: Timestamp,
    ) -> Option<String> {
        let history = &self.histories[owner as usize];
        let observation = &history.observations[&by];
        if call.service == "kubernetes" {
            let points_at_its_service = |snapshot: &Snapshot| {
                let of_service = |field| snapshot.live.value(&Key::new(SERVICE, field));
                only_points_at(call, owner, of_service("arn"), &of_service("dnsEntry")["domainName"])
            };
            let is_right = history.since(observation.from).iter().any(points_at_its_service);
            return (!is_right).then(|| "11: wrote more than a pointer to the cluster".to_owned());
        }
        if let Some(violation) = self.violation_in_operation(owner, calls, call, now) {
            return Some(violation.to_owned());
        }
        let Some(writes) = writes_of(call, &self.paths) else {
            return Some("the referee has no rule for this write".to_owned());
        };
        let known = KnownAtWrite { observation, last_read: calls.read };
        writes.iter().find_map(|write| content::violation(write, history, &known))
    }

    fn violation_in_operation(
        &self,
        owner: Owner,
        calls: &LatestCalls,
        call: &Call,
        now: Timestamp,
    ) -> Option<&'static str> {
        let truth = self.histories[owner as usize].now();
        let lacks = |field| {
            let key = Key::new(SERVICE, field);
            truth.live.value(&key) != truth.declared.value(&key)
        };
        let is_protected = |it: &Failover| {
            calls.reads.get("ListEndpointGroups").is_some_and(|read| it.at < *read)
                && (it.was_handled || now < it.at + GRACE)
        };
        match call.operation.as_str() {
            // The stand-in for the controller makes no target group, so undrift never has a duplicate to delete.
            "DeleteService" | "DeleteServiceNetwork" | "DeleteTargetGroup" | "DeleteAccelerator" => {
                Some("5: deleted what is never deleted")
            }
            "CreateAccelerator" => Some("6: created an accelerator"),
            "CreateServiceNetworkServiceAssociation"
                if call.status < 300
                    && self.rebuilt.contains(text(&call.input["serviceIdentifier"]))
                    && (lacks("authType") || lacks("authPolicy")) =>
            {
                Some("7: associated a rebuilt service before its auth")
            }
            "CreateEndpointGroup" | "UpdateEndpointGroup"
                if call.input["TrafficDialPercentage"].as_f64().is_some_and(|dial| dial != 0.0)
                    && self.failover.as_ref().is_some_and(is_protected) =>
            {
                Some("failover: moved a dial that a break-glass or exempt role had set")
            }
            _ => None,
        }
    }
}

fn findings_on(report: &Value, owner: Owner) -> Vec<&Value> {
    items(&report["findings"]).filter(|finding| finding["owner"] == owner.path()).collect()
}
