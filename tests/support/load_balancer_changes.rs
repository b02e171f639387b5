//! Hand changes to the estate of `fixtures/load-balancers.yaml`, by what one pass of the controller does about each.
//!
//! The interop suite holds the real controller to these lists, and a scenario holds the sandbox's stand-in to them.

use serde_json::{Value, json};
use undrift_sandbox::{
    Console,
    aws::{DEFAULT_SECURITY_GROUP, SUBNETS},
    console::LoadBalancerState,
};

use super::hand_changes::{HandChange, hand_changes};

pub const WEB: &str = "shop/web";
pub const SHARED: &str = "shared";
pub const TCP: &str = "shop/tcp";
/// Each stack, and the kind, namespace and name of an object whose annotation wakes the controller for it.
pub const STACKS: [(&str, [&str; 3]); 3] =
    [(WEB, ["Ingress", "shop", "web"]), (SHARED, ["Ingress", "help", "docs"]), (TCP, ["Service", "shop", "tcp"])];
const WORLD: &str = "0.0.0.0/0";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fate {
    PutBack,
    /// Put back, with a new ARN for some part.
    Rebuilt,
    Left,
}

impl Fate {
    /// `None` if a pass undid only a part of the change.
    pub fn of([before, changed, after]: [&LoadBalancerState; 3]) -> Option<Fate> {
        if after.settings == before.settings {
            return Some(if after.ids == before.ids { Fate::PutBack } else { Fate::Rebuilt });
        }
        (after == changed).then_some(Fate::Left)
    }
}

/// In an order in which they can be made on one estate, with a pass after each.
pub fn all() -> impl Iterator<Item = (Fate, &'static HandChange)> {
    let lists = [(Fate::PutBack, PUT_BACK), (Fate::Rebuilt, REBUILT), (Fate::Left, LEFT)];
    lists.into_iter().flat_map(|(fate, changes)| changes.iter().map(move |change| (fate, change)))
}

pub const PUT_BACK: &[HandChange] = hand_changes! {
    attribute_in_the_spec_changed: |aws| {
        aws.set_elb_attribute(&aws.load_balancer(WEB), "idle_timeout.timeout_seconds", "5")
    },
    security_groups_set: |aws| set_security_groups(aws, WEB),
    made_dual_stack: |aws| {
        aws.elb_on("SetIpAddressType", &aws.load_balancer(WEB), json!({"IpAddressType": "dualstack"}))
    },
    listener_added: |aws| {
        let listener = json!({"Port": 8080, "Protocol": "HTTP", "DefaultActions": forward(aws, WEB, "web-api:80")});
        aws.elb_on("CreateListener", &aws.load_balancer(WEB), listener)
    },
    default_action_changed: |aws| edit_listener(aws, WEB, 80, json!({"DefaultActions": forward(aws, WEB, "web-api:80")})),
    tls_policy_weakened: |aws| edit_listener(aws, WEB, 443, json!({"SslPolicy": "ELBSecurityPolicy-2016-08"})),
    default_certificate_changed: |aws| edit_listener(aws, WEB, 443, new_certificate(aws)),
    certificate_added: |aws| aws.elb_on("AddListenerCertificates", &aws.elb_listener(WEB, 443), new_certificate(aws)),
    listener_attribute_in_the_spec_changed: |aws| {
        aws.set_elb_attribute(&aws.elb_listener(WEB, 443), "routing.http.response.server.enabled", "true")
    },
    rule_added: |aws| add_rule(aws, WEB, 443),
    rule_condition_changed: |aws| edit_rule(aws, "/api", json!({"Conditions": path("/other")})),
    rule_priorities_swapped: |aws| {
        let [first, second] = ["/admin", "/api"].map(|path| aws.elb_rule(WEB, 443, path));
        let pair = |rule: &Value, other: &Value| {
            let priority: u16 = other["Priority"].as_str().unwrap().parse().unwrap();
            json!({"RuleArn": rule["RuleArn"], "Priority": priority})
        };
        aws.elb("SetRulePriorities", json!({"RulePriorities": [pair(&first, &second), pair(&second, &first)]}))
    },
    weights_changed: |aws| edit_rule(aws, "/cart", split(aws, [0, 100], Value::Null)),
    rule_made_a_fixed_response: |aws| edit_rule(aws, "/api", json!({"Actions": respond("503")})),
    health_check_changed: |aws| {
        let check = json!({"HealthCheckPath": "/", "HealthCheckIntervalSeconds": 300});
        aws.elb_on("ModifyTargetGroup", &aws.elb_target_group(WEB, "web-api:80"), check)
    },
    target_group_attribute_in_the_spec_changed: |aws| {
        aws.set_elb_attribute(&aws.elb_target_group(WEB, "web-v1:80"), "deregistration_delay.timeout_seconds", "0")
    },
    ingress_opened: |aws| edit_rules(aws, WEB, "AuthorizeSecurityGroupIngress", Some(22)),
    ingress_revoked: |aws| edit_rules(aws, WEB, "RevokeSecurityGroupIngress", Some(443)),
    group_rule_added: |aws| add_rule(aws, SHARED, 80),
    nlb_attribute_in_the_spec_changed: |aws| {
        aws.set_elb_attribute(&aws.load_balancer(TCP), "load_balancing.cross_zone.enabled", "false")
    },
    nlb_security_groups_set: |aws| set_security_groups(aws, TCP),
    nlb_listener_added: |aws| {
        let listener = json!({"Port": 22, "Protocol": "TCP", "DefaultActions": forward(aws, TCP, "tcp:80")});
        aws.elb_on("CreateListener", &aws.load_balancer(TCP), listener)
    },
    nlb_default_action_changed: |aws| edit_listener(aws, TCP, 80, json!({"DefaultActions": forward(aws, TCP, "tcp:443")})),
    nlb_tls_policy_changed: |aws| edit_listener(aws, TCP, 443, json!({"SslPolicy": "ELBSecurityPolicy-FS-2018-06"})),
    nlb_health_check_changed: |aws| {
        aws.elb_on("ModifyTargetGroup", &aws.elb_target_group(TCP, "tcp:80"), json!({"UnhealthyThresholdCount": 10}))
    },
    nlb_proxy_protocol_enabled: |aws| {
        aws.set_elb_attribute(&aws.elb_target_group(TCP, "tcp:80"), "proxy_protocol_v2.enabled", "true")
    },
    nlb_ingress_opened: |aws| edit_rules(aws, TCP, "AuthorizeSecurityGroupIngress", None),
};

