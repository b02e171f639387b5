//! The templates' event patterns, judged by quamina, which needs no Java. `tests/e2e` asks AWS's own matcher.

use std::fs;

use quamina::Quamina;
use serde_json::json;

use crate::support::{
    in_repository,
    patterns::{
        Case, Patterns, deployed, hand_changes, patterns, service_events_and_published_records, trusting,
        unwanted_events,
    },
};

const ISSUER: &str = "/detail/userIdentity/sessionContext/sessionIssuer/arn";

#[track_caller]
fn assert_matches(patterns: Patterns, cases: &[Case]) {
    let mut matcher = Quamina::new();
    for (name, pattern) in patterns {
        // A list is an "or" to EventBridge, but quamina honours `exists` only when it stands alone.
        for alternative in pattern.pointer(ISSUER).unwrap().as_array().unwrap() {
            let mut pattern = pattern.clone();
            *pattern.pointer_mut(ISSUER).unwrap() = json!([alternative]);
            matcher.add_pattern(name, &pattern.to_string()).unwrap();
        }
    }
    for (event, expected) in cases {
        let mut matching = matcher.matches_for_event(event.to_string().as_bytes()).unwrap();
        matching.sort_unstable();
        assert_eq!(matching, *expected, "{event}");
    }
}

#[test]
fn every_mutating_operation_gets_through_from_every_shape_of_identity() {
    let cases = hand_changes();
    assert_matches(deployed(), &cases);
    assert_matches(trusting(""), &cases);
}

#[test]
fn service_events_and_the_records_in_awss_guides_get_through() {
    assert_matches(deployed(), &service_events_and_published_records());
}

#[test]
fn our_own_calls_the_controllers_failed_ones_and_other_events_do_not() {
    assert_matches(deployed(), &unwanted_events());
}

#[test]
fn each_pattern_fits_the_size_limit_with_as_many_roles_as_the_parameter_takes() {
    let template = fs::read_to_string(in_repository("infra/template.yaml")).unwrap();
    let longest: usize = template.split_once("MaxLength: ").unwrap().1.lines().next().unwrap().parse().unwrap();
    // Short ARNs cost the most, in quotes.
    let shortest = "arn:aws:iam::111122223333:role/a";
    let controllers = vec![shortest; (longest + 1) / (shortest.len() + 1)].join(",");
    let own_role = format!("arn:aws-us-gov:iam::111122223333:role/{}", "x".repeat(64));
    for (name, pattern) in patterns(&own_role, &format!("{controllers:a<longest$}")) {
        assert!(pattern.to_string().len() <= 2048, "{name} has {} characters", pattern.to_string().len());
    }
}
