//! Whole checks of one resource with two fields: data in, and the transcript of what the check asks for out.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use insta::assert_snapshot;
use jiff::Timestamp;

use super::*;
use crate::{
    decide::Verdict,
    domain::{Attempt, Declared, Diff, DiffOf, Outline, Planned, SubjectOf},
    failure::{Failure, FailureKind},
    model::{Author, Cause, Class, Difference, Drift, Fields, Remedy, Resource, SetValue, Values},
    policy::{Hold, Policy, Scope},
    time::Time,
};

/// `dial` moves traffic, and `port` does not.
type Settings = BTreeMap<&'static str, u8>;

struct Model;

impl DomainModel for Model {
    type Desired = Settings;
    type Live = Settings;
    type Memory = ();
    type Step = String;

    fn diff(&self, subject: &SubjectOf<'_, Self>, live: &Settings, _: Timestamp) -> DiffOf<Self> {
        let differing = subject.desired.iter().filter(|(field, value)| live[*field] != **value);
        let drift = |(field, value): (&&str, &u8)| {
            let (difference, step) = (Difference::new(*field, *value, live[field]), format!("{field}={value}"));
            let class = if *field == "dial" { Class::Traffic } else { Class::Routing };
            let drift = Drift::field(&Resource::new(&path(), "id"), class, difference, Remedy::Step(step));
            let drift = drift.caused_by([Cause::new(&["Update"], "id").touching(*field)]);
            if class == Class::Traffic { drift.moving_traffic(&path(), None) } else { drift }
        };
        Diff::of(differing.map(drift).collect(), ())
    }

    fn fields(desired: &Settings, live: &Settings, (): &()) -> Fields {
        let values = |all: &Settings| all.iter().fold(Values::default(), |values, (name, it)| values.with(name, it));
        let mut fields = Fields::default();
        fields.declare(path(), values(desired));
        fields.observe(&[(path(), "id".to_owned())].into(), "id", values(live));
        fields
    }

    fn plan(_: &Settings, decisions: &[Decision<String>], _: &[Attempt<String>]) -> Vec<Planned<String>> {
        let permitted = decisions.iter().filter(|it| it.verdict == Verdict::Repair).map(|it| &it.drift);
        permitted.map(|it| Planned { step: it.step().unwrap().clone(), scopes: vec![it.scope.clone()] }).collect()
    }

    fn outline(_: &Settings) -> Vec<Outline> {
        Vec::new()
    }
}

fn path() -> Path {
    Path::root("group")
}

/// The cluster, AWS and the table, as plain data.
struct World {
    declared: Settings,
    live: Settings,
    stored: OwnerState<()>,
    holds: Vec<Hold>,
    now: Timestamp,
    /// What only the event history has.
    history: Vec<Change>,
    /// These happen while a check runs.
    edited_spec: Option<Settings>,
    new_holds: Vec<Hold>,
    write_failures: Vec<FailureKind>,
}

impl World {
    fn unseen() -> Self {
        let declared = Settings::from([("dial", 100), ("port", 80)]);
        let (stored, holds, history, edited_spec, new_holds, write_failures) = Default::default();
        let (live, now) = (declared.clone(), Timestamp::constant(1_800_000_000, 0));
        Self { declared, live, stored, holds, now, history, edited_spec, new_holds, write_failures }
    }

    fn seen_in_sync() -> Self {
        let mut world = Self::unseen();
        assert_eq!(world.check(Purpose::Scan), "");
        world
    }

    /// Returns the change, whose event has not come.
    fn set(&mut self, field: &'static str, value: u8) -> Change {
        self.now += Duration::from_mins(1);
        self.live.insert(field, value);
        Change {
            id: self.now.to_string(),
            at: self.now,
            actor: "someone".to_owned(),
            operation: "Update".to_owned(),
            resources: ["id".to_owned()].into(),
            details: [field.to_owned()].into(),
            sets: vec![SetValue { id: "id".to_owned(), field: field.to_owned(), value: value.into() }],
            ..Change::default()
        }
    }

    fn set_with_event(&mut self, field: &'static str, value: u8) {
        let change = self.set(field, value);
        self.stored.open.push(change);
    }