pub const REBUILT: &[HandChange] = hand_changes! {
    listener_deleted: |aws| aws.elb_on("DeleteListener", &aws.elb_listener(WEB, 443), json!({})),
    listener_port_changed: |aws| edit_listener(aws, WEB, 80, json!({"Port": 81})),
    rule_deleted: |aws| aws.elb_on("DeleteRule", &aws.elb_rule(WEB, 443, "/cart"), json!({})),
    load_balancer_deleted: |aws| aws.elb_on("DeleteLoadBalancer", &aws.load_balancer(WEB), json!({})),
    group_load_balancer_deleted: |aws| aws.elb_on("DeleteLoadBalancer", &aws.load_balancer(SHARED), json!({})),
    nlb_listener_deleted: |aws| aws.elb_on("DeleteListener", &aws.elb_listener(TCP, 80), json!({})),
    nlb_deleted: |aws| aws.elb_on("DeleteLoadBalancer", &aws.load_balancer(TCP), json!({})),
};

pub const LEFT: &[HandChange] = hand_changes! {
    other_attribute_changed: |aws| {
        aws.set_elb_attribute(&aws.load_balancer(WEB), "routing.http.desync_mitigation_mode", "monitor")
    },
    // The spec names no subnets.
    subnets_set: |aws| drop_a_subnet(aws, WEB),
    other_listener_attribute_changed: |aws| {
        let key = "routing.http.response.access_control_allow_origin.header_value";
        aws.set_elb_attribute(&aws.elb_listener(WEB, 443), key, "*")
    },
    mutual_tls_enabled: |aws| edit_listener(aws, WEB, 443, json!({"MutualAuthentication": {"Mode": "passthrough"}})),
    rule_made_sticky: |aws| edit_rule(aws, "/cart", split(aws, [90, 10], json!({"Enabled": true, "DurationSeconds": 60}))),
    other_target_group_attribute_changed: |aws| {
        aws.set_elb_attribute(&aws.elb_target_group(WEB, "web-v1:80"), "stickiness.enabled", "true")
    },
    egress_revoked: |aws| edit_rules(aws, WEB, "RevokeSecurityGroupEgress", None),
    backend_security_group_opened: |aws| {
        aws.edit_security_group("AuthorizeSecurityGroupIngress", &aws.backend_security_group(), Some(22), WORLD)
    },
    nlb_other_attribute_changed: |aws| {
        aws.set_elb_attribute(&aws.load_balancer(TCP), "deletion_protection.enabled", "true")
    },
    nlb_subnets_set: |aws| drop_a_subnet(aws, TCP),
    nlb_listener_attribute_changed: |aws| {
        aws.set_elb_attribute(&aws.elb_listener(TCP, 80), "tcp.idle_timeout.seconds", "60")
    },
    nlb_alpn_policy_set: |aws| edit_listener(aws, TCP, 443, json!({"AlpnPolicy": ["HTTP2Only"]})),
};

