//! undrift puts Amazon VPC Lattice and AWS Global Accelerator resources back to what an EKS cluster declares.
//!
//! The stable interface is [`run_lambda`] and [`run_cli`]. `docs/architecture.md` maps the crates.

mod cli;
mod domains;
mod function;

pub use cli::run_cli;
pub use domains::DOMAINS;
pub use function::{reply_for, run_lambda};