    fn hold(&self) -> Hold {
        Hold::new(Scope::All, "on-call", "an incident", self.now, self.now + Duration::from_hours(1))
    }

    fn spec(&self) -> DesiredState<Settings> {
        DesiredState::without_controller(
            "uid".to_owned(),
            BTreeMap::new(),
            format!("{:?}", self.declared),
            self.declared.clone(),
        )
    }

    fn controls(&self) -> Controls {
        let policy = Ok(Arc::new(Policy::default()));
        Controls { policy, holds: self.holds.clone(), owners: 1, ..Controls::unread() }
    }

    fn time(&self) -> Time {
        Time { now: self.now, remaining: Duration::from_mins(10), budget: Duration::from_mins(10) }
    }

    /// What the check asked for after its first observation, and then its findings.
    fn check(&mut self, purpose: Purpose) -> String {
        let authority = if purpose == Purpose::Preview { Authority::Person } else { Authority::Stack(Mode::Enforce) };
        let setup = CheckSetup {
            purpose,
            authority,
            stack_mode: Mode::Enforce,
            has_break_glass_roles: false,
            has_event_history: true,
            started_at: self.now,
        };
        let (owner, stored) = ("httproute/shop/cart".parse().unwrap(), std::mem::take(&mut self.stored));
        let mut check = CheckState::new(&Model, &owner, setup, CheckRequest::default(), stored, self.controls().into());
        let (mut spec, mut asked) = (self.spec(), Vec::new());
        let mut next = Next::Observe;
        let ending = loop {
            next = match next {
                Next::Done(ending) => break ending,
                next => self.answer(&mut check, &mut spec, next, &mut asked),
            };
        };
        let findings = match purpose {
            Purpose::Preview => check.preview(&spec, &self.live, BTreeSet::new()).findings,
            Purpose::Reconcile | Purpose::Scan => {
                let Conclusion { findings, closed, .. } = check.conclude(&ending, self.now);
                check.stored.open.retain(|change| !closed.contains(change));
                findings
            }
        };
        self.stored = OwnerState { record: check.record, open: check.stored.open };
        self.now += Duration::from_secs(1);
        let findings = findings.iter().map(|it| format!("\n{} ({}), by {}", it.outcome, it.rule, it.blame.actor));
        asked[1..].join(", ") + &String::from_iter(findings)
    }

    fn answer(
        &mut self,
        check: &mut CheckState<Model>,
        spec: &mut DesiredState<Settings>,
        next: Next<String>,
        asked: &mut Vec<String>,
    ) -> Next<String> {
        match next {
            Next::Observe => {
                asked.push("observe".to_owned());
                check.begin_observation(spec, self.now);
                check.after_observation(spec, &self.live, self.now)
            }
            Next::ReadSpec => {
                asked.push("spec".to_owned());
                self.declared = self.edited_spec.take().unwrap_or(self.declared.clone());
                check.after_spec(spec, Ok(Declared::Desired(self.spec())), self.controls(), self.time())
            }
            Next::Decide => check.decide(spec, &self.live, self.time()),
            Next::AskHistory => {
                asked.push("history".to_owned());
                let calls = Vec::from_iter(self.history.iter().map(|change| (Author::Other, change.clone())));
                let answers = check.history_questions(self.now).into_iter().map(|it| (it, Some(calls.clone())));
                let found = check.take_history_answers(answers.collect());
                check.stored.open.extend(found.clone());
                check.after_history(&found)
            }
            Next::Apply(plan) => {
                self.apply(check, &plan, asked);
                check.after_round()
            }
            Next::Wait(duration, reason) => {
                asked.extend((!duration.is_zero()).then(|| format!("wait {duration:?}")));
                self.now += duration;
                check.after_wait(reason, false, self.time())
            }
            other => panic!("this model gives no cause for {other:?}"),
        }
    }