/// The real controller makes the group and its rule again, but cannot bind pods to it, and fails from then on.
pub fn delete_a_target_group(aws: &Console) {
    aws.elb_on("DeleteRule", &aws.elb_rule(SHARED, 80, "/blog"), json!({}));
    aws.elb_on("DeleteTargetGroup", &aws.elb_target_group(SHARED, "blog:80"), json!({}));
}

/// The stand-in for the controller registers none, and undrift sends no traffic back to an empty group.
pub fn register_targets(aws: &Console) {
    for (_, group) in STACKS.iter().flat_map(|(stack, _)| aws.elb_target_groups(stack)) {
        aws.elb_on("RegisterTargets", &group, json!({"Targets": [{"Id": "10.0.1.10", "Port": 8080}]}));
    }
}

pub fn named(name: &str) -> fn(&Console) {
    all().find(|(_, change)| change.name == name).unwrap_or_else(|| panic!("no change {name}")).1.make
}

fn edit_listener(aws: &Console, stack: &str, port: u16, input: Value) {
    aws.elb_on("ModifyListener", &aws.elb_listener(stack, port), input);
}

fn edit_rule(aws: &Console, path: &str, input: Value) {
    aws.elb_on("ModifyRule", &aws.elb_rule(WEB, 443, path), input);
}

fn add_rule(aws: &Console, stack: &str, port: u16) {
    let rule = json!({"Priority": 50, "Conditions": path("/debug"), "Actions": respond("200")});
    aws.elb_on("CreateRule", &aws.elb_listener(stack, port), rule);
}

fn edit_rules(aws: &Console, stack: &str, operation: &str, port: Option<u16>) {
    aws.edit_security_group(operation, &aws.managed_security_group(stack), port, WORLD);
}

fn set_security_groups(aws: &Console, stack: &str) {
    aws.elb_on("SetSecurityGroups", &aws.load_balancer(stack), json!({"SecurityGroups": [DEFAULT_SECURITY_GROUP]}));
}

fn drop_a_subnet(aws: &Console, stack: &str) {
    aws.elb_on("SetSubnets", &aws.load_balancer(stack), json!({"Subnets": [SUBNETS[0].id, SUBNETS[1].id]}));
}

fn new_certificate(aws: &Console) -> Value {
    json!({"Certificates": [{"CertificateArn": aws.new_certificate("other.example.com")}]})
}

fn path(pattern: &str) -> Value {
    json!([{"Field": "path-pattern", "Values": [pattern]}])
}

fn respond(status: &str) -> Value {
    json!([{"Type": "fixed-response", "FixedResponseConfig": {"StatusCode": status, "ContentType": "text/plain"}}])
}

fn forward(aws: &Console, stack: &str, backend: &str) -> Value {
    json!([{"Type": "forward", "TargetGroupArn": aws.elb_target_group(stack, backend)["TargetGroupArn"]}])
}

fn split(aws: &Console, weights: [u16; 2], stickiness: Value) -> Value {
    let shares = ["web-v1:80", "web-v2:80"].into_iter().zip(weights).map(|(backend, weight)| {
        json!({"TargetGroupArn": aws.elb_target_group(WEB, backend)["TargetGroupArn"], "Weight": weight})
    });
    let config = json!({"TargetGroups": Vec::from_iter(shares), "TargetGroupStickinessConfig": stickiness});
    json!({"Actions": [{"Type": "forward", "ForwardConfig": config}]})
}
