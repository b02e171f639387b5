//! The product's desired state as JSON, from which the sandbox builds its worlds.

mod accelerator;
mod lattice;

pub use self::{accelerator::describe_accelerators, lattice::describe_desired};
