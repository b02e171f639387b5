//! Global Accelerator, against a small accelerator in which time passes only on `settle`.

mod lifecycle;
mod observed;
mod rules;
mod wire;

use serde_json::{Value, json};
use undrift_sandbox::Console;
use undrift_sandbox::aws::{ACCOUNT, ApiError, Aws, AwsOptions, Caller, LoadBalancer, REGION};
use undrift_sandbox::faults::Faults;

use crate::estate::{NEVER, merged, text};

/// TCP 80-81 with a group that sends port 80 to 8080 of an ALB, and TCP 443 with no group.
struct Edge {
    aws: Aws,
    faults: Faults,
    console: Console,
    accelerator: String,
    listener: String,
    other_listener: String,
    group: String,
}

impl Edge {
    fn new() -> Edge {
        Edge::with(AwsOptions { transition: NEVER, ..AwsOptions::default() })
    }

    fn with(options: AwsOptions) -> Edge {
        let faults = Faults::default();
        let aws = Aws::new(options, faults.clone());
        let usable = |name| LoadBalancer::new(&balancer(name), name, &[]).unwrap();
        let [mut ipv4, mut internal, mut bare] = ["app/ipv4", "app/internal", "net/bare"].map(usable);
        (ipv4.dual_stack, internal.internal, bare.security_groups) = (false, true, Vec::new());
        for balancer in [usable("app/web"), usable("net/api"), ipv4, internal, bare] {
            aws.put_load_balancer(balancer);
        }

        let console = Console::new(&aws, Caller::Operator);
        let create = |kind: &str, input| text(&console.ga(&format!("Create{kind}"), input)[kind][format!("{kind}Arn")]);
        let tags = json!([{"Key": "aga.k8s.aws/stack", "Value": "shop/web"}]);
        let accelerator = create("Accelerator", json!({"Name": "k8s_shop_web", "Tags": tags}));
        let listen = |range| create("Listener", merged(tcp(&[range]), json!({"AcceleratorArn": accelerator})));
        let (listener, other_listener) = (listen((80, 81)), listen((443, 443)));
        let group = merged(overrides(&[(80, 8080)]), json!({"ListenerArn": listener, "EndpointGroupRegion": REGION}));
        let group = create("EndpointGroup", merged(group, endpoint("app/web", json!({}))));
        aws.settle();
        Edge { aws, faults, console, accelerator, listener, other_listener, group }
    }

    /// ARNs that `input` omits are filled in from this accelerator's resources, and a create gets a new token.
    fn call(&self, operation: &str, input: Value) -> Result<Value, ApiError> {
        let implied = json!({
            "AcceleratorArn": self.accelerator,
            "ResourceArn": self.accelerator,
            "ListenerArn": self.listener,
            "EndpointGroupArn": self.group,
            "IdempotencyToken": uuid::Uuid::new_v4().to_string(),
        });
        self.aws.call(Caller::Operator, "globalaccelerator", operation, merged(implied, input))
    }

    #[track_caller]
    fn ok(&self, operation: &str, input: Value) -> Value {
        self.call(operation, input).expect(operation)
    }

    fn status(&self) -> Value {
        self.ok("DescribeAccelerator", json!({}))["Accelerator"]["Status"].take()
    }

    /// Checks that each call fails with the exception and changes nothing.
    #[track_caller]
    fn assert_refused(&self, exception: &str, cases: impl IntoIterator<Item = (&'static str, Value)>) {
        let before = self.aws.snapshot();
        for (operation, input) in cases {
            let code = self.call(operation, input.clone()).map_err(|error| error.code);
            assert_eq!(code, Err(format!("{exception}Exception")), "{operation} {input}");
            assert_eq!(self.aws.snapshot(), before, "{operation} {input}");
        }
    }
}

fn balancer(name: &str) -> String {
    format!("arn:aws:elasticloadbalancing:{REGION}:{ACCOUNT}:loadbalancer/{name}/0123456789abcdef")
}

fn endpoint(name: &str, settings: Value) -> Value {
    let id = if name.contains('/') { balancer(name) } else { name.to_owned() };
    json!({"EndpointConfigurations": [merged(json!({"EndpointId": id}), settings)]})
}

fn tcp(ranges: &[(u32, u32)]) -> Value {
    let ranges: Value = ranges.iter().map(|(from, to)| json!({"FromPort": from, "ToPort": to})).collect();
    json!({"Protocol": "TCP", "PortRanges": ranges})
}

fn overrides(pairs: &[(u16, u16)]) -> Value {
    let pairs: Value = pairs.iter().map(|(from, to)| json!({"ListenerPort": from, "EndpointPort": to})).collect();
    json!({"PortOverrides": pairs})
}
