//! undrift beside the real controllers, on a real API server. See `docs/internals/interop.md`.

#[path = "../support/mod.rs"]
mod support;
#[path = "../worlds/mod.rs"]
mod worlds;

mod accelerator;
mod baseline;
mod controller;
mod harness;
mod installed;
mod load_balancer;
mod own_worlds;
mod process;
mod published;
mod releases;
mod repairs;
mod replica;
mod soak;
mod standalone;
mod sweep_check;
