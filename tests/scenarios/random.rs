//! For random routes and random sequences of hand changes, one repair converges and the next plan is empty.

use proptest::{
    collection::vec,
    option,
    prelude::*,
    sample::{Index, select},
};
use serde_json::{Value, json};
use undrift_sandbox::{Console, aws::Quotas};

use crate::{
    orders::SERVICE,
    support::{World, check_property, fixture, forward, respond, rule_for, tag_key},
};

const BACKENDS: [&str; 4] = ["orders", "orders-next", "third", "absent"];

#[derive(Clone, Debug)]
struct Route {
    is_grpc: bool,
    has_two_listeners: bool,
    rules: Vec<Rule>,
    first_priority: Option<u8>,
}

#[derive(Clone, Debug)]
struct Rule {
    is_exact: bool,
    headers: usize,
    /// One for each backend that it uses.
    weights: [Option<u16>; 4],
}

macro_rules! moves {
    ($($name:ident)*) => {
        #[derive(Clone, Copy, Debug)]
        enum ChangeKind { $($name,)* }

        impl ChangeKind {
            const ALL: &[Self] = &[$(Self::$name,)*];
        }
    };
}

moves! {
    Reweigh Rematch Reprioritise SwapPriorities DeleteRule AddRule CopyRule SetDefaultAction DeleteListener
    AddListener SetHealthCheck Deregister Register DeleteGroup Tag Untag Dissociate DeleteService
}

/// A kind of change, the index of the resource to change, and a number for any other choice.
type HandChange = (ChangeKind, Index, u16);

fn routes() -> impl Strategy<Value = Route> {
    let weights = proptest::array::uniform4(option::weighted(0.45, select(&[0, 1, 10, 999][..])));
    let rule = (any::<bool>(), 0..3usize, weights).prop_map(|(is_exact, headers, weights)| Rule {
        is_exact,
        headers,
        weights,
    });
    (any::<bool>(), any::<bool>(), vec(rule, 1..7), option::of(1..90u8)).prop_map(
        |(is_grpc, has_two_listeners, rules, first_priority)| Route {
            is_grpc,
            has_two_listeners,
            rules,
            first_priority,
        },
    )
}

fn hand_changes() -> impl Strategy<Value = Vec<HandChange>> {
    vec((select(ChangeKind::ALL), any::<Index>(), 1..12u16), 1..9)
}

fn manifests(route: &Route) -> Vec<Value> {
    let mut objects = fixture("orders");
    let listener = |port| json!({"name": format!("l{port}"), "protocol": "HTTPS", "port": port});
    objects[0]["spec"]["listeners"] =
        [443, 8443][..=usize::from(route.has_two_listeners)].iter().map(listener).collect();
    let mut third = objects[3].clone();
    third["metadata"]["name"] = "third".into();
    objects.push(third);

    let rule = |(index, rule): (usize, &Rule)| {
        let headers: Value =
            (0..rule.headers).map(|header| json!({"name": format!("x-{header}"), "value": "on"})).collect();
        let matcher = match route.is_grpc {
            true => {
                json!({
                    "headers": headers,
                    "method": {"service": format!("s{index}"), "method": rule.is_exact.then_some("Get")},
                })
            }
            false => {
                json!({
                    "headers": headers,
                    "path": {"type": if rule.is_exact { "Exact" } else { "PathPrefix" }, "value": format!("/{index}")},
                })
            }
        };
        let backends = BACKENDS
            .iter()
            .zip(rule.weights)
            .filter_map(|(name, weight)| Some(json!({"name": name, "port": 80, "weight": weight?})));
        json!({"matches": [matcher], "backendRefs": Value::from_iter(backends)})
    };
    objects[1]["kind"] = if route.is_grpc { "GRPCRoute" } else { "HTTPRoute" }.into();
    objects[1]["spec"]["rules"] = route.rules.iter().enumerate().map(rule).collect();
    objects[1]["metadata"]["annotations"] = json!({tag_key("tags"): "team=shop"});
    if let Some(priority) = route.first_priority {
        objects[1]["metadata"]["annotations"][tag_key(&format!("rule-{}-priority", route.rules.len() - 1))] =
            priority.to_string().into();
    }
    objects
}

