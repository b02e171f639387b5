//! The declared and the live value of each field that `diff` compares, under the name that it gives the field. Pure.

use undrift_core::{
    domain::DomainMemory,
    model::{Fields, Values},
};

use crate::{
    desired::{self, Desired},
    diff::{Memory, group_path, listener_path, root},
    live::{self, Live},
    model::{AcceleratorSettings, Endpoint, GroupSettings, ListenerSettings, Overrides, dial_as_json},
};

pub fn fields(desired: &Desired, live: &Live, memory: &Memory) -> Fields {
    let (mut fields, ids_by_path) = (Fields::default(), memory.ids_by_path());
    let live_groups = || live.accelerator.iter().flat_map(|it| &it.listeners).flat_map(|listener| &listener.groups);
    let values = of_accelerator(&desired.settings).with_tags(&desired.other_tags).with_tags(&desired.tracking_tags);
    fields.declare(root(), values.with("ipAddresses", &desired.byoip));
    for listener in &desired.listeners {
        let path = listener_path(&listener.settings);
        for group in &listener.groups {
            let path = group_path(&path, &group.region);
            let found = live_groups().find(|found| ids_by_path.get(&path) == Some(&found.arn));
            fields.declare(path, declared_group(group, found));
        }
        fields.declare(path, of_listener(&listener.settings));
    }

    let Some(live) = &live.accelerator else { return fields };
    let values = of_accelerator(&live.settings).with_tags(&live.tags).with("ipAddresses", &live.addresses.ips);
    fields.observe(&ids_by_path, &live.addresses.arn, values);
    for listener in &live.listeners {
        fields.observe(&ids_by_path, &listener.arn, of_listener(&listener.settings));
    }
    live_groups().for_each(|group| fields.observe(&ids_by_path, &group.arn, live_group(&group.settings)));
    fields
}

fn of_accelerator(settings: &AcceleratorSettings) -> Values {
    let values = Values::default().with("name", &settings.name).with_plain("enabled", settings.enabled);
    values.with("ipAddressType", &settings.ip_address_type)
}

fn of_listener(settings: &ListenerSettings) -> Values {
    let values = Values::default().with("ports", (&settings.protocol, &settings.port_ranges));
    values.with_plain("clientAffinity", &settings.client_affinity)
}

fn declared_group(group: &desired::Group, live: Option<&live::Group>) -> Values {
    let mut values = of_group(group.dial.into(), &group.port_overrides);
    for (id, endpoint) in group.endpoints().unwrap_or_default() {
        let found = live.and_then(|live| live.settings.endpoints.get(&id));
        // Adding it again writes its settings too, so it has agreed only if they have.
        values = values.with(&format!("endpoint {id}"), (endpoint, found.is_none_or(|found| *found == endpoint)));
        // The settings of a missing endpoint are not compared, so they must not be recorded as in sync.
        if found.is_some() {
            values = with_settings(values, &id, &endpoint);
        }
    }
    values
}

fn live_group(group: &GroupSettings) -> Values {
    let mut values = of_group(group.traffic_dial_percentage, &group.port_overrides);
    for (id, endpoint) in &group.endpoints {
        values = with_settings(values.with(&format!("endpoint {id}"), true), id, endpoint);
    }
    values
}

fn of_group(dial: f32, overrides: &Overrides) -> Values {
    Values::default()
        .with("trafficDialPercentage", dial)
        .shown_as("trafficDialPercentage", dial_as_json(dial))
        .with_plain("portOverrides", overrides)
}

fn with_settings(values: Values, id: &str, endpoint: &Endpoint) -> Values {
    let values = values.with_plain(&format!("weight of {id}"), endpoint.weight);
    values.with(&format!("clientIPPreservationEnabled of {id}"), endpoint.preserves_client_ip)
}
