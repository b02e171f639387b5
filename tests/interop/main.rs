//! undrift beside the real AWS Gateway API Controller, on a real API server. See `docs/interop.md`.

#[path = "../support/mod.rs"]
mod support;
#[path = "../worlds/mod.rs"]
mod worlds;

mod census;
mod controller;
mod own_worlds;
mod published;
mod repairs;
mod replica;
mod rig;
mod soak;
mod standalone;
