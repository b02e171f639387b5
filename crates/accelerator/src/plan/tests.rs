//! Which steps are planned, and in what order, when there are several drifts.

use undrift_core::{
    domain::Attempt,
    failure::{Failure, FailureKind},
    model::{Class, State},
};

use crate::fixture::Scenario;

const NO_STEPS: [&str; 0] = [];

#[test]
fn a_drift_that_is_not_permitted_gets_no_step() {
    let mut scenario = Scenario::after(|it| {
        it.accelerator().settings.enabled = false;
        it.group("eu-west-1").settings.traffic_dial_percentage = 50.0;
    });
    let (enable, dial) =
        ("set enabled to true on accelerator-1", "set trafficDialPercentage to 100 on group-eu-west-1");
    assert_eq!(scenario.steps(|_| true), [enable, dial]);
    assert_eq!(scenario.steps(|drift| drift.class != Class::Traffic), [enable]);
    assert_eq!(scenario.steps(|_| false), NO_STEPS);
}

#[test]
fn an_extra_listener_that_is_not_in_the_way_is_deleted_last() {
    let mut scenario = Scenario::after(|it| {
        it.listener().settings.client_affinity = "SOURCE_IP".to_owned();
        it.add_extra_listener("UDP", 53);
    });
    let affinity = "set clientAffinity to NONE on listener-1";
    assert_eq!(scenario.steps(|_| true), [affinity, "delete group-extra", "delete listener-extra"]);
}

#[test]
fn an_extra_listener_stays_until_the_missing_one_is_back_unless_a_quota_forbids_that() {
    let mut scenario = Scenario::after(|it| {
        it.accelerator().listeners.clear();
        it.add_extra_listener("UDP", 53);
    });
    let create = "create the listener TCP:443 on accelerator-1";
    assert_eq!(scenario.steps(|_| true), [create]);

    let step = scenario.diff()[0].step().unwrap().clone();
    scenario
        .attempts
        .push(Attempt { step, result: Err(Failure { kind: FailureKind::OverQuota, message: String::new() }) });
    assert_eq!(scenario.steps(|_| true), ["delete group-extra", "delete listener-extra", create]);
}

#[test]
fn a_dial_is_raised_only_once_its_group_has_an_endpoint() {
    let mut scenario = Scenario::after(|it| {
        it.group("eu-west-1").settings.endpoints.clear();
        it.group("eu-west-1").settings.traffic_dial_percentage = 0.0;
    });
    let add = "add the endpoints lb-c (weight 128) to group-eu-west-1";
    assert_eq!(scenario.steps(|_| true), [add, "set trafficDialPercentage to 100 on group-eu-west-1"]);
    assert_eq!(scenario.steps(|drift| drift.class == Class::Traffic), NO_STEPS);
}

#[test]
fn an_extra_endpoint_is_removed_only_in_the_call_that_restores_the_missing_one() {
    let mut scenario = Scenario::after(|it| {
        let endpoints = &mut it.group("eu-west-1").settings.endpoints;
        let settings = endpoints.remove("lb-c").unwrap();
        endpoints.insert("lb-extra".to_owned(), settings);
    });
    let replace = "set endpoints to lb-c (weight 128) on group-eu-west-1";
    assert_eq!(scenario.steps(|_| true), [replace]);
    assert_eq!(scenario.steps(|drift| drift.state == State::Extra), NO_STEPS);
}
