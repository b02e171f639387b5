//! The real function binary against the sandbox.

#[path = "../support/mod.rs"]
mod support;

mod every_drift;
