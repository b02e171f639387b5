//! One pass over one owner: its looks, its writes, and what it leaves in the table.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    Assessment, Attempt, Declared, Domain, Engine, Permit, Planned, Remembered, Ruling, Subject, Thrift, Wants,
    held::Fates,
    ledger::{Circumstances, Ledger, Sightings},
    order::Order,
};
use crate::{
    change::Change,
    clock::{Clock, elapsed},
    drift::{Class, Drift, Remedy},
    failure::{Failure, Result},
    owner::Owner,
    policy::{Authority, BadPolicy, Controls, Hold, LastSeen, Scope, Situation, last_seen},
    report::{self, Finding, Outcome, Rule, Told},
    state::{Dossier, Entry, Lock, Looks, Record, WRITE_TIMEOUT},
};

/// A third of the time to live, so that an owner which never changes is never forgotten.
const RENEW_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Pass<'a, D: Domain> {
    pub engine: &'a Engine<D>,
    pub owner: &'a Owner,
    pub clock: Clock,
    pub ledger: Ledger<D::Step>,
    pub attempts: Vec<Attempt<D::Step>>,
    pub concerns_others: bool,
    controls: Arc<Controls>,
    bad_policy: Option<BadPolicy>,
    sharers: Vec<Owner>,
    /// The finding on the part of the spec that its looks leave out, if there is one.
    set_aside: Option<Finding>,
    fates: Fates,
    /// As the table has it.
    pub stored: Dossier<D::Memory>,
    record: Record<D::Memory>,
    /// What will have been last seen if the latest look is the final one.
    seen: Option<LastSeen>,
    /// As the pass found it: `take_up` may empty the record, and `write` then stores that.
    already_told: Told,
    hints: BTreeSet<String>,
    authority: Authority,
    pub order: Option<Order>,
    /// The most that its looks may spare themselves.
    allowed_thrift: Thrift,
    /// Of its latest look.
    pub thrift: Thrift,
    /// How many of its attempts a short read-back has covered.
    attempts_read_back: usize,
    /// Its latest look was an event's thrifty one, and found no drift that another such could miss.
    may_look_alike: bool,
    /// Its latest look was that other one.
    has_looked_alike: bool,
}

/// What a look without the lock hands to the pass that confirms it.
#[derive(Default)]
pub struct Prior {
    pub hints: BTreeSet<String>,
    pub sightings: Sightings,
    /// That look could not tell mass drift from any other, so the pass may not write even if the policy is good now.
    pub bad_policy: Option<BadPolicy>,
    pub order: Option<Order>,
    pub thrift: Thrift,
}

impl Prior {
    pub fn of_event() -> Self {
        Self { thrift: Thrift::Event, ..Self::default() }
    }
}

pub enum Ending<Step> {
    Absent,
    /// There is no full look to go by.
    Inconclusive {
        outcome: Outcome,
        reason: String,
    },
    Looked {
        rulings: Vec<Ruling<Step>>,
        began: Timestamp,
        cut_short: bool,
    },
}

impl<Step> Ending<Step> {
    pub fn unknown(failure: Failure) -> Self {
        Self::Inconclusive { outcome: Outcome::Unknown, reason: failure.message }
    }

    /// The desired state, or the way that a pass ends without one.
    pub fn unless_wanted<Desired>(declared: Result<Declared<Desired>>) -> Result<Wants<Desired>, Self> {
        match declared.map_err(Self::unknown)? {
            Declared::Absent => Err(Self::Absent),
            Declared::SetAside { outcome, reason } => Err(Self::Inconclusive { outcome, reason }),
            Declared::Wants(wants) => Ok(wants),
        }
    }
}

pub struct Conclusion {
    pub findings: Vec<Finding>,
    /// The changes that need no further look.
    closed: Vec<Change>,
    /// The holds whose drift the spec now declares.
    adopted: Vec<Hold>,
}

impl<'a, D: Domain> Pass<'a, D> {
    pub fn new(
        engine: &'a Engine<D>,
        owner: &'a Owner,
        stored: Dossier<D::Memory>,
        controls: Arc<Controls>,
        prior: Prior,
        authority: Authority,
        clock: Clock,
    ) -> Self {
        let record = stored.record.clone();
        let ledger = Ledger::new(record.rebuilding.clone(), prior.sightings);
        Self {
            engine,
            owner,
            clock,
            ledger,
            attempts: Vec::new(),
            concerns_others: false,
            controls: with_policy_of(controls, &prior.bad_policy),
            bad_policy: prior.bad_policy,
            sharers: Vec::new(),
            set_aside: None,
            fates: Fates::default(),
            stored,
            already_told: record.told.clone(),
            record,
            seen: None,
            hints: prior.hints,
            authority,
            order: prior.order,
            allowed_thrift: prior.thrift,
            thrift: Thrift::None,
            attempts_read_back: 0,
            may_look_alike: false,
            has_looked_alike: false,
        }
    }

