//! The console's helpers for Global Accelerator and its load balancers. Resources are JSON, as the API describes them.

use serde_json::{Value, json};

use super::normalized_state::{NormalizedState, add};
use super::{Console, expect, only};
use crate::aws::{ApiError, without_nulls};

const GA: &str = "globalaccelerator";

impl Console {
    /// Waits for earlier deployments first, as a person would. The one that it starts is left running.
    ///
    /// Like an SDK, it makes up the token of a create that has none.
    pub fn try_ga(&self, operation: &str, mut input: Value) -> Result<Value, ApiError> {
        if operation.starts_with("Create") && input["IdempotencyToken"].is_null() {
            input["IdempotencyToken"] = uuid::Uuid::new_v4().to_string().into();
        }
        self.aws.settle();
        self.aws.call(self.caller, GA, operation, without_nulls(input))
    }

    #[track_caller]
    pub fn ga(&self, operation: &str, input: Value) -> Value {
        expect(operation, self.try_ga(operation, input))
    }

    pub fn accelerators(&self) -> Vec<Value> {
        self.ga_list("Accelerators", json!({}))
    }

    /// The one that is tagged as belonging to the object `namespace/name`.
    #[track_caller]
    pub fn accelerator(&self, stack: &str) -> Value {
        let mut tagged = self.accelerators();
        tagged.retain(|accelerator| self.ga_tags(accelerator)["aga.k8s.aws/stack"] == stack);
        assert_eq!(tagged.len(), 1, "expected one accelerator for {stack}");
        tagged.remove(0)
    }

    /// As a map from key to value.
    #[track_caller]
    pub fn ga_tags(&self, accelerator: &Value) -> Value {
        let input = json!({"ResourceArn": accelerator["AcceleratorArn"]});
        let reply = expect("ListTagsForResource", self.aws.call(self.caller, GA, "ListTagsForResource", input));
        items(&reply["Tags"]).map(|tag| (tag["Key"].as_str().unwrap_or_default(), tag["Value"].clone())).collect()
    }

    #[track_caller]
    pub fn ga_listeners(&self, accelerator: &Value) -> Vec<Value> {
        self.ga_list("Listeners", json!({"AcceleratorArn": accelerator["AcceleratorArn"]}))
    }

    /// The one that has `port` in any of its ranges.
    #[track_caller]
    pub fn ga_listener(&self, accelerator: &Value, protocol: &str, port: u16) -> Value {
        let mut listeners = self.ga_listeners(accelerator);
        listeners.retain(|listener| ranges(listener).iter().any(|&[from, to]| (from..=to).contains(&port.into())));
        listeners.retain(|listener| listener["Protocol"] == protocol);
        assert_eq!(listeners.len(), 1, "expected one listener on {protocol} {port}");
        listeners.remove(0)
    }

    #[track_caller]
    pub fn endpoint_groups(&self, listener: &Value) -> Vec<Value> {
        self.ga_list("EndpointGroups", json!({"ListenerArn": listener["ListenerArn"]}))
    }

    #[track_caller]
    pub fn endpoint_group(&self, listener: &Value, region: &str) -> Value {
        only(self.endpoint_groups(listener), "EndpointGroupRegion", region)
    }

    pub fn load_balancers(&self, region: &str) -> Vec<Value> {
        let call =
            |input| self.aws.call_in(region, self.caller, "elasticloadbalancing", "DescribeLoadBalancers", input);
        all_pages("LoadBalancers", ["Marker", "NextMarker"], json!({}), call)
    }

    /// Deletes the groups first, as the service demands.
    #[track_caller]
    pub fn delete_ga_listener(&self, listener: &Value) {
        for group in self.endpoint_groups(listener) {
            self.ga("DeleteEndpointGroup", json!({"EndpointGroupArn": group["EndpointGroupArn"]}));
        }
        self.ga("DeleteListener", json!({"ListenerArn": listener["ListenerArn"]}));
    }

    /// Disables it and deletes its listeners first. Hold the events, or undrift may undo those steps.
    #[track_caller]
    pub fn delete_accelerator(&self, accelerator: &Value) {
        let arn = &accelerator["AcceleratorArn"];
        self.ga("UpdateAccelerator", json!({"AcceleratorArn": arn, "Enabled": false}));
        for listener in self.ga_listeners(accelerator) {
            self.delete_ga_listener(&listener);
        }
        self.ga("DeleteAccelerator", json!({"AcceleratorArn": arn}));
    }

    /// Health checks and flow logs are left out, because no spec has them.
    pub(super) fn add_accelerators(&self, state: &mut NormalizedState) {
        for accelerator in self.accelerators() {
            let place = format!("accelerator {}", accelerator["Name"]);
            for listener in self.ga_listeners(&accelerator) {
                let place = format!("{place} listener {} {}", listener["Protocol"], json!(ranges(&listener)));
                for group in self.endpoint_groups(&listener) {
                    add(state, format!("{place} group {}", group["EndpointGroupRegion"]), normalized_group(&group));
                }
                add(state, place, json!({"affinity": listener["ClientAffinity"]}));
            }
            let tags = self.ga_tags(&accelerator);
            let content =
                json!({"type": accelerator["IpAddressType"], "enabled": accelerator["Enabled"], "tags": tags});
            add(state, place, content);
        }
    }

    #[track_caller]
    fn ga_list(&self, plural: &str, input: Value) -> Vec<Value> {
        let call = |input| self.aws.call(self.caller, GA, &format!("List{plural}"), input);
        all_pages(plural, ["NextToken", "NextToken"], input, call)
    }
}

#[track_caller]
pub(super) fn all_pages(
    plural: &str,
    [sent_token, given_token]: [&str; 2],
    mut input: Value,
    call: impl Fn(Value) -> Result<Value, ApiError>,
) -> Vec<Value> {
    let mut all = Vec::new();
    loop {
        let mut page = expect(&format!("listing {plural}"), call(input.clone()));
        all.extend(items(&page[plural]).cloned());
        match page[given_token].take() {
            Value::Null => return all,
            token => input[sent_token] = token,
        }
    }
}

fn normalized_group(group: &Value) -> Value {
    let endpoint = |it: &Value| json!([it["EndpointId"], it["Weight"], it["ClientIPPreservationEnabled"]]);
    let mut endpoints: Vec<Value> = items(&group["EndpointDescriptions"]).map(endpoint).collect();
    endpoints.sort_by_key(Value::to_string);
    let overrides = sorted_pairs(&group["PortOverrides"], ["ListenerPort", "EndpointPort"]);
    json!({"dial": group["TrafficDialPercentage"], "overrides": overrides, "endpoints": endpoints})
}

fn ranges(listener: &Value) -> Vec<[u64; 2]> {
    sorted_pairs(&listener["PortRanges"], ["FromPort", "ToPort"])
}

fn sorted_pairs(list: &Value, members: [&str; 2]) -> Vec<[u64; 2]> {
    let mut pairs: Vec<_> = items(list).map(|it| members.map(|name| it[name].as_u64().unwrap_or_default())).collect();
    pairs.sort_unstable();
    pairs
}

pub(super) fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
