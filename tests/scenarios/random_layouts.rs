//! For random desired and live layouts of listeners, ports and overrides, AWS refuses no step and the next plan is
//! empty.

use std::collections::BTreeSet;

use proptest::{collection::vec, prelude::*};
use serde_json::{Value, json};
use undrift_sandbox::faults::{Effect, Fault};
use undrift_sandbox::{Console, aws::REGION};

use crate::support::{
    World,
    accelerator_changes::{WEB, edit, ranges},
    check_property,
};

/// Few ports, so that listeners and overrides often conflict.
const PORTS: u16 = 9;
const REGIONS: [&str; 2] = [REGION, "eu-west-1"];

#[derive(Clone, Debug)]
struct Listener {
    protocol: &'static str,
    ranges: Vec<(u16, u16)>,
    /// For each Region, the overrides of its group if it has one.
    groups: [Option<Vec<(u16, u16)>>; 2],
}

/// Which of its listener's ports each is for, and its endpoint port.
type DrawnOverrides = Vec<(usize, u16)>;

/// Draws freely, and then drops whatever would break one of AWS's rules.
fn layouts() -> impl Strategy<Value = Vec<Listener>> {
    let group = proptest::option::weighted(0.7, vec((0..4usize, 1..=PORTS + 2), 0..3));
    let listener = (prop::bool::weighted(0.7), vec((1..=PORTS, 0..2u16), 1..3), [group.clone(), group]);
    vec(listener, 1..5).prop_map(|drawn| {
        let mut listened = BTreeSet::new();
        let mut listeners = Vec::new();
        for (is_tcp, drawn_ranges, groups) in drawn {
            let protocol = if is_tcp { "TCP" } else { "UDP" };
            let mut ranges: Vec<(u16, u16)> =
                drawn_ranges.into_iter().map(|(from, more)| (from, from + more)).collect();
            ranges.retain(|&(from, to)| {
                let is_free = (from..=to).all(|port| !listened.contains(&(protocol, port)));
                listened.extend((from..=to).filter(|_| is_free).map(|port| (protocol, port)));
                is_free
            });
            if !ranges.is_empty() {
                listeners.push((protocol, ranges, groups));
            }
        }
        let mut used: BTreeSet<u16> = listened.into_iter().map(|(_, port)| port).collect();
        let finish = |(protocol, ranges, groups): (_, Vec<(u16, u16)>, [Option<DrawnOverrides>; 2])| {
            let own: Vec<u16> = ranges.iter().flat_map(|&(from, to)| from..=to).collect();
            let groups = groups.map(|drawn| {
                let mut overridden = BTreeSet::new();
                let overrides = drawn?.into_iter().map(|(index, to)| (own[index % own.len()], to));
                Some(overrides.filter(|(from, to)| overridden.insert(*from) && used.insert(*to)).collect())
            });
            Listener { protocol, ranges, groups }
        };
        listeners.into_iter().map(finish).collect()
    })
}

fn groups(listener: &Listener) -> impl Iterator<Item = (&str, &Vec<(u16, u16)>)> {
    REGIONS.into_iter().zip(&listener.groups).filter_map(|(region, overrides)| Some((region, overrides.as_ref()?)))
}

fn manifest(layout: &[Listener]) -> Value {
    let listener = |listener: &Listener| {
        let group = |(region, overrides): (&str, &Vec<(u16, u16)>)| {
            json!({
                "region": region,
                "portOverrides": Value::from_iter(overrides.iter().map(|(from, to)| json!({"listenerPort": from, "endpointPort": to}))),
            })
        };
        let ranges = listener.ranges.iter().map(|(from, to)| json!({"fromPort": from, "toPort": to}));
        json!({
            "protocol": listener.protocol,
            "portRanges": Value::from_iter(ranges),
            "endpointGroups": Value::from_iter(groups(listener).map(group)),
        })
    };
    json!({
        "apiVersion": "aga.k8s.aws/v1beta1",
        "kind": "GlobalAccelerator",
        "metadata": {"namespace": "edge", "name": "web"},
        "spec": {"listeners": Value::from_iter(layout.iter().map(listener))},
    })
}

/// Keeps the first `reused` listeners, so that some that undrift knows end up on other ports.
fn rearrange(aws: &Console, layout: &[Listener], reused: usize) {
    let accelerator = aws.accelerator(WEB);
    let mut kept = aws.ga_listeners(&accelerator);
    kept.split_off(reused.min(layout.len()).min(kept.len()))
        .iter()
        .for_each(|listener| aws.delete_ga_listener(listener));
    for (listener, spare) in kept.iter().zip(1000..) {
        for group in aws.endpoint_groups(listener) {
            edit(aws, "DeleteEndpointGroup", &group, json!({}));
        }
        edit(aws, "UpdateListener", listener, json!({"PortRanges": ranges(&[(spare, spare)])}));
    }
    for wanted in layout {
        let settings = json!({"Protocol": wanted.protocol, "PortRanges": ranges(&wanted.ranges)});
        let listener = match kept.pop() {
            Some(listener) => edit(aws, "UpdateListener", &listener, settings),
            None => edit(aws, "CreateListener", &accelerator, settings),
        };
        for (region, overrides) in groups(wanted) {
            let overrides: Value =
                overrides.iter().map(|(from, to)| json!({"ListenerPort": from, "EndpointPort": to})).collect();
            edit(
                aws,
                "CreateEndpointGroup",
                &listener["Listener"],
                json!({"EndpointGroupRegion": region, "PortOverrides": overrides}),
            );
        }
    }
}

#[test]
fn any_layout_is_reached_with_no_step_refused() {
    check_property(3, 60, (layouts(), layouts(), 0..5usize), async |(desired, live, reused)| {
        let world = World::converged(vec![manifest(&desired)]).await;
        let declared = world.operator.normalized_state();
        rearrange(&world.operator, &live, reused);
        // At 2 requests a second, the event history would take most of the time.
        world.faults.add(Fault::new(Effect::Error(403)).operation("LookupEvents"));
        let report = world.sweep().await;
        world.assert_state_is(&declared, &format!("{report:?}"));
        assert_eq!(world.refused_since(0), []);
        world.assert_sweep_is_clean().await;
    });
}