    pub fn set_controls(&mut self, controls: Controls) {
        self.controls = with_policy_of(controls.into(), &self.bad_policy);
    }

    /// Drops what we knew under another object, desired state or controller.
    pub fn take_up(&mut self, wants: &Wants<D::Desired>) {
        self.sharers.clone_from(&wants.sharers);
        self.set_aside = wants.set_aside(self.owner);
        if self.record.uid != wants.uid {
            self.record = Record { uid: wants.uid.clone(), ..Record::default() };
        }
        if self.record.last_seen.as_mut().is_some_and(|last_seen| last_seen.follow_image(&wants.release.image)) {
            self.record.baseline = false;
        }
        if self.record.fingerprint != wants.fingerprint {
            self.record.fingerprint.clone_from(&wants.fingerprint);
            self.record.baseline = false;
            self.record.looks = Looks::default();
            self.ledger.revoke_mandates();
        }
    }

    pub async fn observe(&mut self, wants: &Wants<D::Desired>, directory: &D::Directory) -> Result<D::Live> {
        self.hints.extend(self.stored.open.iter().flat_map(D::leads));
        // `repaired` rests on the first read after a write, so that read takes nothing for granted.
        let is_routine = self.attempts_read_back == self.attempts.len()
            && (self.record.is_at_rest() || self.may_look_alike && self.record.is_whole())
            && !self.stored.open.iter().any(Change::is_retagging);
        self.thrift = if is_routine { self.allowed_thrift } else { Thrift::None };
        self.has_looked_alike = is_routine && self.may_look_alike;
        self.clock.in_time(self.engine.domain.observe(&self.subject(wants), directory)).await
    }

    /// The look before an event's writes, brought up to date, if that leaves nothing to repair. No write rests on it.
    pub async fn read_back(&mut self, wants: &Wants<D::Desired>, live: D::Live) -> Option<D::Live> {
        let attempts = &self.attempts[self.attempts_read_back..];
        if self.thrift != Thrift::Event || attempts.is_empty() || attempts.iter().any(|it| it.result.is_err()) {
            return None;
        }
        let reading = self.engine.domain.read_back(live, attempts);
        let live = tokio::time::timeout(self.clock.remaining(), reading).await.ok()??;
        self.attempts_read_back = self.attempts.len();
        (!self.assess(wants, &live).drifts.iter().any(Drift::breaks_sync)).then_some(live)
    }

    pub fn assess(&self, wants: &Wants<D::Desired>, live: &D::Live) -> Assessment<D> {
        self.engine.domain.assess(&self.subject(wants), live, self.clock.now())
    }

