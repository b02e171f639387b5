//! Each difference between releases, in the last release without it and in the first with it.

use serde_json::{Value, json};
use undrift_core::model::{OwnerKind, Release};
use undrift_platform::cluster::Facts;

use super::{
    tests::{Case, gateway, route, yaml},
    *,
};
use crate::{kinds, model::key, releases::is_tested};

const TO_WEB: &str = "rules: [{backendRefs: [{name: web, port: 80}]}]";
const TWO_LISTENERS: &str = "[{name: secure, protocol: HTTPS, port: 443, tls: {options: \
    {application-networking.k8s.aws/certificate-arn: pinned}}}, {name: plain, protocol: HTTP, port: 80}]";

/// The desired state of the case's owner of this kind, or a word for why there is none.
fn built(case: &Case, kind: OwnerKind, tag: &str) -> Result<Value, &'static str> {
    let objects = Objects::from_documents(&[&case.others[..], std::slice::from_ref(&case.route)].concat()).unwrap();
    let facts = Facts { name: "blue".to_owned(), account: "1".to_owned(), vpc: "vpc-1".to_owned() };
    let release = Release::of_image(&format!("controller:{tag}"), is_tested);
    let controller = Controller { release, ..Controller::read(&[], &facts, None).unwrap() };
    let owner = objects.owners().into_iter().find(|owner| owner.kind == kind).unwrap();
    match declared(&owner, &objects, &controller) {
        Declared::Desired(wants) => {
            let mut desired = json!(wants.desired);
            desired["collected"] = wants.desired.groups.iter().map(|group| group.collected_when_unused).collect();
            desired["ports"] =
                wants.desired.service.iter().flat_map(|it| &it.listeners).map(|listener| listener.port).collect();
            Ok(desired)
        }
        Declared::SetAside { reason, .. } if reason.starts_with("the controller rejects") => Err("rejected"),
        Declared::SetAside { reason, .. } => panic!("{tag}: {reason}"),
        Declared::Absent => Err("not ours"),
    }
}

/// `expected` gives, by the tag of the image, the YAML of what is at `pointer`.
#[track_caller]
fn differs(case: &Case, kind: OwnerKind, pointer: &str, expected: &[(&str, &str)]) {
    for (tag, expected) in expected {
        let found = built(case, kind, tag).map_or_else(Value::from, |desired| json!(desired.pointer(pointer)));
        assert_eq!(found, yaml(expected), "{pointer} beside {tag}");
    }
}

#[track_caller]
fn route_differs(case: &Case, pointer: &str, expected: &[(&str, &str)]) {
    differs(case, OwnerKind::named(case.route["kind"].as_str().unwrap()).unwrap(), pointer, expected);
}

fn on(listeners: &str, kind: &str, spec: &str) -> Case {
    route(kind, spec).with(gateway("shop", "edge", listeners))
}

fn object(kind: &str, name: &str, annotations: &[(&str, &str)], spec: &str) -> Value {
    let annotations = Value::from_iter(annotations.iter().map(|(name, value)| (name.to_string(), *value)));
    let accepted = json!({"type": "Accepted", "status": "True", "reason": "Accepted", "observedGeneration": 1});
    let finalizers = ["serviceexport.k8s.aws/resources"];
    json!({
        "kind": kind,
        "metadata": {"namespace": "shop", "name": name, "generation": 1, "annotations": annotations, "finalizers": finalizers},
        "spec": yaml(spec),
        "status": {"conditions": [accepted]},
    })
}

fn export(spec: &str) -> Case {
    route("HTTPRoute", "{}").with(object("ServiceExport", "web", &[(key::FEDERATION, "amazon-vpc-lattice")], spec))
}

#[test]
fn a_parent_without_a_section_gets_the_first_listener_or_all_that_admit_it() {
    let case = |parent: &str| on(TWO_LISTENERS, "HTTPRoute", &format!("parentRefs: [{{name: edge, {parent}}}]"));
    route_differs(&case(""), "/ports", &[("v1.0.7", "[443]"), ("v1.1.7", "[443]"), ("v2.0.0", "[80, 443]")]);
    route_differs(&case("port: 80"), "/ports", &[("v1.1.7", "[443]"), ("v2.0.0", "[80]")]);
    route_differs(&case("port: 81"), "/ports", &[("v1.1.7", "[443]"), ("v2.0.0", "rejected")]);
    route_differs(&case("sectionName: plain"), "/ports", &[("v1.1.7", "[80]"), ("v2.0.0", "[80]")]);
    route_differs(&case("sectionName: gone"), "/ports", &[("v1.1.7", "rejected"), ("v2.0.0", "rejected")]);
}

