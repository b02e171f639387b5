//! One pass over one owner: its state, its looks, and the rulings on what they find.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use jiff::Timestamp;

use super::{
    Assessment, Attempt, Declared, Domain, Engine, KnownValues, Permit, Remembered, Ruling, Subject, Thrift, Wants,
    held::Fates,
    ledger::{Circumstances, Ledger, Sightings},
    order::Order,
};
use crate::{
    change::Change,
    clock::{Clock, elapsed},
    drift::{Class, Drift, Path, Remedy},
    event_history::Lookups,
    failure::{Failure, Result},
    owner::Owner,
    policy::{Authority, BadPolicy, Controls, LastSeen, MAX_READ_LAG, Situation, last_seen},
    report::{Blame, Finding, Outcome, Rule, Told},
    state::{Dossier, Looks, Record},
};

/// A third of the time to live, so that an owner which never changes is never forgotten.
const RENEW_AFTER: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct Pass<'a, D: Domain> {
    pub engine: &'a Engine<D>,
    pub owner: &'a Owner,
    pub clock: Clock,
    pub ledger: Ledger<D::Step>,
    pub attempts: Vec<Attempt<D::Step>>,
    pub began: Timestamp,
    /// When its latest look began to read AWS.
    pub observed_at: Timestamp,
    /// The scopes of the writes that AWS is not known to have refused.
    pub written: Vec<Path>,
    /// Since when AWS has been too busy for its writes.
    pub busy_since: Option<Timestamp>,
    pub concerns_others: bool,
    pub controls: Arc<Controls>,
    pub bad_policy: Option<BadPolicy>,
    pub sharers: Vec<Owner>,
    /// The finding on the part of the spec that its looks leave out, if there is one.
    pub set_aside: Option<Finding>,
    pub fates: Fates,
    /// As the table has it.
    pub stored: Dossier<D::Memory>,
    pub record: Record<D::Memory>,
    /// What will have been last seen if the latest look is the final one.
    pub seen: Option<LastSeen>,
    pub values: Option<KnownValues>,
    /// As the pass found it: `take_up` may empty the record, and `write` then stores that.
    pub already_told: Told,
    pub hints: BTreeSet<String>,
    pub authority: Authority,
    pub order: Option<Order>,
    /// The most that its looks may spare themselves.
    pub allowed_thrift: Thrift,
    /// Of its latest look.
    pub thrift: Thrift,
    /// How many of its attempts a short read-back has covered.
    pub attempts_read_back: usize,
    /// Its latest look was an event's thrifty one, and found no drift that another such could miss.
    pub may_look_alike: bool,
    /// Its latest look was that other one.
    pub has_looked_alike: bool,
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
    /// Shared with the other passes of a sweep.
    pub lookups: Option<Arc<Lookups>>,
}

impl Prior {
    pub fn of_event() -> Self {
        Self { thrift: Thrift::Event, ..Self::default() }
    }
}