    pub fn rule(
        &mut self,
        wants: &Wants<D::Desired>,
        live: &D::Live,
        assessment: Assessment<D>,
    ) -> Vec<Ruling<D::Step>> {
        let (fields, revision) =
            (D::fields(&wants.desired, live, &assessment.memory), wants.revision(self.clock.now()));
        let values = last_seen::Inputs { fields: &fields, revision: revision.as_deref() };
        let earlier_memory = std::mem::replace(&mut self.record.memory, assessment.memory);
        let mut places = D::places(&earlier_memory);
        // What was seen is about resources that we remember.
        if assessment.cut_short && wants.report_only.is_some() {
            // With no controller running, we may have its name for the cluster wrong.
            self.record.memory = earlier_memory;
        } else if assessment.cut_short && self.record.memory == D::Memory::default() {
            (self.record.baseline, self.record.last_seen) = (false, None);
            places.clear();
        }
        self.concerns_others |= assessment.concerns_others;
        let has_tag_drift = assessment.drifts.iter().flat_map(Drift::classes).any(|class| class == Class::Tags);
        self.may_look_alike = self.thrift == Thrift::Event && !has_tag_drift;
        self.ledger.saw(assessment.succession);
        // An older change keeps its place only to name the actor of drift that still stands.
        let recent: Vec<Change> =
            self.stored.open.iter().filter(|change| !self.record.has_seen_past(change)).cloned().collect();
        let (Record { baseline, last_seen, memory, witnesses, held, breakers, .. }, now) =
            (&mut self.record, self.clock.now());
        let last_seen =
            last_seen.get_or_insert_with(|| LastSeen::from_baseline(&wants.release.image, places, *baseline, &fields));
        let breaker_limits = self.controls.breaker_limits();
        breaker_limits.inspect(|limits| breakers.forget_the_old(*limits, now));
        let situation = Situation {
            owner: self.owner,
            sharers: &wants.sharers,
            labels: &wants.labels,
            report_only: wants.report_only.as_deref(),
            controls: &self.controls,
            authority: self.authority,
            has_break_glass_roles: !self.engine.settings.break_glass_roles.is_empty(),
            now,
        };
        let circumstances = Circumstances {
            changes: &recent,
            last_seen,
            values: &values,
            doubt: wants.doubt(),
            controller_active_at: wants.controller_active_at,
            held,
            breakers,
            breaker_limits: breaker_limits.unwrap_or_default(),
            situation,
        };
        let is_partial = assessment.cut_short || fields.is_partial;
        let witnesses = witnesses.see(&assessment.drifts, is_partial, &recent, now);
        let rulings = self.ledger.rule(assessment.drifts, &witnesses, &circumstances);
        let judged = rulings.iter().map(|ruling| (&ruling.drift, ruling.is_proven));
        self.seen = (!assessment.cut_short).then(|| last_seen.after(judged, &values));

        if circumstances.situation.holds().next().is_none() {
            *held = Default::default();
        } else if !is_partial {
            let condition_of = |resource: &_, class| D::condition(live, memory, resource, class);
            let fates = held.after_look(self.owner, &rulings, &recent, condition_of, now);
            self.fates.overwritten.extend(fates.overwritten);
            self.fates.any_adopted |= fates.any_adopted;
        }
        rulings
    }

    /// Journals the plan, then takes its steps up to the first that fails.
    pub async fn write(
        &mut self,
        plan: &[Planned<D::Step>],
        rulings: &[Ruling<D::Step>],
        lock: &mut Lock<'_>,
    ) -> Result<()> {
        let scopes: BTreeSet<_> = plan.iter().flat_map(|planned| &planned.scopes).collect();
        let served: Vec<_> = rulings.iter().filter(|ruling| scopes.contains(&ruling.drift.scope)).collect();
        let (engine, owner, now) = (self.engine, self.owner, self.clock.now());
        let fresh = served.iter().map(|ruling| &ruling.drift).filter(|drift| !self.ledger.is_under_way(drift));
        let charged = fresh.filter(|_| self.order.is_none()).flat_map(Drift::classes).collect();
        if !engine.control.spend(&self.controls, owner, &charged, now).await? {
            return Ok(());
        }
        let overwrites = served.iter().map(|ruling| self.ledger.begin(owner, ruling, &self.stored.open)).collect();
        let steps = plan.iter().map(|planned| planned.step.to_string()).collect();
        scopes.iter().for_each(|scope| self.record.witnesses.overwrite(scope));
        if let Some(last_seen) = &mut self.record.last_seen {
            served.iter().for_each(|ruling| last_seen.note_write(&ruling.drift));
        }
        lock.extend().await?;
        futures::try_join!(engine.store.journal_plan(owner, now, steps, overwrites), self.save())?;

        let mut tried = BTreeSet::new();
        let mut failed = None;
        for Planned { step, scopes } in plan {
            if self.has_a_new_hold().await? || self.clock.remaining().is_zero() {
                break;
            }
            lock.extend().await?;
            tracing::info!(owner = %self.owner, %step, "writing");
            let result = tokio::select! {
                // The time first: a process that has stood still must not send a retry on a lease that has run out.
                biased;
                () = tokio::time::sleep(WRITE_TIMEOUT.min(self.clock.remaining())) => {
                    Err(Failure::new(format!("AWS did not answer in time to: {step}")))
                }
                result = engine.domain.apply(step) => result,
            };
            tried.extend(scopes);
            failed = result.as_ref().err().map(|failure| (scopes, failure.message.clone()));
            let created = result.clone().ok().flatten();
            self.attempts.push(Attempt { step: step.clone(), result });
            if let Some(id) = created {
                D::remember_created(&mut self.record.memory, step, &id);
                self.hints.insert(id);
                self.save().await?;
            }
            if failed.is_some() {
                break;
            }
        }
        self.ledger.tried(&tried);
        if let Some((scopes, message)) = failed {
            self.ledger.failed(scopes, &message);
        }
        Ok(())
    }