    fn apply(&mut self, check: &mut CheckState<Model>, plan: &[Planned<String>], asked: &mut Vec<String>) {
        let [planned] = plan else { panic!("each test has one drift at a time") };
        check.begin_round(plan, self.now);
        assert!(check.record.pending_messages.has_unsent_message(), "the message is stored before the write");
        check.begin_step(planned, self.now);
        self.holds.append(&mut self.new_holds);
        if !check.may_take_step(planned, &self.holds, self.time()) {
            return check.end_round(None);
        }
        let failure = self.write_failures.pop().map(|kind| Failure { kind, message: "refused".to_owned() });
        asked.push(format!("WRITE {}{}", planned.step, if failure.is_some() { " fails" } else { "" }));
        if failure.is_none() {
            self.live.clone_from(&self.declared);
        }
        check.end_step(planned, &failure.clone().map_or(Ok(None), Err), self.time());
        check.end_round(failure.map(|failure| (planned, failure)));
    }
}

#[test]
fn drift_that_an_event_explains_is_repaired_at_once_and_read_again() {
    let mut world = World::seen_in_sync();
    world.set_with_event("port", 81);
    assert_snapshot!(world.check(Purpose::Reconcile), @r"
    spec, WRITE port=80, observe, spec
    repaired (default), by someone
    ");
    assert_eq!((world.check(Purpose::Reconcile), world.stored.open.len()), (String::new(), 0));
}

#[test]
fn before_an_unexplained_write_the_history_is_asked_and_aws_is_observed_again() {
    for (is_in_the_history, actor) in [(true, "someone"), (false, "unknown")] {
        let mut world = World::seen_in_sync();
        let change = world.set("port", 81);
        world.history.extend(is_in_the_history.then_some(change));
        let expected =
            format!("spec, history, observe, spec, WRITE port=80, observe, spec\nrepaired (default), by {actor}");
        assert_eq!(world.check(Purpose::Reconcile), expected);
    }
}

#[test]
fn drift_from_before_the_first_check_is_only_reported_whatever_event_names_it() {
    let mut world = World::unseen();
    world.set("port", 81);
    assert_snapshot!(world.check(Purpose::Reconcile), @r"
    spec, observe, spec
    reported (evidence), by unknown
    ");
    world.set_with_event("port", 81);
    assert!(world.check(Purpose::Reconcile).ends_with("\nreported (evidence), by someone"));
    assert_eq!(world.live["port"], 81);
}

#[test]
fn a_spec_that_changes_after_the_observation_drops_the_plan() {
    let mut world = World::seen_in_sync();
    world.set_with_event("port", 81);
    world.edited_spec = Some(world.live.clone());
    assert_snapshot!(world.check(Purpose::Reconcile), @"spec, observe, spec");
}

#[test]
fn a_hold_that_is_set_just_before_the_write_stops_it() {
    let mut world = World::seen_in_sync();
    world.set_with_event("port", 81);
    world.new_holds.push(world.hold());
    let transcript = world.check(Purpose::Reconcile);
    assert!(!transcript.contains("WRITE") && transcript.ends_with("\nheld (hold), by someone"), "{transcript}");
}

#[test]
fn a_refused_write_gets_three_tries_and_a_busy_answer_uses_none() {
    for (kind, writes, outcome) in [(FailureKind::Denied, 3, "failed"), (FailureKind::Busy, 6, "repaired")] {
        let mut world = World::seen_in_sync();
        world.set_with_event("port", 81);
        world.write_failures = vec![kind; 5];
        let transcript = world.check(Purpose::Reconcile);
        assert_eq!(transcript.matches("WRITE").count(), writes, "{transcript}");
        assert!(transcript.ends_with(&format!("\n{outcome} (default), by someone")), "{transcript}");
    }
}

#[test]
fn a_traffic_move_is_reverted_once_and_kept_when_it_is_made_again() {
    let mut world = World::seen_in_sync();
    world.set_with_event("dial", 0);
    assert!(world.check(Purpose::Reconcile).contains("WRITE dial=100"));
    world.set_with_event("dial", 0);
    assert_snapshot!(world.check(Purpose::Reconcile), @r"
    spec
    held (kept-move), by someone
    ");
}

#[test]
fn a_scan_and_a_preview_observe_once_and_never_write() {
    let transcripts = [Purpose::Scan, Purpose::Preview].map(|purpose| {
        let mut world = World::seen_in_sync();
        let change = world.set("port", 81);
        world.history.push(change);
        world.check(purpose)
    });
    assert_eq!(transcripts, ["\ndeferred (evidence), by unknown", "history\nreported (default), by someone"]);
}
