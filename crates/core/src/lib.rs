//! undrift's data and decisions. Nothing here does I/O or reads a clock.
//!
//! Each module imports only from those listed before it in `docs/internals/architecture.md`. Start at [`check`].

pub mod arn;
pub mod check;
pub mod cloudtrail;
pub mod decide;
pub mod digest;
pub mod domain;
pub mod evidence;
pub mod failure;
pub mod forecast;
pub mod kubernetes;
pub mod model;
pub mod policy;
pub mod record;
pub mod report;
pub mod sweep;
pub mod text;
pub mod time;
pub mod yaml;

#[doc(hidden)]
pub use inventory;
