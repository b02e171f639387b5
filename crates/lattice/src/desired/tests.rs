//! The controller's rules, one table each. Worlds that the real controller built are replayed in `tests/replay.rs`.

use serde_json::{Value, json};
use undrift_platform::cluster::Facts;

use super::*;
use crate::model::key;

pub(super) fn yaml(text: &str) -> Value {
    serde_saphyr::from_str(text).unwrap()
}

pub(super) fn gateway(namespace: &str, name: &str, listeners: &str) -> Value {
    let spec = json!({"gatewayClassName": "lattice", "listeners": yaml(listeners)});
    json!({"kind": "Gateway", "metadata": {"namespace": namespace, "name": name}, "spec": spec})
}

/// A route that the controller has taken up, and the objects around it.
pub(super) struct Case {
    pub route: Value,
    pub others: Vec<Value>,
}

pub(super) fn route(kind: &str, spec: &str) -> Case {
    let mut spec = yaml(spec);
    if spec["parentRefs"].is_null() {
        spec["parentRefs"] = json!([{"name": "mesh", "namespace": "shop"}]);
    }
    let status = json!({"parents": [{"controllerName": key::CONTROLLER, "conditions": [{"observedGeneration": 1}]}]});
    let metadata = json!({"namespace": "shop", "name": "cart", "generation": 1});
    let others = vec![
        json!({"kind": "GatewayClass", "metadata": {"name": "lattice"}, "spec": {"controllerName": key::CONTROLLER}}),
        gateway(
            "shop",
            "mesh",
            "[{name: https, protocol: HTTPS, port: 443, allowedRoutes: {namespaces: {from: All}}}]",
        ),
        yaml("{kind: Namespace, metadata: {name: shop, labels: {tier: web}}}"),
        yaml(
            "{kind: Service, metadata: {namespace: shop, name: web}, spec: {ipFamilies: [IPv4], ports: [{name: a, port: 80}, {name: b, port: 81}]}}",
        ),
    ];
    Case { route: json!({"kind": kind, "metadata": metadata, "spec": spec, "status": status}), others }
}

impl Case {
    pub fn with(mut self, object: Value) -> Self {
        self.others.push(object);
        self
    }

    pub fn annotated(mut self, name: &str, value: &str) -> Self {
        self.route["metadata"]["annotations"][format!("{}{name}", key::PREFIX)] = value.into();
        self
    }

    fn declared(&self, network_override: Option<&str>) -> Declared<Desired> {
        let objects = Objects::from_documents(&[&self.others[..], std::slice::from_ref(&self.route)].concat()).unwrap();
        let facts = Facts { name: "blue".to_owned(), account: "1".to_owned(), vpc: "vpc-1".to_owned() };
        let controller = Controller {
            network_override: network_override.map(str::to_owned),
            ..Controller::read(&[], &facts, None).unwrap()
        };
        declared(objects.routes.keys().next().unwrap(), &objects, &controller)
    }

    #[track_caller]
    fn spec(&self) -> DesiredState<Desired> {
        match self.declared(None) {
            Declared::Desired(spec) => spec,
            other => panic!("{other:?}"),
        }
    }

    #[track_caller]
    fn service(&self) -> Service {
        self.spec().desired.service.unwrap()
    }

    fn refusal(&self) -> String {
        match self.declared(None) {
            Declared::SetAside { reason, .. } => reason,
            Declared::Absent => "not ours".to_owned(),
            Declared::Desired(_) => "wanted".to_owned(),
        }
    }
}

#[test]
fn names_are_cut_and_trimmed_without_a_hash() {
    for (namespace, name, service) in [
        ("default", "inventory", "inventory-default"),
        ("default", "abcdefghijklmnopqrstuvwxyz", "abcdefghijklmnopqrst-default"),
        ("platform-engineering", "customer-notifications", "customer-notificatio-platform-engineeri"),
        ("team-checkout-dev-1", "web", "web-team-checkout-dev"),
        ("prod", "payments-api-public-v2", "payments-api-public-prod"),
    ] {
        let mut case = route("HTTPRoute", "{}");
        case.route["metadata"] = json!({"namespace": namespace, "name": name, "generation": 1});
        let built = case.service();
        assert_eq!((built.name.as_str(), built.listeners[0].name.clone()), (service, format!("{service}-443-https")));
    }
}

#[test]
fn an_override_names_the_service_alone_and_has_to_be_valid() {
    let named = |name| route("HTTPRoute", "{}").annotated("service-name-override", name);
    let billing = named("billing").service();
    assert_eq!((billing.name.as_str(), billing.listeners[0].name.as_str()), ("billing", "cart-shop-443-https"));
    assert_eq!(named("").service().name, "cart-shop");
    for invalid in ["Billing", "svc-x", "ab", "a--b", "-ab", " billing"] {
        assert!(named(invalid).refusal().contains("not a valid service name"), "{invalid}");
    }
}

