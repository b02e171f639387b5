//! A small estate to test against, in which time passes only on `settle`.

use std::time::Duration;

use serde_json::{Value, json};
use undrift_sandbox::aws::{ApiError, Aws, AwsOptions, Caller, VPC};
use undrift_sandbox::faults::Faults;

pub const NEVER: Duration = Duration::from_secs(3600);

/// A network, a service with an HTTP listener, and a target group: all active, none linked.
pub struct Estate {
    pub aws: Aws,
    pub faults: Faults,
    pub network: Resource,
    pub service: Resource,
    pub listener: Resource,
    pub group: Resource,
}

#[derive(Default)]
pub struct Resource {
    pub id: String,
    pub arn: String,
}

impl Estate {
    pub fn new() -> Estate {
        Estate::with(|_| {})
    }

    pub fn with(adjust: impl FnOnce(&mut AwsOptions)) -> Estate {
        let mut options = AwsOptions { transition: NEVER, draining: NEVER, ..AwsOptions::default() };
        adjust(&mut options);
        let faults = Faults::default();
        let mut estate = Estate {
            aws: Aws::new(options, faults.clone()),
            faults,
            network: Resource::default(),
            service: Resource::default(),
            listener: Resource::default(),
            group: Resource::default(),
        };
        estate.network = estate.create("CreateServiceNetwork", json!({"name": "shop"}));
        estate.service = estate.create("CreateService", json!({"name": "cart"}));
        estate.group = estate.create("CreateTargetGroup", group("cart", json!({})));
        estate.listener =
            estate.create("CreateListener", json!({"name": "http", "protocol": "HTTP", "defaultAction": fixed(404)}));
        estate
    }

    /// Calls Lattice. The estate's own resources fill the identifiers that the operation needs and `input` omits.
    pub fn call_as(&self, caller: Caller, operation: &str, input: Value) -> Result<Value, ApiError> {
        let names = |words: &[&str]| words.iter().any(|word| operation.contains(word));
        let is_service = operation.ends_with("Service") || names(&["ServiceAssociation", "Listener", "Rule"]);
        let implied = [
            ("serviceNetworkIdentifier", &self.network.id, names(&["ServiceNetwork"])),
            ("serviceIdentifier", &self.service.id, is_service),
            ("listenerIdentifier", &self.listener.id, names(&["Listener", "Rule"])),
            ("targetGroupIdentifier", &self.group.id, names(&["Target"])),
            ("resourceIdentifier", &self.service.id, names(&["AuthPolicy", "AccessLog"])),
            ("resourceArn", &self.service.arn, names(&["Resource"])),
        ];
        let implied = implied.into_iter().filter(|&(.., applies)| applies).map(|(member, id, _)| (member, id.as_str()));
        self.aws.lattice(caller, operation, merged(implied.collect(), input))
    }

    pub fn call(&self, operation: &str, input: Value) -> Result<Value, ApiError> {
        self.call_as(Caller::Operator, operation, input)
    }

    #[track_caller]
    pub fn ok(&self, operation: &str, input: Value) -> Value {
        self.call(operation, input).expect(operation)
    }

    /// 200 for any success.
    pub fn status(&self, operation: &str, input: Value) -> u16 {
        status(self.call(operation, input))
    }

    /// Creates a resource and lets it become active.
    #[track_caller]
    pub fn create(&self, operation: &str, input: Value) -> Resource {
        let reply = self.ok(operation, input);
        self.aws.settle();
        Resource { id: text(&reply["id"]), arn: text(&reply["arn"]) }
    }

    /// Checks that each call fails with `status` and changes nothing.
    #[track_caller]
    pub fn assert_refused(&self, status: u16, cases: impl IntoIterator<Item = (&'static str, Value)>) {
        let before = self.aws.snapshot();
        for (operation, input) in cases {
            assert_eq!(self.status(operation, input.clone()), status, "{operation} {input}");
            assert_eq!(self.aws.snapshot(), before, "{operation} {input}");
        }
    }
}

pub fn status(reply: Result<Value, ApiError>) -> u16 {
    reply.map_or_else(|error| error.status, |_| 200)
}

#[track_caller]
pub fn text(value: &Value) -> String {
    value.as_str().expect("a string").to_owned()
}

/// One member of each item of a list.
#[track_caller]
pub fn column(list: &Value, member: &str) -> Value {
    list.as_array().expect("a list").iter().map(|item| item[member].clone()).collect()
}

/// `base` with the top-level members of `overrides`.
pub fn merged(mut base: Value, overrides: Value) -> Value {
    for (member, value) in overrides.as_object().expect("an object") {
        base[member] = value.clone();
    }
    base
}

pub fn group(name: &str, config: Value) -> Value {
    json!({"name": name, "type": "IP", "config": merged(json!({"protocol": "HTTP", "vpcIdentifier": VPC}), config)})
}

pub fn rule(priority: u16) -> Value {
    json!({
        "name": format!("at-{priority}"),
        "priority": priority,
        "match": {"httpMatch": {"method": "GET"}},
        "action": fixed(404),
    })
}

pub fn fixed(status: u16) -> Value {
    json!({"fixedResponse": {"statusCode": status}})
}

pub fn forward(group: &str) -> Value {
    json!({"forward": {"targetGroups": [{"targetGroupIdentifier": group}]}})
}

pub fn targets(addresses: &[&str]) -> Value {
    json!({"targets": addresses.iter().map(|address| json!({"id": address})).collect::<Value>()})
}
