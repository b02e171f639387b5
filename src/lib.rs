//! undrift puts Amazon VPC Lattice and AWS Global Accelerator resources back to what an EKS cluster declares.
//!
//! `docs/architecture.md` maps the modules and the invariants that each one keeps.

mod accelerator;
mod adoption;
mod audits;
mod aws;
mod change;
mod cli;
mod clock;
mod cluster;
mod control;
mod digest;
mod drift;
mod engine;
mod engines;
mod event_history;
mod failure;
mod fields;
mod function;
mod lattice;
mod notify;
mod owner;
mod pace;
mod policy;
#[cfg(test)]
mod recordings;
mod release;
mod report;
mod settings;
// Inside the crate, so that the engine need not be public to be driven on virtual time.
#[cfg(test)]
#[path = "../tests/simulation/mod.rs"]
mod simulation;
mod state;
mod trigger;

#[doc(hidden)]
pub use accelerator::describe_accelerators;
pub use cli::run_cli;
pub use function::run_lambda;
#[doc(hidden)]
pub use lattice::describe_desired;
