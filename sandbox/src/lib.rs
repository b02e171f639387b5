//! A local stand-in for the AWS services and the cluster that undrift talks to.

pub mod aws;
pub mod cluster;
pub mod console;
pub mod events;
pub mod faults;
pub mod function;
mod in_process;
mod lock;
pub mod manifests;
mod process;
mod sandbox;
mod seed;
mod server;
pub mod stack;

pub use self::cluster::{Backend, Cluster};
pub use self::console::Console;
pub use self::events::Events;
pub use self::function::{Function, FunctionError};
pub use self::in_process::InProcess;
pub use self::sandbox::{Mode, Options, Sandbox};
