//! Amazon VPC Lattice, as the AWS Gateway API Controller manages it.
//!
//! Start at `domain`. A check goes through `objects` (reads the cluster), `desired`, `observe` (reads AWS), `diff`,
//! `plan` and `api` (writes). `desired`, `diff` and `plan` do no I/O.

mod adopt;
mod advice;
mod api;
mod auth_policy;
mod certificate;
mod cloudtrail;
pub mod controller;
pub mod desired;
mod diff;
mod domain;
mod fields;
#[cfg(test)]
mod fixture;
mod ids;
mod keep;
pub mod kinds;
mod listings;
mod live;
mod memory;
mod model;
pub mod objects;
mod observe;
mod paths;
mod plan;
mod releases;
mod settings_digest;
mod step;
mod unseen_auth;

pub use domain::Lattice;