/// Does nothing if there is no such resource, or if Lattice refuses.
fn make(aws: &Console, (kind, index, number): HandChange) -> Option<()> {
    let pick = |items: Vec<Value>| (!items.is_empty()).then(|| index.get(&items).clone());
    let service = || pick(aws.list("ListServices", json!({})));
    let group = || pick(aws.list("ListTargetGroups", json!({})));
    let listener = || pick(aws.list_under("ListListeners", &service()?));
    let rule = || pick(aws.rules(&listener()?));
    let association = || pick(aws.list_under("ListServiceNetworkServiceAssociations", &service()?));
    let anything = || [service(), listener(), rule(), group(), association()][usize::from(number) % 5].clone();
    let edit = |operation, resource: Value, input| aws.try_edit(operation, &resource, input).ok().map(drop);
    match kind {
        ChangeKind::Reweigh => edit("UpdateRule", rule()?, json!({"action": forward(&[(&group()?, number)])})),
        ChangeKind::Rematch => edit("UpdateRule", rule()?, json!({"match": aws.rules(&listener()?)[0]["match"]})),
        ChangeKind::Reprioritise => edit("UpdateRule", rule()?, json!({"priority": number * number})),
        ChangeKind::SwapPriorities => {
            let (a, b) = (rule()?, aws.rules(&listener()?).pop()?);
            let moves = [(&a, &b), (&b, &a)]
                .map(|(rule, other)| json!({"ruleIdentifier": rule["id"], "priority": other["priority"]}));
            edit("BatchUpdateRule", listener()?, json!({"rules": moves}))
        }
        ChangeKind::DeleteRule => edit("DeleteRule", rule()?, json!({})),
        ChangeKind::AddRule => edit("CreateRule", listener()?, rule_for("/added", number)),
        ChangeKind::CopyRule => {
            let mut copy = rule_for("/", number);
            copy["match"] = rule()?["match"].take();
            edit("CreateRule", listener()?, copy)
        }
        ChangeKind::SetDefaultAction => {
            edit("UpdateListener", listener()?, json!({"defaultAction": forward(&[(&group()?, 1)])}))
        }
        ChangeKind::DeleteListener => edit("DeleteListener", listener()?, json!({})),
        ChangeKind::AddListener => {
            let port = [443, 8443, 9000][usize::from(number) % 3];
            edit(
                "CreateListener",
                service()?,
                json!({
                    "name": format!("by-hand-{port}"),
                    "protocol": "HTTP",
                    "port": port,
                    "defaultAction": respond(500),
                }),
            )
        }
        ChangeKind::SetHealthCheck => {
            edit("UpdateTargetGroup", group()?, json!({"healthCheck": {"enabled": number % 3 != 0, "port": number}}))
        }
        ChangeKind::Deregister => {
            edit("DeregisterTargets", group()?, json!({"targets": [pick(aws.targets(&group()?))?]}))
        }
        ChangeKind::Register => {
            edit("RegisterTargets", group()?, json!({"targets": [{"id": format!("10.99.0.{number}")}]}))
        }
        ChangeKind::DeleteGroup => {
            let group = group()?;
            let forwards = |action: &Value| action.to_string().contains(group["id"].as_str().unwrap());
            for listener in service().map(|service| aws.list_under("ListListeners", &service)).unwrap_or_default() {
                edit("UpdateListener", listener.clone(), json!({"defaultAction": respond(404)}));
                aws.rules(&listener)
                    .into_iter()
                    .filter(|rule| forwards(&rule["action"]))
                    .for_each(|rule| _ = edit("DeleteRule", rule, json!({})));
            }
            aws.delete_group(&group);
            Some(())
        }
        ChangeKind::Tag => {
            edit("TagResource", anything()?, json!({"tags": {(["team", "stray"][usize::from(number) % 2]): "by hand"}}))
        }
        ChangeKind::Untag => {
            edit("UntagResource", anything()?, json!({"tagKeys": ["team", tag_key("ManagedBy"), tag_key("RouteName")]}))
        }
        ChangeKind::Dissociate => edit("DeleteServiceNetworkServiceAssociation", association()?, json!({})),
        ChangeKind::DeleteService => service().map(|_| aws.delete_service(SERVICE)),
    }
}

async fn converges(route: &Route, changes: &[HandChange], events_arrive: bool) {
    let mut options = World::options();
    options.aws.quotas = Quotas::raised();
    let world = World::converged_with(options, manifests(route)).await.without_repair_limits().await;
    let declared = world.operator.normalized_state();
    for change in changes {
        make(&world.operator, *change);
        world.aws.settle();
    }
    let is_changed = world.operator.normalized_state() != declared;

    let mark = world.mark();
    let report = if events_arrive { world.deliver().await } else { world.sweep().await };
    world.assert_state_is(&declared, &format!("{report:?}"));
    assert!(
        !is_changed || report.outcomes().iter().any(|(_, outcome)| ["repaired", "replaced"].contains(outcome)),
        "{report:?}"
    );
    assert_eq!(world.refused_since(mark), []);
    world.assert_sweep_is_clean().await;
}

#[test]
fn the_events_alone_converge() {
    check_property(1, 24, (routes(), hand_changes()), async |(route, changes)| converges(&route, &changes, true).await);
}

#[test]
fn one_sweep_converges() {
    check_property(2, 12, (routes(), hand_changes()), async |(route, changes)| {
        converges(&route, &changes, false).await
    });
}