pub enum Ending<Step> {
    Absent,
    Unread(Failure),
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
    /// The desired state, or the way that a pass ends without one.
    pub fn unless_wanted<Desired>(declared: Result<Declared<Desired>>) -> Result<Wants<Desired>, Self> {
        match declared.map_err(Self::Unread)? {
            Declared::Absent => Err(Self::Absent),
            Declared::SetAside { outcome, reason } => Err(Self::Inconclusive { outcome, reason }),
            Declared::Wants(wants) => Ok(wants),
        }
    }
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
            began: clock.now(),
            observed_at: clock.now(),
            written: Vec::new(),
            busy_since: None,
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
            values: None,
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
            let (first_seen_at, untold) = (Some(self.clock.now()), std::mem::take(&mut self.record.untold));
            self.record = Record { uid: wants.uid.clone(), first_seen_at, untold, ..Record::default() };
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
        self.observed_at = self.clock.now();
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
            (D::fields(&wants.desired, live, &assessment.memory), wants.revision(self.observed_at));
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
        let (
            Record {
                baseline, last_seen, memory, witnesses, held, breakers, moves, untold, values: known_values, ..
            },
            now,
        ) = (&mut self.record, self.clock.now());
        let last_seen =
            last_seen.get_or_insert_with(|| LastSeen::from_baseline(&wants.release.image, places, *baseline, &fields));
        let breaker_limits = self.controls.breaker_limits();
        breaker_limits.inspect(|limits| breakers.forget_the_old(*limits, now));
        moves.note_standing(&assessment.drifts, self.observed_at);
        let situation = Situation {
            owner: self.owner,
            sharers: &wants.sharers,
            labels: &wants.labels,
            report_only: wants.report_only.as_deref(),
            controls: &self.controls,
            authority: self.authority,
            mode_for_events: self.engine.settings.mode,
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
            moves,
            known_values,
            breakers,
            breaker_limits: breaker_limits.unwrap_or_default(),
            situation,
        };
        let is_partial = assessment.cut_short || fields.is_partial;
        let witnesses = witnesses.see(&assessment.drifts, is_partial, &recent, now);
        let rulings = self.ledger.rule(assessment.drifts, &witnesses, &circumstances);
        let judged = rulings.iter().map(|ruling| (&ruling.drift, ruling.is_proven));
        self.seen = (!assessment.cut_short).then(|| last_seen.after(judged, &values));

        self.values = (!is_partial).then(|| known_values.after(&fields, rulings.iter().map(|ruling| &ruling.drift)));
        // The next look has this one to compare with, and so will not find them again.
        for Ruling { drift, .. } in rulings.iter().filter(|it| it.drift.is_news && it.permit != Permit::Ignore) {
            let Remedy::Notice(reason) = &drift.remedy else { continue };
            let finding = Finding::about_drift(
                self.owner,
                drift,
                Blame::of(drift.explanation(&recent)),
                Outcome::Reported,
                reason,
            );
            untold.add_notice(drift, finding.under(Rule::UNDECLARED), now);
        }

        if circumstances.situation.holds().next().is_none() && !rulings.iter().any(Ruling::is_held) {
            *held = Default::default();
        } else if !is_partial {
            let condition_of = |resource: &_, class| D::condition(live, memory, resource, class);
            let fates = held.after_look(self.owner, &rulings, &recent, condition_of, now);
            self.fates.overwritten.extend(fates.overwritten);
            self.fates.any_adopted |= fates.any_adopted;
        }
        rulings
    }

    /// Whether a change is so recent that the look may have read AWS as it was before: it set a value that is not there.
    pub fn may_have_read_too_early(&self, rulings: &[Ruling<D::Step>]) -> bool {
        let is_unseen = |change: &&Change| {
            elapsed(change.at, self.observed_at) < MAX_READ_LAG
                && self.values.as_ref().is_some_and(|values| values.lack_what_was_set_by(change, &self.stored.open))
                && !rulings.iter().any(|ruling| ruling.drift.is_explained_by(change))
                && !self.ledger.has_repaired(change)
                && !self.record.witnesses.know_of(change)
                && !self.record.untold.awaiting_a_change().any(|write| write.is_explained_by(change))
        };
        self.stored.open.iter().any(|change| is_unseen(&change))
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
        Ok(self.stored.open.iter().any(|change| !earlier.contains(change)))
    }

    pub fn is_of_stored_spec(&self, ending: &Ending<D::Step>) -> bool {
        let (stored, own) = (&self.stored.record, &self.record);
        let is_same = (&stored.uid, &stored.fingerprint) == (&own.uid, &own.fingerprint);
        stored.uid.is_empty() || (is_same && matches!(ending, Ending::Looked { .. }))
    }

    pub fn into_prior(self) -> Prior {
        let mut hints = self.hints;
        hints.extend(self.record.memory.ids());
        let bad_policy = self.controls.policy.clone().err();
        Prior { hints, sightings: self.ledger.sightings, bad_policy, ..Prior::default() }
    }

    pub async fn save(&mut self) -> Result<()> {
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

    pub fn is_due_for_renewal(&self) -> bool {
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
