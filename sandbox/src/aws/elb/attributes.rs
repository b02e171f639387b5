//! The attributes of load balancers, listeners and target groups. A description has every key that applies.

use serde_json::json;

use self::Allowed::{Flag, OneOf, Range, RangeOr, Text};
use super::listeners::Placed;
use super::target_groups::TargetGroup;
use super::{Elb, LoadBalancer, Pairs, invalid, refusal, tags};
use crate::aws::api::{Context, Reply};

#[derive(Clone, Copy)]
enum Allowed {
    Flag,
    Text,
    OneOf(&'static [&'static str]),
    Range(u32, u32),
    /// A number, or the word that switches the feature off.
    RangeOr(u32, u32, &'static str),
}

/// A key, its default, and what it can be set to.
type Attribute = (&'static str, &'static str, Allowed);

const BALANCER: &[Attribute] = &[
    ("access_logs.s3.bucket", "", Text),
    ("access_logs.s3.enabled", "false", Flag),
    ("access_logs.s3.prefix", "", Text),
    ("deletion_protection.enabled", "false", Flag),
    ("zonal_shift.config.enabled", "false", Flag),
];
const APPLICATION_BALANCER: &[Attribute] = &[
    ("client_keep_alive.seconds", "3600", Range(60, 604_800)),
    ("connection_logs.s3.bucket", "", Text),
    ("connection_logs.s3.enabled", "false", Flag),
    ("connection_logs.s3.prefix", "", Text),
    ("health_check_logs.s3.bucket", "", Text),
    ("health_check_logs.s3.enabled", "false", Flag),
    ("health_check_logs.s3.prefix", "", Text),
    ("idle_timeout.timeout_seconds", "60", Range(1, 4000)),
    ("load_balancing.cross_zone.enabled", "true", OneOf(&["true"])),
    ("routing.http.desync_mitigation_mode", "defensive", OneOf(&["monitor", "defensive", "strictest"])),
    ("routing.http.drop_invalid_header_fields.enabled", "false", Flag),
    ("routing.http.preserve_host_header.enabled", "false", Flag),
    ("routing.http.x_amzn_tls_version_and_cipher_suite.enabled", "false", Flag),
    ("routing.http.xff_client_port.enabled", "false", Flag),
    ("routing.http.xff_header_processing.mode", "append", OneOf(&["append", "preserve", "remove"])),
    ("routing.http2.enabled", "true", Flag),
    ("waf.fail_open.enabled", "false", Flag),
];
const ZONE_AFFINITIES: &[&str] =
    &["any_availability_zone", "availability_zone_affinity", "partial_availability_zone_affinity"];
const NETWORK_BALANCER: &[Attribute] = &[
    ("dns_record.client_routing_policy", ZONE_AFFINITIES[0], OneOf(ZONE_AFFINITIES)),
    ("load_balancing.cross_zone.enabled", "false", Flag),
    ("secondary_ips.auto_assigned.per_subnet", "0", Range(0, 7)),
];

const TCP_LISTENER: &[Attribute] = &[("tcp.idle_timeout.seconds", "350", Range(60, 6000))];
const HTTP_LISTENER: &[Attribute] = &[
    ("routing.http.response.access_control_allow_credentials.header_value", "", OneOf(&["", "true"])),
    ("routing.http.response.access_control_allow_headers.header_value", "", Text),
    ("routing.http.response.access_control_allow_methods.header_value", "", Text),
    ("routing.http.response.access_control_allow_origin.header_value", "", Text),
    ("routing.http.response.access_control_expose_headers.header_value", "", Text),
    ("routing.http.response.access_control_max_age.header_value", "", RangeOr(0, 86_400, "")),
    ("routing.http.response.content_security_policy.header_value", "", Text),
    ("routing.http.response.server.enabled", "true", Flag),
    ("routing.http.response.strict_transport_security.header_value", "", Text),
    ("routing.http.response.x_content_type_options.header_value", "", OneOf(&["", "nosniff"])),
    ("routing.http.response.x_frame_options.header_value", "", Text),
];
const HTTPS_LISTENER: &[Attribute] = &[
    ("routing.http.request.x_amzn_mtls_clientcert.header_name", "", Text),
    ("routing.http.request.x_amzn_mtls_clientcert_issuer.header_name", "", Text),
    ("routing.http.request.x_amzn_mtls_clientcert_leaf.header_name", "", Text),
    ("routing.http.request.x_amzn_mtls_clientcert_serial_number.header_name", "", Text),
    ("routing.http.request.x_amzn_mtls_clientcert_subject.header_name", "", Text),
    ("routing.http.request.x_amzn_mtls_clientcert_validity.header_name", "", Text),
    ("routing.http.request.x_amzn_tls_cipher_suite.header_name", "", Text),
    ("routing.http.request.x_amzn_tls_version.header_name", "", Text),
];

