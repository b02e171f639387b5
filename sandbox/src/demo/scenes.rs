//! The demo's hand changes to the estate of `examples/shop.yaml`.

use serde_json::{Value, json};
use undrift_sandbox::Console;
use undrift_sandbox::aws::Caller;

pub struct Scene {
    pub title: &'static str,
    pub caller: Caller,
    pub make: fn(&Console),
}

pub const SCENES: &[Scene] = &[
    Scene {
        title: "The engineer on call sends every checkout to the canary",
        caller: Caller::Operator,
        make: |aws| {
            let action = forward(aws, &[("shop-cart-v1", 0), ("shop-cart-v2", 100)]);
            aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": action}));
        },
    },
    Scene {
        title: "A CloudFormation stack lets unmatched paths through",
        caller: Caller::CloudFormation,
        make: |aws| {
            let action = forward(aws, &[("shop-orders", 1)]);
            aws.edit("UpdateListener", &aws.listener("orders-shop", 80), json!({"defaultAction": action}));
        },
    },
    Scene {
        title: "An administrator turns authentication off",
        caller: Caller::Sso,
        make: |aws| {
            aws.edit("UpdateService", &aws.service("cart-shop"), json!({"authType": "NONE"}));
        },
    },
    Scene {
        title: "A script turns an accelerator's traffic dial to zero",
        caller: Caller::IamUser,
        make: |aws| {
            let group = aws.endpoint_groups(&aws.ga_listener(&aws.accelerator("shop/front"), "TCP", 443)).remove(0);
            let input = json!({"EndpointGroupArn": group["EndpointGroupArn"], "TrafficDialPercentage": 0});
            aws.ga("UpdateEndpointGroup", input);
        },
    },
    Scene {
        title: "The root user deletes a whole service",
        caller: Caller::Root,
        make: |aws| aws.delete_service("cart-shop"),
    },
];

fn forward(aws: &Console, shares: &[(&str, u16)]) -> Value {
    let share =
        |(backend, weight): &(&str, u16)| json!({"targetGroupIdentifier": aws.group(backend)["id"], "weight": weight});
    json!({"forward": {"targetGroups": Vec::from_iter(shares.iter().map(share))}})
}
