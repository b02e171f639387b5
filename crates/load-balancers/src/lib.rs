//! The ALBs and NLBs of the AWS Load Balancer Controller.
//!
//! undrift does not work out what that controller builds. It remembers what it last saw after the controller's own
//! writes, and has a hand change put back by waking the controller. It never writes to AWS.
//!
//! Start at `domain`. A check goes through `objects` (reads the cluster), `aws` (reads AWS) and `diff`, which does no I/O.

mod aws;
mod cloudtrail;
mod commands;
mod diff;
mod domain;
mod fields;
mod objects;
mod part;
mod passes;
mod readable;

pub use domain::LoadBalancers;
