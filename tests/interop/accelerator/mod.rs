//! undrift beside the real AWS Load Balancer Controller.

mod baseline;
mod controller;
mod harness;
mod installed;
pub mod isolation;
mod own_worlds;
mod published;
mod releases;
mod repairs;
mod sweep_check;
