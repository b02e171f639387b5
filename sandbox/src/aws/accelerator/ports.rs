//! Port ranges and port overrides, and the rules that hold between all those of one accelerator.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::accelerators::Accelerator;
use super::{errors, first_repeated};
use crate::aws::ApiError;
use crate::aws::input::Input;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PortRange {
    pub from_port: u16,
    pub to_port: u16,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
#[serde(rename_all = "PascalCase")]
pub struct PortOverride {
    listener_port: u16,
    endpoint_port: u16,
}

pub fn read_ranges(input: Input) -> Result<Option<Vec<PortRange>>, ApiError> {
    let ranges: Option<Vec<PortRange>> = input.list("PortRanges", 1..=10)?;
    for &PortRange { from_port, to_port } in ranges.iter().flatten() {
        input.ensure(from_port > 0 && to_port > 0, "PortRanges", "must have ports from 1 to 65535")?;
        if from_port > to_port {
            return Err(errors::refusal("InvalidPortRange", format!("{from_port}-{to_port} ends before it starts")));
        }
    }
    Ok(ranges)
}

pub fn read_overrides(input: Input) -> Result<Option<Vec<PortOverride>>, ApiError> {
    let overrides: Option<Vec<PortOverride>> = input.list("PortOverrides", 0..=10)?;
    let all = || overrides.iter().flatten();
    let in_range = all().all(|it| it.listener_port > 0 && it.endpoint_port > 0);
    input.ensure(in_range, "PortOverrides", "must have ports from 1 to 65535")?;
    let repeated =
        first_repeated(all().map(|it| it.listener_port)).or(first_repeated(all().map(|it| it.endpoint_port)));
    match repeated {
        Some(port) => Err(input.invalid("PortOverrides", format_args!("must not repeat the port {port}"))),
        None => Ok(overrides),
    }
}

/// Describes the first rule that is broken. Any call that would break one is refused, on a listener or on a group.
pub fn check(accelerator: &Accelerator) -> Result<(), String> {
    check_ranges(accelerator)?;
    check_overrides(accelerator)
}

fn check_ranges(accelerator: &Accelerator) -> Result<(), String> {
    let listeners = accelerator.listeners.values();
    let mut ranges: Vec<_> = listeners.flat_map(|it| it.ranges.iter().map(|&range| (it.protocol, range))).collect();
    ranges.sort();
    for (&(protocol, lower), &(next_protocol, upper)) in ranges.iter().zip(ranges.iter().skip(1)) {
        if protocol == next_protocol && upper.from_port <= lower.to_port {
            return Err(format!("Port {} is in two port ranges of one protocol", upper.from_port));
        }
    }
    Ok(())
}

fn check_overrides(accelerator: &Accelerator) -> Result<(), String> {
    let mut users = BTreeMap::new();
    for (arn, listener) in &accelerator.listeners {
        for &PortOverride { listener_port, endpoint_port } in listener.groups.values().flat_map(|it| &it.overrides) {
            if !listener.listens_on(listener_port) {
                return Err(format!("The overridden port {listener_port} is outside the port ranges of its listener"));
            }
            if accelerator.listeners.values().any(|any| any.listens_on(endpoint_port)) {
                return Err(format!("The endpoint port {endpoint_port} of an override is in a listener's port range"));
            }
            // Unknown: whether this holds only within one Region. Here it holds across all.
            if users.insert(endpoint_port, arn).is_some_and(|other| other != arn) {
                return Err(format!("The endpoint port {endpoint_port} is in overrides under two listeners"));
            }
        }
    }
    Ok(())
}
