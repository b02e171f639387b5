//! Target groups, their health checks and their targets.

use serde_json::{Value, json};
use undrift_sandbox::aws::VPC;

use crate::estate::{Estate, column, forward, group, merged, targets};

fn default_check() -> Value {
    json!({
        "enabled": true,
        "protocol": "HTTP",
        "protocolVersion": "HTTP1",
        "path": "/",
        "matcher": {"httpCode": "200"},
        "healthCheckIntervalSeconds": 30,
        "healthCheckTimeoutSeconds": 5,
        "healthyThresholdCount": 5,
        "unhealthyThresholdCount": 2,
    })
}

fn statuses(estate: &Estate) -> Value {
    column(&estate.ok("ListTargets", json!({}))["items"], "status")
}

#[test]
fn a_group_reads_back_with_the_defaults_of_its_protocol() {
    let estate = Estate::new();
    assert_eq!(
        estate.ok("GetTargetGroup", json!({}))["config"],
        json!({
            "port": 80,
            "protocol": "HTTP",
            "protocolVersion": "HTTP1",
            "ipAddressType": "IPV4",
            "vpcIdentifier": VPC,
            "healthCheck": default_check(),
        })
    );
    for (name, config, port, checked) in [
        ("https", json!({"protocol": "HTTPS"}), 443, true),
        ("http2", json!({"protocolVersion": "HTTP2"}), 80, false),
        ("grpc", json!({"protocolVersion": "GRPC"}), 80, false),
        ("tcp", json!({"protocol": "TCP", "port": 5432}), 5432, false),
    ] {
        let config = &estate.ok("CreateTargetGroup", group(name, config))["config"];
        assert_eq!(json!([config["port"], config["healthCheck"]["enabled"]]), json!([port, checked]), "{name}");
    }
    let function = estate.ok("CreateTargetGroup", json!({"name": "function", "type": "LAMBDA"}));
    assert_eq!(function["config"], json!({"lambdaEventStructureVersion": "V1"}));
}

#[test]
fn a_health_check_keeps_what_an_update_omits_and_resets_on_zero() {
    let estate = Estate::new();
    let update = |check| estate.ok("UpdateTargetGroup", json!({"healthCheck": check}))["config"]["healthCheck"].clone();
    let custom = json!({"port": 8080, "healthyThresholdCount": 3});
    update(custom.clone());
    assert_eq!(update(json!({"path": "/"})), merged(default_check(), custom));
    assert_eq!(update(json!({"port": 0, "healthyThresholdCount": 0})), default_check());
}

#[test]
fn targets_outside_the_vpc_fail_alone() {
    let estate = Estate::new();
    let inside = ["10.0.0.1", "100.64.0.1", "172.16.0.1", "192.168.0.1"];
    let outside = ["192.0.2.1", "127.0.0.1", "fd00::1", "i-00000001"];
    let reply = estate.ok("RegisterTargets", targets(&[outside, inside].concat()));
    assert_eq!(column(&reply["unsuccessful"], "id"), json!(outside));
    assert_eq!(column(&reply["successful"], "port"), json!([80, 80, 80, 80]));
    assert_eq!(column(&estate.ok("ListTargets", json!({}))["items"], "id"), json!(inside));
}

#[test]
fn a_target_starts_serves_and_drains() {
    let estate = Estate::new();
    let target = || targets(&["10.0.0.1"]);
    estate.ok("RegisterTargets", target());
    assert_eq!(statuses(&estate), json!(["UNUSED"]));
    estate.ok("UpdateListener", json!({"defaultAction": forward(&estate.group.id)}));
    assert_eq!(statuses(&estate), json!(["INITIAL"]));
    estate.aws.settle();
    estate.ok("RegisterTargets", target());
    assert_eq!(statuses(&estate), json!(["HEALTHY"]), "registering again is harmless");
    estate.ok("UpdateTargetGroup", json!({"healthCheck": {"enabled": false}}));
    assert_eq!(statuses(&estate), json!(["UNAVAILABLE"]));
    estate.ok("DeregisterTargets", target());
    assert_eq!(statuses(&estate), json!(["DRAINING"]));
    estate.aws.settle();
    assert_eq!(statuses(&estate), json!([]));
}

#[test]
fn whether_a_draining_target_can_come_back_is_an_option() {
    for (revives, refused, left) in [(true, json!([]), json!(["UNUSED"])), (false, json!(["10.0.0.1"]), json!([]))] {
        let estate = Estate::with(|options| options.registering_revives_draining = revives);
        let [.., reply] = ["RegisterTargets", "DeregisterTargets", "RegisterTargets"]
            .map(|operation| estate.ok(operation, targets(&["10.0.0.1"])));
        estate.aws.settle();
        assert_eq!((column(&reply["unsuccessful"], "id"), statuses(&estate)), (refused, left));
    }
}