#[test]
fn priorities_follow_the_last_annotated_rule() {
    let three =
        "rules: [{matches: [{path: {value: /0}}]}, {matches: [{path: {value: /1}}]}, {matches: [{path: {value: /2}}]}]";
    let case = |annotations: &[(u8, &str)]| {
        annotations.iter().fold(route("HTTPRoute", three), |case, (index, value)| {
            case.annotated(&format!("rule-{index}-priority"), value)
        })
    };
    for (annotations, expected) in [
        (&[][..], [1, 2, 3]),
        (&[(2, "10")], [11, 12, 10]),
        (&[(0, "10"), (1, "5")], [10, 5, 6]),
        (&[(1, "x")], [3, 2, 4]),
    ] {
        let mut rules = case(annotations).service().listeners.remove(0).rules;
        rules.sort_by_key(|rule| rule.matcher.to_string());
        assert_eq!(Vec::from_iter(rules.iter().map(|rule| rule.priority)), expected);
    }
    assert!(case(&[(0, "6"), (1, "5")]).refusal().contains("two rules would have priority 6"));
}

#[test]
fn each_kind_of_match_has_its_lattice_form_or_is_refused() {
    for (kind, matches, expected) in [
        ("HTTPRoute", "[]", "prefix /"),
        ("HTTPRoute", "[{path: {type: Exact, value: /a}, method: PUT}]", "PUT, exact /a"),
        (
            "HTTPRoute",
            "[{headers: [{name: B, value: '2'}, {name: a, value: '1'}]}]",
            "prefix /, header B exact 2, header a exact 1",
        ),
        ("GRPCRoute", "[]", "POST, prefix /"),
        ("GRPCRoute", "[{method: {service: s, method: m}}]", "POST, exact /s/m"),
        ("GRPCRoute", "[{method: {service: s}}]", "POST, prefix /s/"),
    ] {
        assert_eq!(
            route(kind, &format!("rules: [{{matches: {matches}}}]")).service().listeners[0].rules[0]
                .matcher
                .to_string(),
            expected
        );
    }
    for (kind, matches) in [
        ("HTTPRoute", "[{}, {}]"),
        ("HTTPRoute", "[{path: {type: RegularExpression}}]"),
        ("HTTPRoute", "[{queryParams: [{}]}]"),
        ("HTTPRoute", "[{headers: [{type: RegularExpression}]}]"),
        ("HTTPRoute", "[{headers: [{}, {}, {}, {}, {}, {}]}]"),
        ("GRPCRoute", "[{method: {method: m}}]"),
        ("GRPCRoute", "[{headers: [{name: a}]}]"),
    ] {
        assert!(
            route(kind, &format!("rules: [{{matches: {matches}}}]")).refusal().contains("rejects this spec: rule 0"),
            "{matches}"
        );
    }
}

#[test]
fn backends_that_do_not_exist_are_dropped_and_none_left_means_500() {
    let action = |backends: &str| {
        json!(
            route("HTTPRoute", &format!("rules: [{{backendRefs: {backends}}}]")).service().listeners[0].rules[0].action
        )
    };
    let web = |weight| json!({"forward": [{"targetGroup": {"own": "shop/web"}, "weight": weight}]});
    assert_eq!(action("[{name: web}, {name: gone}, {name: web, kind: Bucket}]"), web(1));
    assert_eq!(action("[{name: web, weight: 0}]"), web(0));
    assert_eq!(action("[{name: gone}]"), json!({"fixedResponse": 500}));
}

#[test]
fn a_listener_admits_by_kind_hostname_and_namespace() {
    for (listener, is_admitted) in [
        ("protocol: HTTP", false),
        ("protocol: HTTP, allowedRoutes: {kinds: [{kind: GRPCRoute}], namespaces: {from: All}}", true),
        ("protocol: HTTPS", false),
        ("protocol: HTTPS, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {tier: web}}}}", true),
        ("protocol: HTTPS, allowedRoutes: {namespaces: {from: Selector, selector: {matchLabels: {tier: db}}}}", false),
        ("protocol: HTTPS, hostname: '*.com', allowedRoutes: {namespaces: {from: All}}", true),
        ("protocol: HTTPS, hostname: b.example.com, allowedRoutes: {namespaces: {from: All}}", false),
    ] {
        let case = route(
            "GRPCRoute",
            "{parentRefs: [{namespace: infra, name: edge}], hostnames: [a.example.com], rules: [{}]}",
        );
        let refusal = case.with(gateway("infra", "edge", &format!("[{{name: l, port: 1, {listener}}}]"))).refusal();
        assert_eq!(refusal == "wanted", is_admitted, "{listener}: {refusal}");
    }
}

