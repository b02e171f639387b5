//! undrift beside the real AWS Load Balancer Controller.

mod baseline;
mod census;
mod controller;
mod isolation;
mod own_worlds;
mod published;
mod repairs;
mod rig;
