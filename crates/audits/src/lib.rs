//! Drift that others detect and a person has to follow up: CloudFormation's and Karpenter's.
//! See `docs/internals/audits.md`.
//!
//! Their domains have no steps, so the function cannot write for them. Only the command line does, on a person's word.

pub mod nodes;
pub mod stacks;