#[test]
fn only_the_first_gateway_gives_listeners_and_a_dangling_parent_stops_the_route() {
    let second = || gateway("shop", "second", "[{name: http, protocol: HTTP, port: 80}]");
    let service = route("HTTPRoute", "parentRefs: [{name: mesh}, {name: second}]").with(second()).service();
    assert_eq!(Vec::from_iter(service.listeners.iter().map(|listener| listener.port)), [443]);
    assert_eq!(Vec::from_iter(service.networks), ["mesh", "second"]);

    // The second reference inherits the first one's namespace.
    let sticky = route("HTTPRoute", "parentRefs: [{name: edge, namespace: infra}, {name: second}]").with(second());
    let edge =
        gateway("infra", "edge", "[{name: l, protocol: HTTP, port: 80, allowedRoutes: {namespaces: {from: All}}}]");
    assert!(sticky.with(edge).refusal().contains("infra/second"));
    assert_eq!(route("HTTPRoute", "parentRefs: [{name: nothing}]").refusal(), "not ours");
}

#[test]
fn standalone_goes_by_the_route_then_the_gateway_and_beats_override_mode() {
    for (on_route, on_gateway, network_override, expected) in [
        (None, None, None, &["mesh"][..]),
        (None, None, Some("default"), &["default"]),
        (None, Some("true"), Some("default"), &[]),
        (Some(" TRUE "), Some("false"), Some("default"), &[]),
        (Some(""), Some("true"), None, &["mesh"]),
    ] {
        let mut case =
            on_route.into_iter().fold(route("HTTPRoute", "{}"), |case, value| case.annotated("standalone", value));
        case.others[1]["metadata"]["annotations"] = on_gateway.map(|value| json!({key::STANDALONE: value})).into();
        let Declared::Desired(spec) = case.declared(network_override) else { panic!("{on_route:?} {on_gateway:?}") };
        assert_eq!(Vec::from_iter(spec.desired.service.unwrap().networks), expected);
    }
}

#[test]
fn malformed_and_reserved_additional_tags_are_dropped() {
    let annotation = format!(" a = 1 ,a=2,b=x=y,empty=,=v,bare,bad!=1,AWS:x=1,{}=me,équipe=données,", key::MANAGED_BY);
    let tags = route("HTTPRoute", "{}").annotated("tags", &annotation).service().extra_tags;
    assert_eq!(json!(tags), json!({"a": "1", "b": "x=y", "équipe": "données"}));
}

#[test]
fn targets_come_from_the_named_port_include_the_unready_and_leave_the_fingerprint_alone() {
    let slice = yaml(
        "{kind: EndpointSlice, metadata: {namespace: shop, name: s, labels: {kubernetes.io/service-name: web}}, \
          ports: [{name: a, port: 8080}, {name: b, port: 8081}], \
          endpoints: [{addresses: [10.0.0.1], conditions: {ready: false}}, {addresses: [10.0.0.2], conditions: {terminating: true}}]}",
    );
    let case = |backend: &str| route("HTTPRoute", &format!("rules: [{{backendRefs: [{{name: web, {backend}}}]}}]"));
    for (backend, expected) in
        [("port: 81", &["10.0.0.1:8081"][..]), ("port: 82", &[]), ("weight: 1", &["10.0.0.1:8080", "10.0.0.1:8081"])]
    {
        let spec = case(backend).with(slice.clone()).spec();
        let group = &spec.desired.groups[0];
        assert_eq!(Vec::from_iter(group.targets.iter().flatten().map(Target::to_string)), expected);
        assert_eq!((group.config.port, &spec.fingerprint), (80, &case(backend).spec().fingerprint));
    }
}

#[test]
fn only_the_oldest_target_group_policy_counts_and_only_once_accepted() {
    let policy = |name: &str, year: u16, reason: &str, version: &str| {
        json!({
            "kind": "TargetGroupPolicy",
            "metadata": {"namespace": "shop", "name": name, "creationTimestamp": format!("{year}-01-01T00:00:00Z")},
            "spec": {"targetRef": {"kind": "Service", "name": "web"}, "protocolVersion": version},
            "status": {"conditions": [{"type": "Accepted", "reason": reason}]},
        })
    };
    for (oldest_reason, version, is_checked) in [("Accepted", "HTTP2", false), ("NotReconciled", "HTTP1", true)] {
        let case = route("HTTPRoute", "rules: [{backendRefs: [{name: web}]}]");
        let spec =
            case.with(policy("a", 2021, "Accepted", "GRPC")).with(policy("b", 2020, oldest_reason, "HTTP2")).spec();
        let group = &spec.desired.groups[0];
        assert_eq!((group.protocol_version.as_deref(), group.health_check.enabled), (Some(version), Some(is_checked)));
    }
}
