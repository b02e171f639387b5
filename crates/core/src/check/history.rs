//! What to ask CloudTrail's event history about drift that no event explains, and what to make of the answers.

use jiff::Timestamp;

use super::{CheckState, Purpose};
use crate::{
    decide::{Decision, HISTORY_LOOKUP_WINDOW},
    domain::{DomainMemory, DomainModel},
    model::{Author, Calls, Cause, Change, Difference, Drift, State},
    policy::Authority,
    record::PendingMessage,
    time::{CLOCK_SKEW, elapsed},
};

pub struct HistoryQuestion {
    /// The kinds of call to look for.
    pub causes: Vec<Cause>,
    about: About,
}

enum About {
    /// By its position among the latest decisions.
    Drift(usize),
    /// A write of ours that reverted a change whose actor is not known yet.
    EarlierWrite(Box<PendingMessage>),
}

pub(super) struct HistoryAnswer {
    differences: Vec<Difference>,
    /// `None` if the history could not be read.
    pub latest_call: Option<Option<(Author, Timestamp)>>,
    /// A controller's role set the live value.
    pub set_by_controller: bool,
}

impl<M: DomainModel> CheckState<'_, M> {
    pub(super) fn has_history_questions(&self) -> bool {
        let mut decisions = self.decisions().iter();
        if self.setup.purpose == Purpose::Preview {
            return self.setup.authority == Authority::Person && decisions.any(|it| it.drift.breaks_sync());
        }
        // Drift that a first check finds predates undrift.
        let is_first_check = self.record.first_seen_at.is_some_and(|at| at >= self.setup.started_at);
        self.setup.has_event_history && !is_first_check && decisions.any(|decision| decision.needs_history)
    }

    pub fn history_questions(&self, now: Timestamp) -> Vec<HistoryQuestion> {
        let known = self.stored.record.memory.ids_by_path();
        let is_open = |Decision { drift, needs_history, .. }: &Decision<M::Step>| match self.setup.purpose {
            // A person wants every actor's name, however old the drift.
            Purpose::Preview if drift.breaks_sync() => drift.explanation(&self.stored.open).is_none(),
            _ => *needs_history,
        };
        let drifts = self.decisions().iter().enumerate().filter(|(_, it)| is_open(it)).map(|(index, decision)| {
            // Lookups are rate-limited, and a resource that was seen earlier cannot have been created since.
            let Drift { state, resource, causes, .. } = &decision.drift;
            let is_known = *state == State::Modified && known.values().any(|id| Some(id) == resource.id.as_ref());
            let is_needed = |cause: &&Cause| !(is_known && cause.operations().all(|it| it.starts_with("Create")));
            HistoryQuestion { causes: causes.iter().filter(is_needed).cloned().collect(), about: About::Drift(index) }
        });
        let writes =
            self.record.pending_messages.awaiting_actor().filter(|it| elapsed(it.at, now) < HISTORY_LOOKUP_WINDOW);
        let writes = writes
            .map(|it| HistoryQuestion { causes: it.causes.clone(), about: About::EarlierWrite(it.clone().into()) });
        drifts.chain(writes).collect()
    }

    /// Each answer has the calls that fit, the latest first, unless the history could not be read. Returns the
    /// changes that are new to this check.
    pub fn take_history_answers(&mut self, answers: Vec<(HistoryQuestion, Option<Calls>)>) -> Vec<Change> {
        let mut found = Vec::new();
        for (question, calls) in answers {
            match question.about {
                About::Drift(index) => {
                    let drift = &self.latest.decisions[index].drift;
                    found.extend(calls.iter().flat_map(|calls| explaining(drift, calls)));
                    self.history.insert(drift.scope.clone(), HistoryAnswer::new(drift, calls.as_deref()));
                }
                About::EarlierWrite(write) => found.extend(reverted_by(&write, calls.unwrap_or_default())),
            }
        }
        found.sort_by(|a, b| a.id.cmp(&b.id));
        found.dedup_by(|a, b| a.id == b.id);
        // The function treats a change from before its first check as drift that predates undrift.
        let since = self.record.first_seen_at.filter(|_| self.setup.purpose != Purpose::Preview).unwrap_or_default();
        let is_open = |change: &Change| self.stored.open.iter().any(|open| open.id == change.id);
        found.retain(|change| change.at.as_second() >= since.as_second() && !is_open(change));
        found
    }

    pub(super) fn history_on(&self, drift: &Drift<M::Step>) -> Option<&HistoryAnswer> {
        self.history.get(&drift.scope).filter(|answer| answer.differences == drift.differences)
    }
}

impl HistoryAnswer {
    fn new<Step>(drift: &Drift<Step>, calls: Option<&[(Author, Change)]>) -> Self {
        let latest = calls.map(<[_]>::first);
        let set_by_controller = (latest.flatten())
            .is_some_and(|(by, it)| *by == Author::Controller && drift.is_explained_by(it) && !it.sets.is_empty());
        let latest_call = latest.map(|latest| latest.map(|(author, change)| (*author, change.at)));
        Self { differences: drift.differences.clone(), latest_call, set_by_controller }
    }
}

/// Leaves out calls whose value a later call overwrote.
fn explaining<'c, Step>(drift: &'c Drift<Step>, calls: &'c [(Author, Change)]) -> impl Iterator<Item = Change> + 'c {
    let fits = |(author, change): &(Author, Change)| *author == Author::Other && drift.is_explained_by(change);
    // Within one second the order is not known.
    let overwritten_at = calls.iter().find(|call| !fits(call)).map(|(_, change)| change.at);
    calls.iter().filter(move |call| fits(call) && Some(call.1.at) >= overwritten_at).map(|(_, change)| change.clone())
}

/// The latest hand change that `write` can have reverted.
fn reverted_by(write: &PendingMessage, calls: Calls) -> Option<Change> {
    let mut recent = calls.into_iter().take_while(|(by, it)| *by == Author::Other || it.at + CLOCK_SKEW >= write.at);
    recent.find(|(by, change)| *by == Author::Other && write.is_explained_by(change)).map(|(_, change)| change)
}
