//! The release of the Gateway API Controller that the suite was given, and what it can be given in turn.

use std::path::PathBuf;

use serde_json::{Value, json};

use crate::{
    accelerator::isolation::assert_only_loopback,
    rig::{is_route, path_in, shared},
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
    if version() < [1, 1, 0] {
        for route in objects.extract_if(.., |object| is_route(object) && causes_a_panic(object)) {
            println!("Left out: the route {}, on which this release's process ends", route["metadata"]["name"]);
        }
        // Gateway API v1.0 wants a reference wherever TLS is terminated. The controller never reads it.
        let listeners = objects.iter_mut().filter_map(|it| it.pointer_mut("/spec/listeners")?.as_array_mut()).flatten();
        for tls in listeners.filter_map(|listener| listener.get_mut("tls")).filter(|tls| tls["mode"] != "Passthrough") {
            tls["certificateRefs"] = json!([{"name": "unused"}]);
        }
    }
    objects
}

/// Later releases recover from these.
fn causes_a_panic(route: &Value) -> bool {
    let parents = items(&route["spec"]["parentRefs"]);
    let mut matches = items(&route["spec"]["rules"]).iter().flat_map(|rule| items(&rule["matches"]));
    parents.iter().any(|parent| parent["name"] != parents[0]["name"] && parent["namespace"].is_null())
        || (route["kind"] == "GRPCRoute" && matches.any(|it| it["method"].is_null()))
}
