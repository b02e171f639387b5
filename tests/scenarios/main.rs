//! The real function binary against the sandbox.

#[path = "../support/mod.rs"]
mod support;

mod accelerators;
mod associations;
mod crashes;
mod every_drift;
mod evidence;
mod failovers;
mod orders;
mod ownership;
mod races;
mod random;
mod random_layouts;
mod rebuilds;
mod reported;
mod sweeps;
mod unknowns;
mod writes;
