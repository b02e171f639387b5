//! What the cluster says about an owner: its desired state, or why it has none.

use std::{collections::BTreeMap, time::Duration};

use jiff::Timestamp;

use crate::{
    digest,
    evidence::UNKNOWN_REVISION,
    kubernetes::Metadata,
    model::{Finding, Outcome, Owner, Release},
    time::elapsed,
};

/// The Gateway API Controller writes its status before it writes to AWS.
const LONGEST_CONTROLLER_PASS: Duration = Duration::from_secs(30);

#[derive(Debug)]
#[expect(clippy::large_enum_variant, reason = "nearly every value is the large variant")]
pub enum Declared<Desired> {
    /// There is no such object, or the controller has nothing to do with it.
    Absent,
    /// There is no desired state that we can trust.
    SetAside {
        outcome: Outcome,
        reason: String,
    },
    Desired(DesiredState<Desired>),
}

#[derive(Debug)]
pub struct DesiredState<Desired> {
    pub uid: String,
    pub labels: BTreeMap<String, String>,
    pub desired: Desired,
    /// Other owners that declare the same resources. A hold on one of them binds this owner too.
    pub sharers: Vec<Owner>,
    /// A digest of the desired state, without its targets.
    pub fingerprint: String,
    /// Why nothing may be written for this owner.
    pub report_only: Option<String>,
    pub release: Release,
    pub generation: i64,
    /// Why the controller may not have applied this spec, although it has seen it.
    pub why_not_applied: Option<String>,
    /// Why the rest of the spec is set aside, if `desired` covers only a part of it.
    pub why_partial: Option<String>,
    /// The time of the controller's last pass on the owner, according to its status.
    pub controller_active_at: Option<Timestamp>,
}

impl<Desired> DesiredState<Desired> {
    /// Whether the two come from one object, one spec and one controller.
    pub fn is_same_as(&self, other: &Self) -> bool {
        (&self.uid, &self.fingerprint, &self.release.image) == (&other.uid, &other.fingerprint, &other.release.image)
    }

    /// The finding on the part of the spec that is set aside.
    pub fn set_aside(&self, owner: &Owner) -> Option<Finding> {
        self.why_partial.as_ref().map(|reason| Finding::about_owner(owner, Outcome::Reported, reason))
    }

    /// Why desired state may not be what the controller builds or has built.
    pub fn doubt(&self) -> Option<&str> {
        self.release.why_untested.as_deref().or(self.why_not_applied.as_deref())
    }

    /// Only for an untested release: a value that changes whenever the controller may have written.
    pub fn revision(&self, now: Timestamp) -> Option<String> {
        let finished_pass = self.controller_active_at.filter(|began| elapsed(*began, now) >= LONGEST_CONTROLLER_PASS);
        let revision = finished_pass.map_or(UNKNOWN_REVISION.to_owned(), |at| digest::short(&(self.generation, at)));
        self.release.why_untested.as_ref().map(|_| revision)
    }

    /// For an owner that is never written to.
    pub fn without_controller(
        uid: String,
        labels: BTreeMap<String, String>,
        fingerprint: String,
        desired: Desired,
    ) -> Self {
        Self {
            uid,
            labels,
            desired,
            fingerprint,
            sharers: Vec::new(),
            report_only: None,
            release: Release::default(),
            generation: 0,
            why_not_applied: None,
            why_partial: None,
            controller_active_at: None,
        }
    }
}

#[derive(Debug, thiserror::Error)]
pub enum Refusal {
    #[error("it is not the controller's")]
    NotOurs,
    #[error("left to the controller: {0}")]
    Pending(String),
    #[error("the controller rejects this spec: {0}")]
    Rejected(String),
    #[error("this spec has no stable state: {0}")]
    Unstable(String),
    #[error("{0}")]
    Unknown(String),
}

impl Refusal {
    pub fn if_deleting(object: &Metadata) -> Result<(), Self> {
        if object.is_deleting() { Err(Self::Pending("it is being deleted".to_owned())) } else { Ok(()) }
    }

    pub fn not_taken_up(object: &Metadata) -> Self {
        Self::Pending(format!("the controller has not taken up generation {} yet", object.generation))
    }
}

impl<Desired> Declared<Desired> {
    pub fn map<T>(self, convert: impl FnOnce(Desired) -> T) -> Declared<T> {
        match self {
            Self::Absent => Declared::Absent,
            Self::SetAside { outcome, reason } => Declared::SetAside { outcome, reason },
            Self::Desired(it) => Declared::Desired(DesiredState {
                desired: convert(it.desired),
                uid: it.uid,
                labels: it.labels,
                sharers: it.sharers,
                fingerprint: it.fingerprint,
                report_only: it.report_only,
                release: it.release,
                generation: it.generation,
                why_not_applied: it.why_not_applied,
                why_partial: it.why_partial,
                controller_active_at: it.controller_active_at,
            }),
        }
    }
}

impl<Desired> From<Result<DesiredState<Desired>, Refusal>> for Declared<Desired> {
    fn from(built: Result<DesiredState<Desired>, Refusal>) -> Self {
        let (outcome, refusal) = match built {
            Ok(spec) => return Self::Desired(spec),
            Err(Refusal::NotOurs) => return Self::Absent,
            Err(refusal @ Refusal::Pending(_)) => (Outcome::Deferred, refusal),
            Err(refusal @ (Refusal::Rejected(_) | Refusal::Unstable(_))) => (Outcome::Reported, refusal),
            Err(refusal @ Refusal::Unknown(_)) => (Outcome::Unknown, refusal),
        };
        Self::SetAside { outcome, reason: refusal.to_string() }
    }
}