#[test]
fn an_unknown_release_goes_by_the_nearest_and_one_without_a_version_by_the_newest() {
    let case = on(TWO_LISTENERS, "HTTPRoute", "parentRefs: [{name: edge}]");
    let expected = [("v0.0.18", "[443]"), ("v1.1.9", "[443]"), ("v3.0.0", "[80, 443]"), ("latest", "[80, 443]")];
    route_differs(&case, "/ports", &expected);
}

#[test]
fn listeners_came_to_admit_by_kind_and_namespace_and_later_by_hostname() {
    let grpc = on(TWO_LISTENERS, "GRPCRoute", "parentRefs: [{name: edge, sectionName: plain}]");
    route_differs(&grpc, "/ports", &[("v1.1.7", "[80]"), ("v2.0.0", "rejected")]);
    let afar = route("HTTPRoute", "parentRefs: [{name: edge, namespace: infra}]");
    let afar = afar.with(gateway("infra", "edge", TWO_LISTENERS));
    route_differs(&afar, "/service/networks", &[("v1.1.7", "[edge]"), ("v2.0.0", "rejected")]);
    let listeners = "[{name: a, protocol: HTTP, port: 80, hostname: a.example.com}]";
    let other_host = on(listeners, "HTTPRoute", "{parentRefs: [{name: edge}], hostnames: [b.example.com]}");
    route_differs(&other_host, "/ports", &[("v2.0.1", "[80]"), ("v2.0.2", "rejected")]);
}

#[test]
fn passthrough_came_late_and_first_needed_a_section() {
    let case = |section: &str| {
        let spec = format!("{{parentRefs: [{{name: edge, {section}}}], hostnames: [a.example.com], {TO_WEB}}}");
        on("[{name: tls, protocol: TLS, port: 443, tls: {mode: Passthrough}}]", "TLSRoute", &spec)
    };
    route_differs(&case("sectionName: tls"), "/ports", &[("v1.0.5", "not ours"), ("v1.0.6", "[443]")]);
    route_differs(&case(""), "/ports", &[("v1.1.7", "rejected"), ("v2.0.0", "[443]")]);
}

#[test]
fn parents_that_are_not_its_gateways_came_to_be_skipped() {
    for (parents, expected) in [
        ("{name: gone}, {name: mesh}", ["not ours", "[mesh]", "rejected"]),
        ("{name: mesh}, {name: gone, namespace: shop}", ["[gone, mesh]", "[mesh]", "rejected"]),
        ("{name: mesh}, {name: edge}", ["rejected", "[edge, mesh]", "[edge, mesh]"]),
    ] {
        let case = on(TWO_LISTENERS, "HTTPRoute", &format!("parentRefs: [{parents}]"));
        let [first, skipping, standalone] = expected;
        let expected = [("v1.1.0", first), ("v1.1.1", skipping), ("v1.1.4", skipping), ("v1.1.5", standalone)];
        route_differs(&case, "/service/networks", &expected);
    }
}

#[test]
fn a_routes_annotation_is_ignored_until_the_release_that_reads_it() {
    for (name, value, pointer, expected) in [
        ("rule-0-priority", "7", "/service/listeners/0/rules/0/priority", [("v1.1.0", "1"), ("v1.1.1", "7")]),
        ("standalone", "true", "/service/networks", [("v1.1.4", "[mesh]"), ("v1.1.5", "[]")]),
        ("tags", "a=b", "/service/extraTags", [("v1.1.5", "{}"), ("v1.1.6", "{a: b}")]),
        ("tags", "a=b", "/groups/0/extraTags", [("v1.1.5", "{}"), ("v1.1.6", "{a: b}")]),
        ("allow-takeover-from", "old", "/service/takeoverFrom", [("v1.1.6", "null"), ("v1.1.7", "old")]),
        ("service-name-override", "till", "/service/name", [("v1.1.7", "cart-shop"), ("v2.0.0", "till")]),
    ] {
        route_differs(&route("HTTPRoute", TO_WEB).annotated(name, value), pointer, &expected);
    }
}

#[test]
fn certificates_came_to_be_discovered_and_later_to_need_no_section() {
    let pointer = "/service/certificate";
    let pinned = on(TWO_LISTENERS, "HTTPRoute", "parentRefs: [{name: edge}]");
    route_differs(&pinned, pointer, &[("v2.1.2", "none"), ("v2.1.3", "{arn: pinned}")]);
    let named = on(TWO_LISTENERS, "HTTPRoute", "parentRefs: [{name: edge, sectionName: secure}]");
    route_differs(&named, pointer, &[("v1.0.7", "{arn: pinned}")]);
    let spec = "{parentRefs: [{name: edge, sectionName: a}], hostnames: [a.example.com]}";
    let open = on("[{name: a, protocol: HTTPS, port: 443, tls: {}}]", "HTTPRoute", spec);
    route_differs(&open, pointer, &[("v2.0.1", "none"), ("v2.0.2", "{discover: a.example.com}")]);
}

