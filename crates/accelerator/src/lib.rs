//! AWS Global Accelerator, as the AWS Load Balancer Controller manages it.
//!
//! Start at `domain`. A check goes through `objects` (reads the cluster), `desired`, `api` (reads AWS), `diff`, `plan`
//! and `api` again (writes). `desired`, `diff` and `plan` do no I/O.

mod adopt;
mod api;
mod cloudtrail;
pub mod controller;
pub mod desired;
mod diff;
mod domain;
mod fields;
#[cfg(test)]
mod fixture;
pub mod flags;
mod keep;
mod live;
mod model;
pub mod objects;
mod plan;
mod readable;
mod releases;
mod step;

pub use domain::Accelerators;