    async fn has_a_new_hold(&self) -> Result<bool> {
        let holds = self.engine.store.holds().await?;
        let is_ours = |hold: &&Hold| self.sharers.iter().chain([self.owner]).any(|owner| hold.scope.covers(owner));
        Ok(holds.iter().filter(is_ours).any(|hold| !self.controls.holds.contains(hold)))
    }

    pub fn memory(&self) -> &D::Memory {
        &self.record.memory
    }

    pub fn has_created(&self) -> bool {
        self.attempts.iter().any(|attempt| matches!(attempt.result, Ok(Some(_))))
    }

    /// Reads the open changes again, and says whether there is a new one.
    pub async fn refresh_changes(&mut self) -> Result<bool> {
        let mut open = self.engine.store.dossier::<D::Memory>(self.owner).await?.open;
        // A person's repair comes back as their changes, which explain nothing that they found.
        let is_echo = |change: &Change| self.order.as_ref().is_some_and(|order| order.by == change.actor);
        open.retain(|change| !is_echo(change) || self.stored.open.contains(change));
        let earlier = std::mem::replace(&mut self.stored.open, open);
        Ok(earlier != self.stored.open)
    }

    pub fn conclude(&mut self, ending: Ending<D::Step>) -> Conclusion {
        let (owner, changes) = (self.owner, self.stored.open.clone());
        let unconfirmed = |outcome, cause| self.ledger.unconfirmed(owner, &changes, outcome, cause);
        let (mut closed, mut adopted, now) = (changes.clone(), Vec::new(), self.clock.now());
        let mut findings = match &ending {
            Ending::Absent => unconfirmed(Outcome::Deferred, "the object is gone"),
            Ending::Inconclusive { outcome, reason } => {
                if *outcome != Outcome::Reported {
                    closed.clear();
                }
                let begun =
                    unconfirmed(if *outcome == Outcome::Unknown { *outcome } else { Outcome::Deferred }, reason);
                begun.into_iter().chain([Finding::about_owner(owner, *outcome, reason)]).collect()
            }
            Ending::Looked { rulings, began, cut_short } => {
                let mut findings = Vec::new();
                if *cut_short {
                    findings = unconfirmed(Outcome::Deferred, "the resources are no longer ours");
                    self.ledger = Ledger::new(Vec::new(), Sightings::new());
                }
                self.ledger.update(&mut self.record.breakers, rulings, &changes, now);
                findings.extend(self.ledger.account(owner, rulings, &changes));

                // A notice is told once; other drift keeps its change, and so its actor, while it stands.
                let drifts = || rulings.iter().map(|ruling| &ruling.drift);
                let standing = || drifts().filter(|drift| !matches!(drift.remedy, Remedy::Notice(_)));
                closed.retain(|change| !standing().any(|drift| drift.explanation(&changes) == Some(change)));
                if findings.iter().any(|finding| finding.outcome == Outcome::Unknown) {
                    closed.clear();
                }
                self.record.last_seen = self.seen.take().or(self.record.last_seen.take());
                findings.extend(self.set_aside.clone());
                self.record.baseline |= self.set_aside.is_none() && !rulings.iter().any(Ruling::breaks_sync);
                // Not with ignored drift, whose latest change may be by someone who is not exempt, nor with manual
                // drift, whose actor may still be on the way.
                if self.set_aside.is_none() && !drifts().any(|drift| drift.breaks_sync() || drift.is_manual()) {
                    let was_idle =
                        self.allowed_thrift == Thrift::Event && (self.attempts.is_empty() || self.has_looked_alike);
                    self.record.looks.found_in_sync(*began, self.thrift == Thrift::None, was_idle);
                }
                adopted = self.adopted_holds(rulings, *began);
                findings
            }
        };
        if self.set_aside.is_some() || matches!(ending, Ending::Inconclusive { .. }) {
            closed.retain(|change| !D::Memory::needs_a_full_look(change));
        }
        for finding in findings.iter_mut().filter(|it| matches!(it.outcome, Outcome::Repaired | Outcome::Replaced)) {
            finding.repaired_at = Some(now);
        }
        findings.extend(report::merge(self.fates.overwritten.clone()));
        findings.extend(adopted.iter().map(|hold| {
            let reason = format!("the spec now declares all that was held, so {hold} has closed");
            Finding::about_owner(owner, Outcome::Reported, reason).under(Rule::ADOPTED_HOLD)
        }));
        self.record.told = self.already_told.after(&findings, self.record.breakers.is_any_open());
        self.record.rebuilding.clone_from(&self.ledger.mandates);
        Conclusion { findings, closed, adopted }
    }

