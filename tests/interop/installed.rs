//! The release of the Gateway API Controller under test, and the changes that manifests need for it.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{
    accelerator::isolation::assert_only_loopback,
    harness::{path_in, shared},
    worlds::items,
};

pub type Version = [u32; 3];

pub const NEWEST: Version = [2, 1, 3];
/// Earlier releases have the first AWS SDK for Go, which does not read `AWS_ENDPOINT_URL`.
const FOLLOWS_ENDPOINT_URL: Version = [2, 1, 1];

pub fn tag([major, minor, patch]: Version) -> String {
    format!("v{major}.{minor}.{patch}")
}

pub fn version() -> Version {
    let Ok(text) = std::env::var("GATEWAY_CONTROLLER_VERSION") else { return NEWEST };
    let numbers: Option<Vec<u32>> = text.trim_start_matches('v').split('.').map(|it| it.parse().ok()).collect();
    let version = numbers.and_then(|numbers| numbers.try_into().ok());
    version.unwrap_or_else(|| panic!("GATEWAY_CONTROLLER_VERSION is {text:?}; give a release, such as v1.1.5"))
}

/// Whether the release is `since` or later. If not, says that `what` is not run.
pub fn can_run(what: &str, since: Version) -> bool {
    if version() < since {
        println!("Not run: {what}, which needs {} of the controller", tag(since));
    }
    version() >= since
}

/// Fails for a release that could not be kept from calling AWS.
pub fn binary() -> PathBuf {
    if needs_tagging_api_off() {
        assert!(version() >= [1, 0, 6], "this release always calls AWS's own Tagging API; use v1.0.6 or later");
        assert!(version() < [2, 0, 2], "this release calls AWS's own ACM; use v2.0.1, or v2.1.1 or later");
        assert_only_loopback();
    }
    path_in("GATEWAY_CONTROLLER_BIN", "the AWS Gateway API Controller")
}

pub fn needs_tagging_api_off() -> bool {
    version() < FOLLOWS_ENDPOINT_URL
}

pub fn crds() -> PathBuf {
    match version() >= [2, 1, 0] && std::env::var_os("GATEWAY_CONTROLLER_CRDS").is_none() {
        true => shared().join("crds"),
        false => path_in("GATEWAY_CONTROLLER_CRDS", "a folder with the CRDs of this release and of its Gateway API"),
    }
}

/// `objects` as a user of this release would have to write them.
pub fn adapted(mut objects: Vec<Value>) -> Vec<Value> {
    if version() < [2, 1, 0] {
        objects.retain(|object| object["kind"] != "ServiceNetwork");
    }
    // Before v1.1.0 a panic ends the controller's process.
    if version() < [1, 1, 0] {
        for object in objects.extract_if(.., |it| has_grpc_match_without_method(it) || logs_to_no_namespace(it)) {
            println!("Left out: {} {}, on which this release panics", object["kind"], object["metadata"]["name"]);
        }
        objects.iter_mut().for_each(name_parent_namespaces);
        objects.iter_mut().for_each(add_certificate_refs);
    }
    objects
}

fn has_grpc_match_without_method(object: &Value) -> bool {
    let mut matches = items(&object["spec"]["rules"]).iter().flat_map(|rule| items(&rule["matches"]));
    object["kind"] == "GRPCRoute" && matches.any(|it| it["method"].is_null())
}

fn logs_to_no_namespace(object: &Value) -> bool {
    let is_in_default = object["metadata"]["namespace"].as_str().is_none_or(|namespace| namespace == "default");
    object["kind"] == "AccessLogPolicy" && !is_in_default && object["spec"]["targetRef"]["namespace"].is_null()
}

/// It panics on a second Gateway whose namespace is left out.
fn name_parent_namespaces(object: &mut Value) {
    let namespace = json!(object["metadata"]["namespace"].as_str().unwrap_or("default"));
    for parent in items_at(object, "/spec/parentRefs").skip(1).filter(|parent| parent["namespace"].is_null()) {
        parent["namespace"] = namespace.clone();
    }
}

/// Gateway API v1.0 wants one wherever TLS is terminated. The controller never reads it.
fn add_certificate_refs(object: &mut Value) {
    let terminates = |it: &&mut Value| it["protocol"] != "HTTP" && it["tls"]["mode"] != "Passthrough";
    for listener in items_at(object, "/spec/listeners").filter(terminates) {
        listener["tls"]["certificateRefs"] = json!([{"name": "unused"}]);
    }
}

fn items_at<'v>(object: &'v mut Value, pointer: &str) -> impl Iterator<Item = &'v mut Value> {
    object.pointer_mut(pointer).and_then(Value::as_array_mut).into_iter().flatten()
}