#[test]
fn a_backend_that_is_not_there_was_a_404_and_one_of_another_kind_failed_the_route() {
    let pointer = "/service/listeners/0/rules/0/action/fixedResponse";
    let case = |backend: &str| route("HTTPRoute", &format!("rules: [{{backendRefs: [{{{backend}}}]}}]"));
    route_differs(&case("name: gone"), pointer, &[("v2.0.1", "404"), ("v2.0.2", "500")]);
    route_differs(&case("name: web, kind: Bucket"), pointer, &[("v2.1.1", "rejected"), ("v2.1.2", "500")]);
}

#[test]
fn an_import_came_to_name_another_export_and_later_an_arn() {
    let backend = "/service/listeners/0/rules/0/action/forward/0/targetGroup";
    let case = || route("HTTPRoute", "rules: [{backendRefs: [{name: far, kind: ServiceImport}]}]");
    let annotated = |name, value| case().with(object("ServiceImport", "far", &[(name, value)], "{}"));
    let prefix = format!("{backend}/import/namePrefix");
    let expected = [("v2.0.2", "k8s-shop-far-"), ("v2.1.0", "k8s-shop-near-")];
    route_differs(&annotated(key::EXPORT_NAME, "near"), &prefix, &expected);
    let arn = "arn:aws:vpc-lattice:us-east-1:111122223333:targetgroup/tg-0123456789abcdef0";
    let expected = [("v2.1.1", "null"), ("v2.1.2", "tg-0123456789abcdef0")];
    route_differs(&annotated(key::TARGET_GROUP_ARN, arn), &format!("{backend}/external"), &expected);
    let renamed = case().annotated("service-name-override", "till");
    route_differs(&renamed, "/service/name", &[("v2.1.1", "till"), ("v2.1.2", "rejected")]);
}

#[test]
fn an_exported_port_changed_its_port_then_its_tag_then_its_protocol() {
    let policy =
        "{targetRef: {group: application-networking.k8s.aws, kind: ServiceExport, name: web}, protocol: HTTPS}";
    let case =
        export("exportedPorts: [{port: 81, routeType: HTTP}]").with(object("TargetGroupPolicy", "a", &[], policy));
    let version_tag = "/groups/0/identityTags/application-networking.k8s.aws~1ProtocolVersion";
    for (pointer, expected) in [
        ("/groups/0/config/port", &[("v1.1.1", "80"), ("v1.1.2", "81")][..]),
        (version_tag, &[("v1.1.3", "HTTP"), ("v1.1.4", "HTTP1")]),
        ("/collected", &[("v1.1.3", "[true]"), ("v1.1.4", "[false]")]),
        ("/groups/0/config/protocol", &[("v1.1.1", "HTTPS"), ("v1.1.7", "HTTP"), ("v2.0.0", "HTTPS")]),
    ] {
        differs(&case, kinds::SERVICE_EXPORT, pointer, expected);
    }
}

#[test]
fn an_export_came_to_take_its_services_health_check_and_later_to_name_another_service() {
    let policy = "{targetRef: {kind: Service, name: web}, healthCheck: {path: /ready}}";
    let checked = export("{}").with(object("TargetGroupPolicy", "a", &[], policy));
    let expected = [("v1.1.3", "/"), ("v1.1.4", "/ready")];
    differs(&checked, kinds::SERVICE_EXPORT, "/groups/0/healthCheck/path", &expected);

    let annotations = [(key::FEDERATION, "amazon-vpc-lattice"), (key::EXPORTED_SERVICE, "web")];
    let alias = route("HTTPRoute", "{}").with(object("ServiceExport", "alias", &annotations, "{}"));
    let expected = [("v2.0.2", "rejected"), ("v2.1.0", "k8s-shop-alias-")];
    differs(&alias, kinds::SERVICE_EXPORT, "/groups/0/namePrefix", &expected);
}

#[test]
fn an_auth_policy_came_to_follow_its_target_into_another_namespace() {
    let spec =
        "{targetRef: {group: gateway.networking.k8s.io, kind: HTTPRoute, name: cart, namespace: far}, policy: p}";
    let case = route("HTTPRoute", "{}").with(object("IAMAuthPolicy", "a", &[], spec));
    route_differs(&case, "/service/policies/auth", &[("v1.1.7", "p"), ("v2.0.0", "null")]);
}

#[test]
fn a_service_network_object_means_nothing_to_a_release_without_its_reconciler() {
    let mut network = object("ServiceNetwork", "mesh", &[], "{}");
    network["metadata"]["namespace"] = "".into();
    let case = route("HTTPRoute", "{}").with(network);
    differs(&case, kinds::SERVICE_NETWORK, "/network/name", &[("v2.0.2", "not ours"), ("v2.1.0", "mesh")]);
}
