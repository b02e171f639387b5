//! The controller's rules, one table each. Worlds that the real controller built are replayed in `tests/replay.rs`.

use serde_json::{Value, json};

use super::*;
use crate::controller::Defaults;

const BACKENDS: &str = "
- {kind: Service, metadata: {namespace: shop, name: both}, spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [
    {hostname: '', ports: [{port: 81, protocol: TCP}, {port: 80, protocol: SCTP}, {port: 53, protocol: UDP}]}, {hostname: nlb}, {hostname: other}]}}}
- {kind: Service, metadata: {namespace: shop, name: twice}, spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [
    {hostname: nlb, ports: [{port: 53, protocol: TCP}, {port: 53, protocol: UDP}]}]}}}
- {kind: Service, metadata: {namespace: shop, name: inner}, spec: {type: ClusterIP}, status: {loadBalancer: {ingress: [{hostname: nlb}]}}}
- {kind: Service, metadata: {namespace: shop, name: capitals}, spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: mixed}]}}}
- {kind: Service, metadata: {namespace: open, name: far}, spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: nlb}]}}}
- {kind: Service, metadata: {namespace: open, name: private}, spec: {type: LoadBalancer}, status: {loadBalancer: {ingress: [{hostname: nlb}]}}}
- {kind: ReferenceGrant, metadata: {namespace: open, name: g}, spec: {
    from: [{group: aga.k8s.aws, kind: GlobalAccelerator, namespace: shop}], to: [{group: '', kind: Service, name: far}]}}
- {kind: Ingress, metadata: {namespace: shop, name: web}, status: {loadBalancer: {ingress: [
    {hostname: old.elb.amazonaws.com}, {hostname: alb.elb.amazonaws.com, ports: [{port: 443, protocol: UDP}]}, {hostname: n.elb.r.amazonaws.com}]}}}
- {kind: Gateway, metadata: {namespace: shop, name: dns}, spec: {listeners: [{port: 53, protocol: UDP}, {port: 53, protocol: TLS}]},
    status: {addresses: [{value: other}, {type: Hostname, value: nlb}]}}
";

fn built(listeners: &str) -> Result<Desired, Refusal> {
    let listeners: Value = serde_saphyr::from_str(listeners).unwrap();
    let object = serde_json::from_value(
        json!({"metadata": {"namespace": "shop", "name": "web"}, "spec": {"listeners": listeners}}),
    )
    .unwrap();
    let surroundings = Surroundings::from_documents(&serde_saphyr::from_str::<Vec<Value>>(BACKENDS).unwrap()).unwrap();
    let load_balancers =
        ["nlb", "other", "Mixed", "alb.elb.amazonaws.com"].map(|name| (name.to_owned(), format!("arn:{name}")));
    let on = |protocol: &str| Ok(vec![ProtocolPort { protocol: protocol.to_owned(), port: 443 }]);
    let listeners = [("arn:tls".to_owned(), on("TLS")), ("arn:quic".to_owned(), on("QUIC"))].into();
    let controller = Controller::read(&[], None, &Defaults { cluster: "prod", region: "us-east-1" }).unwrap();
    build(&Context {
        object: &object,
        surroundings: &surroundings,
        lookups: &Lookups { load_balancers: Ok(load_balancers.into()), listeners },
        controller: &controller,
    })
}

fn on_port_80(groups: &str) -> String {
    format!("[{{protocol: TCP, portRanges: [{{fromPort: 80, toPort: 80}}], endpointGroups: {groups}}}]")
}

#[test]
fn a_generated_name_hashes_all_that_it_cuts_or_strips() {
    for (cluster, region, namespace, name, family, expected) in [
        ("prod", "us-west-2", "default", "web", "IPV4", "k8s_default_web_80741d755f2b762f4186a9f1a"),
        ("prod", "us-west-2", "default", "web", "DUAL_STACK", "k8s_default_web_179623be7a401305b13abfcc9"),
        ("prod", "eu-west-1", "default", "web", "IPV4", "k8s_default_web_7e1ceebd6f208370a6d6352a9"),
        (
            "prod",
            "us-east-1",
            "shop",
            "api.v2.example.com",
            "IPV4",
            "k8s_shop_apiv2examplecom_b7a7993135fc8c7b8874dd85d",
        ),
        (
            "my-cluster",
            "us-east-1",
            "payments-production-eu",
            "checkout-frontend-accelerator",
            "IPV4",
            "k8s_payments-product_checkout-fronten_c35f82b89ddd858f5eaba2051",
        ),
    ] {
        let controller = Controller::read(&[], None, &Defaults { cluster, region }).unwrap();
        let object = Metadata { namespace: namespace.to_owned(), name: name.to_owned(), ..Metadata::default() };
        assert_eq!(generated_name(&controller, &object, family), expected);
    }
}

