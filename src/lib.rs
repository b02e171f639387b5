//! undrift puts Amazon VPC Lattice resources back to what an EKS cluster declares.
//!
//! `docs/architecture.md` maps the modules and the invariants that each one keeps.

mod aws;
mod change;
mod clock;
mod cluster;
mod digest;
mod drift;
mod engine;
mod failure;
mod function;
mod lattice;
mod owner;
mod policy;
mod report;
mod settings;
mod state;
mod trigger;

pub use function::run_lambda;
#[doc(hidden)]
pub use lattice::describe_desired;