const CROSS_ZONE: &[&str] = &["use_load_balancer_configuration", "true", "false"];
const GROUP: &[Attribute] = &[
    ("deregistration_delay.timeout_seconds", "300", Range(0, 3600)),
    ("load_balancing.cross_zone.enabled", CROSS_ZONE[0], OneOf(CROSS_ZONE)),
    ("stickiness.enabled", "false", Flag),
    ("target_group_health.dns_failover.minimum_healthy_targets.count", "1", RangeOr(1, 1000, "off")),
    ("target_group_health.dns_failover.minimum_healthy_targets.percentage", "off", RangeOr(1, 100, "off")),
    ("target_group_health.unhealthy_state_routing.minimum_healthy_targets.count", "1", Range(1, 1000)),
    ("target_group_health.unhealthy_state_routing.minimum_healthy_targets.percentage", "off", RangeOr(1, 100, "off")),
];
const ALGORITHMS: &[&str] = &["round_robin", "least_outstanding_requests", "weighted_random"];
const APPLICATION_GROUP: &[Attribute] = &[
    ("load_balancing.algorithm.anomaly_mitigation", "off", OneOf(&["on", "off"])),
    ("load_balancing.algorithm.type", ALGORITHMS[0], OneOf(ALGORITHMS)),
    ("slow_start.duration_seconds", "0", RangeOr(30, 900, "0")),
    ("stickiness.app_cookie.cookie_name", "", Text),
    ("stickiness.app_cookie.duration_seconds", "86400", Range(1, 604_800)),
    ("stickiness.lb_cookie.duration_seconds", "86400", Range(1, 604_800)),
    ("stickiness.type", "lb_cookie", OneOf(&["lb_cookie", "app_cookie"])),
];
const NETWORK_GROUP: &[Attribute] = &[
    ("deregistration_delay.connection_termination.enabled", "false", Flag),
    ("proxy_protocol_v2.enabled", "false", Flag),
    ("stickiness.type", "source_ip", OneOf(&["source_ip"])),
    ("target_health_state.unhealthy.connection_termination.enabled", "true", Flag),
    ("target_health_state.unhealthy.draining_interval_seconds", "0", Range(0, 360_000)),
];

fn of_balancer(balancer: &LoadBalancer) -> Vec<Attribute> {
    let own = if balancer.is_application() { APPLICATION_BALANCER } else { NETWORK_BALANCER };
    let gateway = ("ipv6.deny_all_igw_traffic", if balancer.internal { "true" } else { "false" }, Flag);
    [BALANCER, own, &[gateway]].concat()
}

fn of_listener(placed: &Placed) -> Vec<Attribute> {
    match placed.protocol.as_str() {
        "HTTP" => HTTP_LISTENER.to_vec(),
        "HTTPS" => [HTTP_LISTENER, HTTPS_LISTENER].concat(),
        "TCP" | "TCP_UDP" => TCP_LISTENER.to_vec(),
        _ => Vec::new(),
    }
}

fn of_group(group: &TargetGroup) -> Vec<Attribute> {
    if group.protocol_version.is_some() {
        return [GROUP, APPLICATION_GROUP].concat();
    }
    let is_off = group.target_type == "ip" && matches!(group.protocol.as_str(), "TCP" | "TLS");
    [GROUP, NETWORK_GROUP, &[("preserve_client_ip.enabled", if is_off { "false" } else { "true" }, Flag)]].concat()
}

impl Allowed {
    fn admits(self, value: &str) -> bool {
        match self {
            Flag => matches!(value, "true" | "false"),
            Text => value.len() <= 1024,
            OneOf(values) => values.contains(&value),
            Range(least, most) => value.parse::<u32>().is_ok_and(|number| (least..=most).contains(&number)),
            RangeOr(least, most, word) => value == word || Range(least, most).admits(value),
        }
    }
}

fn describe(known: &[Attribute], set: &Pairs) -> Reply {
    let value = |key: &str, default: &str| set.get(key).cloned().unwrap_or_else(|| default.to_owned());
    let all = known.iter().map(|(key, default, _)| ((*key).to_owned(), value(key, default)));
    Ok(json!({"Attributes": tags::render(&all.collect())}))
}

fn modify(known: &[Attribute], set: &mut Pairs, context: &Context) -> Reply {
    for attribute in context.input.items("Attributes", 1..=20)? {
        let (key, value): (&str, &str) = (attribute.required("Key")?, attribute.or_default("Value")?);
        let found = known.iter().find(|(name, ..)| *name == key);
        let (_, default, allowed) = found.ok_or_else(|| invalid(format!("Attribute key '{key}' is not recognized")))?;
        if !allowed.admits(value) {
            return Err(invalid(format!("'{value}' is not a valid value for '{key}'")));
        }
        _ = if value == *default { set.remove(key) } else { set.insert(key.to_owned(), value.to_owned()) };
    }
    let mut logs = set.keys().filter_map(|key| key.strip_suffix(".s3.enabled"));
    if let Some(log) = logs.find(|log| !set.contains_key(&format!("{log}.s3.bucket"))) {
        return Err(refusal("InvalidConfigurationRequest", format!("The value of '{log}.s3.bucket' cannot be empty")));
    }
    describe(known, set)
}

impl Elb {
    pub(super) fn describe_load_balancer_attributes(&self, context: &Context) -> Reply {
        let balancer = self.find(context, context.input.required("LoadBalancerArn")?)?;
        describe(&of_balancer(balancer), &balancer.attributes)
    }

    pub(super) fn modify_load_balancer_attributes(&mut self, context: &Context) -> Reply {
        let balancer = self.named_mut(context)?;
        modify(&of_balancer(balancer), &mut balancer.attributes, context)
    }

    pub(super) fn describe_listener_attributes(&self, context: &Context) -> Reply {
        let placed = self.named_listener(context)?;
        describe(&of_listener(&placed), &placed.listener.attributes)
    }

    pub(super) fn modify_listener_attributes(&mut self, context: &Context) -> Reply {
        let mut placed = self.named_listener(context)?;
        let reply = modify(&of_listener(&placed), &mut placed.listener.attributes, context);
        self.put_listener(placed);
        reply
    }

    pub(super) fn describe_target_group_attributes(&self, context: &Context) -> Reply {
        let group = self.find_group(context, context.input.required("TargetGroupArn")?)?;
        describe(&of_group(group), &group.attributes)
    }

    pub(super) fn modify_target_group_attributes(&mut self, context: &Context) -> Reply {
        let group = self.named_group_mut(context)?;
        modify(&of_group(group), &mut group.attributes, context)
    }
}
