//! Runs the core's checks, for events, sweeps and people. It knows a domain only through [`Domain`].
//!
//! Start at [`Fleet::handle`]. `driver` is the one loop that every check goes through.

mod catch_up;
mod changes;
mod control;
mod domain;
mod driver;
mod engine;
mod event;
mod fleet;
mod handler;
mod history;
mod inspect;
mod keep;
mod other_clusters;
mod preview;
mod reconcile;
mod reconciler;
mod runtime;
mod sweep;
mod tick;
mod trigger;
mod write;

pub use async_trait::async_trait;

pub use self::{
    control::{Command, POLICY_KEY, ShortText},
    domain::{Domain, DomainContext, Listed, ListedSpec, OwnerList, Ownership, Snapshot, SweepSchedule, WriteLease},
    fleet::{Fleet, InvocationError},
    inspect::{ControllerChecks, DoctorNames, Install},
    keep::Keep,
    preview::{DryRun, Previewer},
    reconciler::{DomainEntry, Reconciler},
    runtime::ClusterRuntime,
    trigger::{Action, Trigger, UnknownPayload, parse_payload},
};
