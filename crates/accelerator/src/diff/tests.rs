//! One hand change in each test, with the drifts and the steps that it leads to.

use insta::assert_snapshot;
use undrift_core::domain::Attempt;

use super::Memory;
use crate::{
    desired::Resolution,
    fixture::{CONTROLLER_WAIT, Scenario, check},
    model::{Ports, key},
};

#[test]
fn an_accelerator_in_sync_has_no_drift_whatever_its_health_checks() {
    assert_eq!(check(|_| {}), "");
    assert_eq!(check(|it| it.group("us-east-1").settings.health_check.port = Some(8080)), "");
}

#[test]
fn a_lowered_dial_is_a_traffic_move() {
    let report = check(|it| it.group("us-east-1").settings.traffic_dial_percentage = 0.0);
    assert_snapshot!(report, @"
    modified traffic: accelerator > listener TCP:443 > endpoint group us-east-1 > trafficDialPercentage [traffic move]
    1. set trafficDialPercentage to 100 on group-us-east-1
    ");
}

#[test]
fn a_weight_is_restored_with_the_whole_list_of_endpoints() {
    let report = check(|it| it.group("us-east-1").settings.endpoints.get_mut("lb-a").unwrap().weight = Some(0));
    assert_snapshot!(report, @r#"
    modified traffic: accelerator > listener TCP:443 > endpoint group us-east-1 > weight of lb-a [traffic move]
    1. set endpoints to lb-a (weight 128), lb-b (weight 128) on group-us-east-1
    "#);
}

#[test]
fn a_missing_endpoint_is_added_without_writing_the_others() {
    let report = check(|it| _ = it.group("us-east-1").settings.endpoints.remove("lb-a"));
    assert_snapshot!(report, @r#"
    missing targets: accelerator > listener TCP:443 > endpoint group us-east-1 > endpoint lb-a [traffic move]
    1. add the endpoints lb-a (weight 128) to group-us-east-1
    "#);
}

#[test]
fn a_missing_group_is_created_with_its_endpoints() {
    let report = check(|it| _ = it.listener().groups.pop());
    assert_snapshot!(report, @r#"
    missing routing: accelerator > listener TCP:443 > endpoint group eu-west-1 [traffic move]
    1. create the endpoint group for eu-west-1 on listener-1 with dial 100; endpoints lb-c (weight 128)
    "#);
}

#[test]
fn a_missing_listener_is_one_drift_and_its_groups_wait_for_it() {
    let report = check(|it| it.accelerator().listeners.clear());
    assert_snapshot!(report, @"
    missing routing: accelerator > listener TCP:443
    1. create the listener TCP:443 on accelerator-1
    ");
}

#[test]
fn an_extra_listener_on_the_declared_ports_is_deleted_first() {
    let report = check(|it| {
        it.listener().settings.port_ranges = Ports([(8443, 8443)].into());
        it.add_extra_listener("TCP", 443);
    });
    assert_snapshot!(report, @r#"
    modified routing: accelerator > listener TCP:443 > ports
    extra routing: accelerator > extra listener TCP:443
    1. delete group-extra
    2. delete listener-extra
    3. set portRanges to TCP:443 on listener-1
    "#);
}

#[test]
fn a_disabled_accelerator_is_a_traffic_move() {
    let report = check(|it| it.accelerator().settings.enabled = false);
    assert_snapshot!(report, @"
    modified routing: accelerator > enabled [traffic move]
    1. set enabled to true on accelerator-1
    ");
}

#[test]
fn a_move_away_from_an_unhealthy_or_deleted_endpoint_is_a_dead_end() {
    let report = check(|it| {
        it.group("eu-west-1").settings.traffic_dial_percentage = 0.0;
        it.group("eu-west-1").unhealthy.insert("lb-c".to_owned());
    });
    assert_eq!(
        report,
        "modified traffic: accelerator > listener TCP:443 > endpoint group eu-west-1 > trafficDialPercentage [dead end: the endpoint lb-c is unhealthy]"
    );
    let report = check(|it| {
        it.group("us-east-1").settings.endpoints.remove("lb-a");
        it.live.gone_load_balancers.insert("lb-a".to_owned());
    });
    assert_snapshot!(report, @"
    missing targets: accelerator > listener TCP:443 > endpoint group us-east-1 > endpoint lb-a [dead end: the load balancer lb-a is gone]
    modified targets: accelerator > load balancer lb-a [Report]
    ");
}

#[test]
fn one_healthy_endpoint_is_enough_to_raise_a_dial() {
    let report = check(|it| {
        it.group("us-east-1").settings.traffic_dial_percentage = 0.0;
        it.group("us-east-1").unhealthy.insert("lb-a".to_owned());
    });
    assert_snapshot!(report, @"
    modified traffic: accelerator > listener TCP:443 > endpoint group us-east-1 > trafficDialPercentage [traffic move]
    1. set trafficDialPercentage to 100 on group-us-east-1
    ");
}

#[test]
fn a_failed_lookup_leaves_the_group_unknown_and_unwritten() {
    let report = check(|it| {
        it.desired.listeners[0].groups[0].members[0].resolution = Resolution::LookupFailed("denied".to_owned());
        it.group("us-east-1").settings.traffic_dial_percentage = 0.0;
    });
    assert_eq!(report, "modified targets: accelerator > listener TCP:443 > endpoint group us-east-1 [Unknown]");
}

#[test]
fn a_stripped_tracking_tag_is_restored_only_on_an_accelerator_that_was_seen() {
    let report = check(|it| _ = it.accelerator().tags.remove(key::CLUSTER));
    assert_snapshot!(report, @"
    modified tags: accelerator > tag elbv2.k8s.aws/cluster
    1. set the tags elbv2.k8s.aws/cluster on accelerator-1
    ");
    let report = check(|it| {
        it.accelerator().tags.remove(key::CLUSTER);
        it.memory = Memory::default();
    });
    assert_eq!(report, "modified tags: accelerator [Blocked]");
}

#[test]
fn a_deleted_accelerator_is_never_created_and_its_controller_is_woken_once() {
    let mut scenario = Scenario::after(|it| it.live.accelerator = None);
    assert_snapshot!(scenario.report(), @"
    missing routing: accelerator
    1. annotate globalaccelerator/shop/web to wake its controller
    ");

    let step = scenario.diff()[0].step().unwrap().clone();
    scenario.attempts.push(Attempt { step, result: Ok(None) });
    assert_eq!(scenario.report(), "missing routing: accelerator [Requested]");

    scenario.attempts.clear();
    scenario.now += CONTROLLER_WAIT;
    assert_eq!(scenario.report(), "missing routing: accelerator [Failed]");
}
