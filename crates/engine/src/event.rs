//! From one change to the checks of the owners that it concerns.

use undrift_core::{
    check::CheckRequest,
    failure::Result,
    model::{Change, Finding, Outcome, Owner},
    policy::Mode,
    report::Report,
    sweep::SweepStart,
};
use undrift_platform::clock::Clock;

use crate::{
    domain::{Domain, Ownership},
    engine::Engine,
    write::LockedOwner,
};

impl<D: Domain> Engine<D> {
    pub async fn on_change(&self, change: Change, ownership: Result<Ownership>, clock: Clock) -> Result<Report> {
        let mut report = Report::default();
        let change = Change { is_enforced: self.settings.mode == Mode::Enforce, ..change };
        let owners = match ownership {
            Ok(Ownership::Foreign) => return Ok(report),
            Ok(Ownership::Unknown) => {
                self.file_without_owner(&change, clock).await?;
                self.set_all_due(clock).await?;
                Vec::new()
            }
            Ok(Ownership::Owners(owners)) => owners,
            // If the resource is ours, it has never been seen. Then its owner is new or changed, and the next tick reads it.
            Ok(Ownership::Gone) => return self.file_without_owner(&change, clock).await.map(|()| report),
            Err(failure) => {
                self.file_without_owner(&change, clock).await?;
                report.is_worth_retrying = failure.is_transient();
                let reason = format!("cannot tell whose resource {} changed: {failure}", change.operation);
                report.add([Finding::about_owner(&Owner::cluster(&self.settings.cluster), Outcome::Unknown, reason)]);
                return Ok(report);
            }
        };

        let mut concerns_others = owners.is_empty();
        for owner in &owners {
            let owner_state = self.store.owner_state::<D::Memory>(owner).await?;
            if owner_state.record.can_skip(&change) {
                self.journal_change(owner, &change, &owner_state.record).await?;
                continue;
            }
            let accepting = self.accept_change(owner, &change, &owner_state, clock);
            let Some(lock) = self.store.lock_while(owner, accepting, clock).await? else {
                let reason = "another invocation is checking this owner, and will check again for this change";
                report.add([Finding::about_owner(owner, Outcome::Deferred, reason)]);
                continue;
            };
            let checked = LockedOwner::new(self, owner, lock, clock).reconcile(CheckRequest::for_event(), None).await?;
            self.pass_on(owner, &change, &checked, clock).await?;
            report.checked += 1;
            report.add(checked.findings);
            report.has_follow_ups |= checked.has_follow_ups;
            report.is_worth_retrying |= checked.is_worth_retrying;
            concerns_others |= checked.concerns_others || checked.is_absent;
        }
        if concerns_others {
            report.absorb(Box::pin(self.sweep(SweepStart::SharedCheck, &|| {}, clock)).await?);
        }
        Ok(report)
    }
}