#[test]
fn each_kind_of_reference_resolves_in_its_own_way() {
    for (endpoint, expected) in [
        ("type: Service, name: both", Some("arn:nlb")),
        ("type: Ingress, name: web", Some("arn:alb.elb.amazonaws.com")),
        ("type: Gateway, name: dns", Some("arn:nlb")),
        ("type: EndpointID, endpointID: anything", Some("anything")),
        ("type: Service, namespace: open, name: far", Some("arn:nlb")),
        ("type: Service, namespace: open, name: private", None),
        ("type: Service, namespace: '', name: both", None),
        ("type: Service, name: inner", None),
        ("type: Service, name: capitals", None),
        ("type: Service, name: gone", None),
    ] {
        let desired = built(&on_port_80(&format!("[{{endpoints: [{{{endpoint}}}]}}]"))).unwrap();
        assert_eq!(
            desired.listeners[0].groups[0].endpoints().unwrap().keys().next().map(String::as_str),
            expected,
            "{endpoint}"
        );
    }
}

#[test]
fn a_reference_has_the_weight_of_its_last_occurrence_everywhere() {
    let first = "{endpoints: [{type: Service, name: both, weight: 1, clientIPPreservationEnabled: false}]}";
    let desired = built(&on_port_80(&format!(
        "[{first}, {{region: eu-west-1, endpoints: [{{type: Service, name: both, weight: 0}}]}}]"
    )))
    .unwrap();
    let settings =
        Vec::from_iter(desired.members().map(|member| (member.settings.weight, member.settings.preserves_client_ip)));
    assert_eq!(settings, [(Some(0), Some(false)), (Some(0), Some(true))]);
}

#[test]
fn what_a_lone_listener_leaves_out_is_discovered() {
    for (given, endpoint, expected) in [
        ("", "type: Service, name: both", "TCP:80-81 UDP:53"),
        ("protocol: UDP,", "type: Service, name: both", "UDP:53"),
        (
            "portRanges: [{fromPort: 1, toPort: 1}, {fromPort: 2, toPort: 2}],",
            "type: Service, name: both",
            "TCP:1,2 UDP:1,2",
        ),
        ("", "type: Ingress, name: web", "TCP:443"),
        ("", "type: Gateway, name: dns", "TCP:53 UDP:53"),
        ("", "type: EndpointID, endpointID: 'arn:tls'", "TCP:443"),
        ("", "type: EndpointID, endpointID: 'arn:quic'", "rejected"),
        ("", "type: Service, name: twice", "rejected"),
        ("", "type: Service, name: gone", "rejected"),
        ("protocol: UDP,", "type: Ingress, name: web", "rejected"),
        ("", "type: Service, name: both}, {type: Ingress, name: web", "rejected"),
    ] {
        let found = match built(&format!("[{{{given} endpointGroups: [{{endpoints: [{{{endpoint}}}]}}]}}]")) {
            Ok(desired) => {
                Vec::from_iter(desired.listeners.iter().map(|listener| listener.settings.to_string())).join(" ")
            }
            Err(refusal) => {
                if matches!(refusal, Refusal::Rejected(_)) {
                    "rejected".to_owned()
                } else {
                    refusal.to_string()
                }
            }
        };
        assert_eq!(found, expected, "{given} {endpoint}");
    }
}

#[test]
fn a_spec_that_breaks_a_port_rule_or_has_no_single_answer_is_refused() {
    let overriding = |pairs: &[(u16, u16)]| {
        json!([{
            "portOverrides": Value::from_iter(pairs.iter().map(|(from, to)| json!({"listenerPort": from, "endpointPort": to}))),
        }])
    };
    let listener = |from: u16, to: u16, pairs: &[(u16, u16)]| {
        json!({
            "protocol": "TCP",
            "portRanges": [{"fromPort": from, "toPort": to}],
            "endpointGroups": overriding(pairs),
        })
    };
    for (listeners, why) in [
        (json!([listener(80, 81, &[(82, 9000)])]), "not its own"),
        (json!([listener(80, 81, &[(80, 9000), (81, 9000)])]), "occurs twice"),
        (json!([listener(80, 81, &[(80, 443)]), listener(443, 443, &[])]), "also a listener's port"),
        (json!([listener(80, 80, &[(80, 9000)]), listener(81, 81, &[(81, 9000)])]), "under two listeners"),
        (json!([listener(80, 90, &[]), listener(90, 91, &[])]), "overlap"),
    ] {
        assert!(built(&listeners.to_string()).unwrap_err().to_string().contains(why), "{why}");
    }
    assert!(matches!(built(&on_port_80("[{}, {region: us-east-1}]")), Err(Refusal::Unstable(_))));
}
