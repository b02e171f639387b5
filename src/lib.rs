//! undrift puts Amazon VPC Lattice and AWS Global Accelerator resources back to what an EKS cluster declares.
//!
//! The stable interface is [`run_lambda`] and `run_cli`, which needs the default feature `cli`.
//! `docs/internals/architecture.md` maps the crates.

#[cfg(feature = "cli")]
mod cli;
mod domains;
mod function;

#[cfg(feature = "cli")]
pub use cli::run_cli;
pub use domains::DOMAINS;
pub use function::{reply_for, run_lambda};
