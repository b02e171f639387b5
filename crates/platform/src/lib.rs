//! The I/O that all domains share: AWS clients, Kubernetes, the table and notifications. It decides nothing.

pub mod aws;
pub mod clock;
pub mod cluster;
pub mod event_history;
pub mod notify;
pub mod queue;
pub mod rate_limit;
pub mod settings;
pub mod shared;
pub mod store;
