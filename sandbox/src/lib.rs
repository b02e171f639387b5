//! A local stand-in for the AWS services and the cluster that undrift talks to.

pub mod aws;
pub mod cluster;
pub mod console;
pub mod faults;
pub mod function;
mod in_process;
mod kinds;
mod load_balancer_controller;
mod lock;
pub mod manifests;
mod mode;
mod process;
mod sandbox;
mod seed;
mod server;
pub mod stack;
pub mod template;

pub use self::cluster::{Backend, Cluster};
pub use self::console::Console;
pub use self::function::{Events, Function, FunctionError, TickQueue};
pub use self::in_process::InProcess;
pub use self::load_balancer_controller::LoadBalancerController;
pub use self::mode::Mode;
pub use self::sandbox::{Options, Sandbox};
pub use self::seed::describe::describe_accelerators;
