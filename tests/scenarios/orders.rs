//! The small fixture that most scenarios use, and the helpers that they share.

use serde_json::{Value, json};
use undrift_sandbox::{
    Options,
    aws::{Caller, OTHER_ACCOUNT},
    faults::{Effect, Fault, FaultHandle},
};

use crate::support::{Report, World, fixture, respond, rule_for, tag_key};

pub const ORDERS: &str = "httproute/shop/orders";
pub const SERVICE: &str = "orders-shop";

impl World {
    pub async fn orders() -> Self {
        Self::converged(fixture("orders")).await
    }

    pub async fn orders_with(adjust: impl FnOnce(&mut Options)) -> Self {
        let mut options = Self::options();
        adjust(&mut options);
        Self::converged_with(options, fixture("orders")).await
    }

    pub fn break_rule(&self, priority: u16) {
        self.operator.edit("UpdateRule", &self.operator.rule(SERVICE, 80, priority), json!({"action": respond(500)}));
    }

    /// Unlike `break_rule`, it takes no backend's traffic away, and so is never kept as a traffic move.
    pub fn misroute_rule(&self, priority: u16) {
        let rule = self.operator.rule(SERVICE, 80, priority);
        self.operator.edit("UpdateRule", &rule, json!({"match": rule_for("/elsewhere", priority)["match"]}));
    }

    pub fn is_broken(&self, priority: u16) -> bool {
        self.operator.rule(SERVICE, 80, priority)["action"] == respond(500)
    }

    pub async fn patch_route(&self, patch: Value) {
        self.cluster.patch("HTTPRoute", "shop", "orders", patch).await.unwrap();
    }

    pub async fn annotate_route(&self, name: &str, value: impl Into<Value>) {
        self.patch_route(json!({"metadata": {"annotations": {tag_key(name): value.into()}}})).await;
    }

    /// The controller marks each object as seen, and changes nothing that it has already built.
    pub async fn take_up_specs(&self) {
        self.load(Vec::new()).await.unwrap();
    }

    pub async fn edit_endpoints(&self, edit: impl FnOnce(&mut Vec<Value>)) {
        let mut slice = self.cluster.get("EndpointSlice", "shop", "orders-sandbox").await.unwrap().unwrap();
        edit(slice["endpoints"].as_array_mut().unwrap());
        self.cluster.apply(slice).await.unwrap();
    }

    pub fn on(&self, operation: &str, effect: Effect) -> FaultHandle {
        self.faults.add(Fault::new(effect).operation(operation).times(1))
    }

    /// Delivers the events, and runs `meanwhile` while the function is held at `pause`.
    pub async fn deliver_pausing(&self, pause: &FaultHandle, meanwhile: impl Future<Output = ()>) -> Report {
        let interlude = async {
            pause.reached().await;
            meanwhile.await;
            pause.resume();
        };
        tokio::join!(self.deliver(), interlude).0
    }

    pub fn associate(&self, caller: Caller, network: &str) -> Value {
        let console = self.console(caller);
        let network = console.change("CreateServiceNetwork", json!({"name": network}));
        let input = json!({"serviceNetworkIdentifier": network["id"], "serviceIdentifier": self.operator.service(SERVICE)["arn"]});
        console.change("CreateServiceNetworkServiceAssociation", input)
    }

    pub fn networks_joined(&self) -> Vec<String> {
        self.aws.settle();
        let associations =
            self.operator.list_under("ListServiceNetworkServiceAssociations", &self.operator.service(SERVICE));
        let mut names: Vec<String> =
            associations.iter().map(|it| it["serviceNetworkName"].as_str().unwrap().to_owned()).collect();
        names.sort();
        names
    }

    pub fn share_service(&self) {
        let input = json!({
            "name": "partner",
            "principals": [OTHER_ACCOUNT],
            "resourceArns": [self.operator.service(SERVICE)["arn"]],
        });
        self.aws.call(Caller::Operator, "ram", "CreateResourceShare", input).unwrap();
        self.aws.settle();
    }

    pub fn is_service_shared(&self) -> bool {
        let shared = self.aws.call(Caller::Operator, "ram", "ListResources", json!({"resourceOwner": "SELF"})).unwrap();
        shared["resources"]
            .as_array()
            .unwrap()
            .iter()
            .any(|resource| resource["arn"] == self.operator.service(SERVICE)["arn"])
    }

    /// A new, empty group with the settings and the tags of `original`.
    pub fn clone_group(&self, caller: Caller, original: &Value, name: &str) -> Value {
        let input =
            json!({"name": name, "type": "IP", "config": original["config"], "tags": self.operator.tags(original)});
        self.console(caller).change("CreateTargetGroup", input)
    }
}

pub fn reason(finding: &Value) -> &str {
    finding["reason"].as_str().unwrap()
}

pub const NO_WRITES: [&str; 0] = [];
