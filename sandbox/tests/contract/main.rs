//! The AWS emulation against the behaviour that AWS documents.

mod accelerator;
mod associations;
mod dynamodb;
mod estate;
mod event_history;
mod faults;
mod http_client;
mod lifecycle;
mod load_balancer_routing;
mod load_balancers;
mod observed;
mod policies;
mod recorded_shapes;
mod rules;
mod security_groups;
mod sharing;
mod snapshots;
mod tags;
mod targets;
mod trail;
mod validation;
mod wire;
