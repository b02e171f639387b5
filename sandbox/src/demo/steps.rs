//! The demo's hand changes to the estate of `examples/shop.yaml`.

use serde_json::{Value, json};
use undrift_sandbox::Console;
use undrift_sandbox::aws::Caller;

pub struct Step {
    pub title: &'static str,
    pub caller: Caller,
    pub make: fn(&Console),
    /// The owner whose traffic move undrift is to keep.
    pub kept_for: Option<&'static str>,
}

pub const STEPS: &[Step] = &[
    Step {
        title: "The engineer on call sends every checkout to the canary",
        caller: Caller::Operator,
        kept_for: None,
        make: |aws| {
            let action = forward(aws, &[("shop-cart-v1", 0), ("shop-cart-v2", 100)]);
            aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": action}));
        },
    },
    Step {
        title: "A CloudFormation stack lets unmatched paths through",
        caller: Caller::CloudFormation,
        kept_for: None,
        make: |aws| {
            let action = forward(aws, &[("shop-orders", 1)]);
            aws.edit("UpdateListener", &aws.listener("orders-shop", 80), json!({"defaultAction": action}));
        },
    },
    Step {
        title: "An administrator turns authentication off",
        caller: Caller::Sso,
        kept_for: None,
        make: |aws| {
            aws.edit("UpdateService", &aws.service("cart-shop"), json!({"authType": "NONE"}));
        },
    },
    Step {
        title: "A script turns an accelerator's traffic dial to zero",
        caller: Caller::IamUser,
        kept_for: None,
        make: turn_the_dial_to_zero,
    },
    Step {
        title: "The script turns it to zero again: it is a failover",
        caller: Caller::IamUser,
        kept_for: Some("globalaccelerator/shop/front"),
        make: turn_the_dial_to_zero,
    },
    Step {
        title: "The root user deletes a whole service",
        caller: Caller::Root,
        kept_for: None,
        make: |aws| aws.delete_service("cart-shop"),
    },
];

fn turn_the_dial_to_zero(aws: &Console) {
    let group = aws.endpoint_groups(&aws.ga_listener(&aws.accelerator("shop/front"), "TCP", 443)).remove(0);
    aws.ga("UpdateEndpointGroup", json!({"EndpointGroupArn": group["EndpointGroupArn"], "TrafficDialPercentage": 0}));
}

fn forward(aws: &Console, shares: &[(&str, u16)]) -> Value {
    let share =
        |(backend, weight): &(&str, u16)| json!({"targetGroupIdentifier": aws.group(backend)["id"], "weight": weight});
    json!({"forward": {"targetGroups": Vec::from_iter(shares.iter().map(share))}})
}
