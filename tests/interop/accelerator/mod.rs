//! undrift beside the real AWS Load Balancer Controller.

mod baseline;
pub mod controller;
mod harness;
pub mod installed;
pub mod isolation;
mod own_worlds;
mod published;
mod releases;
mod repairs;
mod sweep_check;
