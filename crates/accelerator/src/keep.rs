//! The steps that write a reverted change back. Pure.

use undrift_core::{
    failure::{Failure, Result},
    model::{Difference, Finding, Path, State, parsed},
};

use crate::{
    diff::Memory,
    live::{Accelerator, Live},
    model::{Endpoint, Overrides, Ports, Tags, key},
    plan::split_membership_change,
    step::{AcceleratorEdit, GroupEdit, ListenerEdit, Step},
};

enum Edit {
    Enabled(bool),
    Tag(String, Option<String>),
    Protocol(String),
    Ports(Ports),
    Affinity(String),
    Dial(f32),
    Overrides(Overrides),
    Weight(String, Option<i32>),
    ClientIpPreservation(String, Option<bool>),
    Endpoint(String, Option<Endpoint>),
    GroupDeletion,
}

pub fn can_keep(finding: &Finding) -> bool {
    edits(finding).is_some()
}

pub fn steps(live: &Live, memory: &Memory, findings: &[Finding]) -> Result<Vec<Step>> {
    let gone = |what: &dyn std::fmt::Display| Failure::invalid(format!("{what} is gone"));
    let live = live.accelerator.as_ref().ok_or_else(|| gone(&"the accelerator"))?;
    let mut kept = live.clone();
    for finding in findings {
        let edits = edits(finding).zip(finding.resource.as_ref());
        let (edits, path) = edits.ok_or_else(|| Failure::invalid("undrift cannot write such a change back"))?;
        for edit in edits {
            apply(&mut kept, memory, path, edit).ok_or_else(|| gone(path))?;
        }
    }
    Ok(steps_between(live, &kept))
}

fn edits(finding: &Finding) -> Option<Vec<Edit>> {
    let is_a_group = finding.resource.as_ref()?.last_segment().starts_with("endpoint group ");
    if is_a_group && finding.differences.iter().any(|it| it.field == "endpoints") {
        return Some(vec![Edit::GroupDeletion]);
    }
    finding.differences.iter().map(|it| edit_of(it, finding.drift?)).collect()
}

fn edit_of(Difference { field, live, .. }: &Difference, state: State) -> Option<Edit> {
    let of_an_endpoint = field.split_once(" of ").filter(|_| !field.starts_with("tag "));
    let (name, id) = of_an_endpoint.or(field.split_once(' ')).unwrap_or((field, ""));
    Some(match name {
        "endpoint" => Edit::Endpoint(id.to_owned(), parsed(live)?),
        _ if state != State::Modified => return None,
        "enabled" => Edit::Enabled(parsed(live)?),
        // The tracking tags say whose the accelerator is.
        "tag" if ![key::CLUSTER, key::REGION, key::STACK, key::RESOURCE].contains(&id) => {
            Edit::Tag(id.to_owned(), parsed(live)?)
        }
        "protocol" => Edit::Protocol(parsed(live)?),
        "portRanges" => Edit::Ports(parsed(live)?),
        "clientAffinity" => Edit::Affinity(parsed(live)?),
        "trafficDialPercentage" => Edit::Dial(parsed(live)?),
        "portOverrides" => Edit::Overrides(parsed(live)?),
        "weight" => Edit::Weight(id.to_owned(), parsed(live)?),
        "clientIPPreservationEnabled" => Edit::ClientIpPreservation(id.to_owned(), parsed(live)?),
        _ => return None,
    })
}

/// `None` if what it is for is gone.
fn apply(accelerator: &mut Accelerator, memory: &Memory, path: &Path, edit: Edit) -> Option<()> {
    // By its path, since a revert may have recreated it under another ARN.
    let arn = memory.known.get(path).map_or("", String::as_str);
    let listener = accelerator.listeners.iter_mut().find(|it| arn.starts_with(&it.arn));
    match edit {
        Edit::Enabled(enabled) => accelerator.settings.enabled = enabled,
        Edit::Tag(name, Some(value)) => _ = accelerator.tags.insert(name, value),
        Edit::Tag(name, None) => _ = accelerator.tags.remove(&name),
        Edit::Protocol(protocol) => listener?.settings.protocol = protocol,
        Edit::Ports(ports) => listener?.settings.port_ranges = ports,
        Edit::Affinity(affinity) => listener?.settings.client_affinity = affinity,
        Edit::GroupDeletion => listener?.groups.retain(|group| group.arn != arn),
        edit => {
            let group = &mut listener?.groups.iter_mut().find(|group| group.arn == arn)?.settings;
            match edit {
                Edit::Dial(dial) => group.traffic_dial_percentage = dial,
                Edit::Overrides(overrides) => group.port_overrides = overrides,
                Edit::Weight(id, weight) => group.endpoints.get_mut(&id)?.weight = weight,
                Edit::ClientIpPreservation(id, is_on) => group.endpoints.get_mut(&id)?.preserves_client_ip = is_on,
                Edit::Endpoint(id, Some(endpoint)) => _ = group.endpoints.insert(id, endpoint),
                Edit::Endpoint(id, None) => _ = group.endpoints.remove(&id),
                _ => return None,
            }
        }
    }
    Some(())
}

fn steps_between(live: &Accelerator, kept: &Accelerator) -> Vec<Step> {
    fn changed<T: Clone + PartialEq>(kept: &T, live: &T) -> Option<T> {
        (kept != live).then(|| kept.clone())
    }
    let (arn, mut steps) = (&live.addresses.arn, Vec::new());
    let tags: Tags = kept.tags.clone().into_iter().filter(|(name, value)| live.tags.get(name) != Some(value)).collect();
    let keys = Vec::from_iter(live.tags.keys().filter(|name| !kept.tags.contains_key(*name)).cloned());
    steps.extend((!tags.is_empty()).then(|| Step::Tag { arn: arn.clone(), tags }));
    steps.extend((!keys.is_empty()).then(|| Step::Untag { arn: arn.clone(), keys }));
    let edit =
        AcceleratorEdit { enabled: changed(&kept.settings.enabled, &live.settings.enabled), ..Default::default() };
    steps.extend(edit.enabled.is_some().then(|| Step::UpdateAccelerator { arn: arn.clone(), edit }));

    for (live, kept) in live.listeners.iter().zip(&kept.listeners) {
        let [live_ports, kept_ports] =
            [live, kept].map(|it| (it.settings.protocol.clone(), it.settings.port_ranges.clone()));
        let client_affinity = changed(&kept.settings.client_affinity, &live.settings.client_affinity);
        let edit = ListenerEdit { ports: changed(&kept_ports, &live_ports), client_affinity };
        steps.extend((edit != ListenerEdit::default()).then(|| Step::UpdateListener { arn: live.arn.clone(), edit }));
        for group in &live.groups {
            let (arn, live) = (group.arn.clone(), &group.settings);
            let Some(kept) = kept.groups.iter().find(|it| it.arn == arn).map(|it| &it.settings) else {
                steps.push(Step::DeleteGroup { arn });
                continue;
            };
            let edit = GroupEdit {
                traffic_dial_percentage: changed(&kept.traffic_dial_percentage, &live.traffic_dial_percentage),
                port_overrides: changed(&kept.port_overrides, &live.port_overrides),
                endpoints: changed(&kept.endpoints, &live.endpoints),
            };
            if edit != GroupEdit::default() {
                steps.extend(split_membership_change(Step::UpdateGroup { arn, edit }, &live.endpoints));
            }
        }
    }
    steps
}