    /// A wider hold covers others too, and one set since the look `began` may be for a change that it did not see.
    fn adopted_holds(&self, rulings: &[Ruling<D::Step>], began: Timestamp) -> Vec<Hold> {
        let is_open = |ruling: &Ruling<D::Step>| ruling.breaks_sync() && ruling.permit != Permit::Go;
        let is_adopted = self.fates.any_adopted && self.fates.overwritten.is_empty() && !rulings.iter().any(is_open);
        let own = self.controls.holds_over(self.owner).filter(|hold| matches!(hold.scope, Scope::Owner(_)));
        own.filter(|hold| is_adopted && hold.since < began).cloned().collect()
    }

    pub fn is_of_stored_spec(&self, ending: &Ending<D::Step>) -> bool {
        let (stored, own) = (&self.stored.record, &self.record);
        let is_same = (&stored.uid, &stored.fingerprint) == (&own.uid, &own.fingerprint);
        stored.uid.is_empty() || (is_same && matches!(ending, Ending::Looked { .. }))
    }

    /// Whether `commit` has anything to record, besides the time of this look.
    pub fn has_news(&self, conclusion: &Conclusion) -> bool {
        let record = Record { looks: self.stored.record.looks, ..self.record.clone() };
        record != self.stored.record || !conclusion.closed.is_empty() || self.is_due_for_renewal()
    }

    pub async fn commit(&mut self, conclusion: &Conclusion, lock: &mut Lock<'_>) -> Result<()> {
        let Engine { store, settings, .. } = self.engine;
        let mut news = self.already_told.news(&conclusion.findings);
        // Every sweep would tell of it again.
        news.retain(|finding| finding.outcome != Outcome::Unknown || lock.is_marked());
        lock.extend().await?;
        store.tell(self.owner, self.clock.now(), &news, &settings.channels()).await?;
        for hold in &conclusion.adopted {
            store.replace_hold(hold, None).await?;
            store.journal(self.owner, self.clock.now(), &Entry::Release { hold, by: "adoption" }).await?;
        }
        self.save().await?;
        store.close_changes(self.owner, &conclusion.closed).await
    }

    pub fn into_prior(self) -> Prior {
        let mut hints = self.hints;
        hints.extend(self.record.memory.ids());
        let bad_policy = self.controls.policy.clone().err();
        Prior { hints, sightings: self.ledger.sightings, bad_policy, ..Prior::default() }
    }

    async fn save(&mut self) -> Result<()> {
        let (store, now) = (&self.engine.store, self.clock.now());
        let mut bound = self.stored.record.memory.ids();
        self.record.rebuilding.clone_from(&self.ledger.mandates);
        if self.is_due_for_renewal() {
            self.record.renewed_at = Some(now);
            bound.clear();
        }
        if self.record != self.stored.record {
            store.bind(self.record.memory.ids().difference(&bound), self.owner, now).await?;
            store.save(self.owner, &self.record, now).await?;
            self.stored.record = self.record.clone();
        }
        Ok(())
    }

    fn is_due_for_renewal(&self) -> bool {
        let age = self.record.renewed_at.map(|at| elapsed(at, self.clock.now()));
        !self.record.uid.is_empty() && age.is_none_or(|age| age > RENEW_AFTER)
    }

    fn subject<'s>(&'s self, wants: &'s Wants<D::Desired>) -> Subject<'s, D> {
        let Self { owner, record, hints, attempts, .. } = self;
        Subject {
            owner,
            desired: &wants.desired,
            memory: &record.memory,
            hints,
            changes: &self.stored.open,
            attempts,
            thrift: self.thrift,
        }
    }
}

fn with_policy_of(mut controls: Arc<Controls>, earlier: &Option<BadPolicy>) -> Arc<Controls> {
    if let Some(bad) = earlier {
        Arc::make_mut(&mut controls).policy = Err(bad.clone());
    }
    controls
}
