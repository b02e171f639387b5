//! The real binaries against the sandbox.

#[path = "../support/mod.rs"]
mod support;

mod accelerators;
mod api_versions;
mod associations;
mod attribution;
mod cli;
mod controllers;
mod crashes;
mod every_drift;
mod evidence;
mod failovers;
mod fleet;
mod holds;
mod kept_moves;
mod last_seen;
mod load_balancers;
mod notifications;
mod older_releases;
mod orders;
mod other_owners;
mod ownership;
mod patterns;
mod permissions;
mod policy;
mod races;
mod random;
mod random_layouts;
mod real_aws;
mod rebuilds;
mod rebuilt_auth;
mod rebuilt_settings;
mod repair_limits;
mod reported;
mod speed;
mod stacks;
mod stand_in_controller;
mod stored_stack;
mod stored_table;
mod sweeps;
mod template;
mod ticks;
mod transient_failures;
mod unknowns;
mod writes;
