//! Every kind of drift that undrift repairs, as a change to the estate of `fixtures/shop.yaml`.

use serde_json::{Value, json};
use undrift_sandbox::Console;

use super::{forward, respond, rule_for, tag_key};

pub struct HandChange {
    pub name: &'static str,
    /// Make it while events are held: a change of several calls would race its own repair.
    pub make: fn(&Console),
}

macro_rules! hand_changes {
    ($($name:ident: $make:expr,)*) => {
        &[$(HandChange {
            name: stringify!($name),
            make: |console| {
                let make: fn(&Console) -> _ = $make;
                make(console);
            },
        },)*]
    };
}
pub(super) use hand_changes;

pub const ROUTING: &[HandChange] = hand_changes! {
    weights_changed: |aws| {
        let action = forward(&[(&aws.group("shop-cart-v1"), 0), (&aws.group("shop-cart-v2"), 100)]);
        aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": action}))
    },
    rule_made_to_fail: |aws| aws.edit("UpdateRule", &aws.rule("orders-shop", 80, 1), json!({"action": respond(500)})),
    imported_backend_dropped: |aws| {
        for port in [80, 443] {
            aws.edit("UpdateRule", &aws.rule("cart-shop", port, 2), json!({"action": respond(404)}));
        }
    },
    match_changed: |aws| {
        aws.edit("UpdateRule", &aws.rule("cart-shop", 443, 1), json!({"match": rule_for("/other", 1)["match"]}))
    },
    grpc_match_made_case_blind: |aws| {
        let mut rule = aws.rule("stock-shop", 443, 1);
        rule["match"]["httpMatch"]["pathMatch"]["caseSensitive"] = false.into();
        aws.edit("UpdateRule", &rule, json!({"match": rule["match"]}))
    },
    priority_moved_far: |aws| aws.edit("UpdateRule", &aws.rule("orders-shop", 80, 1), json!({"priority": 1500})),
    priorities_swapped: |aws| {
        let moves = [(1, 2), (2, 1)]
            .map(|(from, to)| json!({"ruleIdentifier": aws.rule("orders-shop", 80, from)["id"], "priority": to}));
        aws.edit("BatchUpdateRule", &aws.listener("orders-shop", 80), json!({"rules": moves}))
    },
    rule_deleted: |aws| aws.edit("DeleteRule", &aws.rule("orders-shop", 80, 2), json!({})),
    rule_added: |aws| aws.edit("CreateRule", &aws.listener("orders-shop", 80), rule_for("/admin", 50)),
    rule_replaced_by_another: |aws| {
        aws.edit("DeleteRule", &aws.rule("orders-shop", 80, 1), json!({}));
        aws.edit("CreateRule", &aws.listener("orders-shop", 80), rule_for("/admin", 1))
    },
    default_action_changed: |aws| {
        aws.edit(
            "UpdateListener",
            &aws.listener("orders-shop", 80),
            json!({"defaultAction": forward(&[(&aws.group("shop-orders"), 1)])}),
        )
    },
    passthrough_weight_changed: |aws| {
        aws.edit(
            "UpdateListener",
            &aws.listener("vault-shop", 443),
            json!({"defaultAction": forward(&[(&aws.group("shop-vault"), 7)])}),
        )
    },
    listener_deleted: |aws| aws.edit("DeleteListener", &aws.listener("cart-shop", 443), json!({})),
    passthrough_listener_deleted: |aws| aws.edit("DeleteListener", &aws.listener("vault-shop", 443), json!({})),
    listener_added: |aws| add_listener(aws, "orders-shop", "HTTP", 8080),
    listener_given_another_protocol: |aws| {
        aws.edit("DeleteListener", &aws.listener("orders-shop", 80), json!({}));
        add_listener(aws, "orders-shop", "HTTPS", 80)
    },
    listener_moved_at_the_quota: |aws| {
        aws.edit("DeleteListener", &aws.listener("cart-shop", 80), json!({}));
        add_listener(aws, "cart-shop", "HTTP", 8080)
    },
};

pub const TARGETS: &[HandChange] = hand_changes! {
    health_check_changed: |aws| {
        let check = json!({"enabled": true, "path": "/nope", "port": 9000, "unhealthyThresholdCount": 9});
        aws.edit("UpdateTargetGroup", &aws.group("shop-cart-v1"), json!({"healthCheck": check}))
    },
    health_check_turned_off: |aws| {
        aws.edit("UpdateTargetGroup", &aws.group("shop-catalog"), json!({"healthCheck": {"enabled": false}}))
    },
    tcp_health_check_turned_on: |aws| {
        aws.edit(
            "UpdateTargetGroup",
            &aws.group("shop-vault"),
            json!({"healthCheck": {"enabled": true, "protocol": "HTTP"}}),
        )
    },
    target_deregistered: |aws| {
        let group = aws.group("shop-orders");
        aws.edit("DeregisterTargets", &group, json!({"targets": aws.targets(&group)[..1]}))
    },
    exported_targets_replaced: |aws| {
        let group = aws.group("shop-catalog");
        aws.edit("DeregisterTargets", &group, json!({"targets": aws.targets(&group)}));
        aws.edit("RegisterTargets", &group, json!({"targets": [{"id": "10.99.0.1"}]}))
    },
    target_registered: |aws| {
        aws.edit("RegisterTargets", &aws.group("shop-stock"), json!({"targets": [{"id": "10.99.0.2", "port": 9000}]}))
    },
    target_group_deleted: |aws| {
        aws.edit(
            "UpdateRule",
            &aws.rule("orders-shop", 80, 1),
            json!({"action": forward(&[(&aws.group("shop-orders"), 1)])}),
        );
        aws.delete_group(&aws.group("shop-orders-next"))
    },
    exported_group_deleted: |aws| {
        for port in [80, 443] {
            aws.edit("DeleteRule", &aws.rule("cart-shop", port, 2), json!({}));
        }
        aws.delete_group(&aws.group("shop-catalog"))
    },
};

pub const TAGS: &[HandChange] = hand_changes! {
    tags_added_everywhere: |aws| {
        for resource in taggable(aws) {
            aws.edit("TagResource", &resource, json!({"tags": {"stray": "yes"}}));
        }
    },
    managed_by_stripped_everywhere: |aws| {
        for resource in taggable(aws) {
            aws.edit("UntagResource", &resource, json!({"tagKeys": [tag_key("ManagedBy")]}));
        }
    },
    additional_tag_changed: |aws| {
        aws.edit("TagResource", &aws.service("cart-shop"), json!({"tags": {"team": "other"}}))
    },
    additional_tag_removed: |aws| {
        aws.edit("UntagResource", &aws.rule("cart-shop", 80, 1), json!({"tagKeys": ["team"]}))
    },
    route_tags_stripped: |aws| {
        aws.edit(
            "UntagResource",
            &aws.service("orders-shop"),
            json!({"tagKeys": (["RouteName", "RouteType"].map(tag_key))}),
        )
    },
    route_tag_altered: |aws| {
        aws.edit("TagResource", &aws.service("orders-shop"), json!({"tags": {tag_key("RouteName"): "nothing"}}))
    },
    group_identity_altered: |aws| {
        let tags =
            json!({tag_key("ServiceName"): "nothing", tag_key("ManagedBy"): "nobody", tag_key("Invented"): "yes"});
        aws.edit("TagResource", &aws.group("shop-orders"), json!({"tags": tags}))
    },
};

pub const ACCESS: &[HandChange] = hand_changes! {
    association_deleted: |aws| {
        aws.edit("DeleteServiceNetworkServiceAssociation", &aws.association("cart-shop", "mesh"), json!({}))
    },
    standalone_service_associated: |aws| {
        aws.edit(
            "CreateServiceNetworkServiceAssociation",
            &aws.service("solo-shop"),
            json!({"serviceNetworkIdentifier": aws.network("mesh")["id"]}),
        )
    },
    auth_turned_off: |aws| aws.edit("UpdateService", &aws.service("cart-shop"), json!({"authType": "NONE"})),
    auth_policy_opened: |aws| {
        aws.edit("PutAuthPolicy", &aws.service("cart-shop"), json!({"policy": super::policy_for("*")}))
    },
    network_auth_removed: |aws| {
        aws.edit("UpdateServiceNetwork", &aws.network("mesh"), json!({"authType": "NONE"}));
        aws.edit("DeleteAuthPolicy", &aws.network("mesh"), json!({}))
    },
    certificate_changed: |aws| {
        aws.edit("UpdateService", &aws.service("cart-shop"), json!({"certificateArn": super::OTHER_CERTIFICATE}))
    },
    security_groups_changed: |aws| {
        aws.edit(
            "UpdateServiceNetworkVpcAssociation",
            &vpc_association(aws),
            json!({"securityGroupIds": ["sg-0fffffffffffffff0"]}),
        )
    },
    vpc_association_deleted: |aws| aws.edit("DeleteServiceNetworkVpcAssociation", &vpc_association(aws), json!({})),
    access_log_deleted: |aws| {
        aws.edit("DeleteAccessLogSubscription", &access_log(aws, &aws.service("cart-shop")), json!({}))
    },
    access_log_redirected: |aws| {
        aws.edit(
            "UpdateAccessLogSubscription",
            &access_log(aws, &aws.network("mesh")),
            json!({"destinationArn": "arn:aws:s3:::elsewhere"}),
        )
    },
};

pub const DELETIONS: &[HandChange] = hand_changes! {
    service_deleted: |aws| aws.delete_service("cart-shop"),
    passthrough_service_deleted: |aws| aws.delete_service("vault-shop"),
    service_torn_down: tear_down_orders,
    service_network_deleted: |aws| {
        let network = aws.network("mesh");
        for association in aws.list_under("ListServiceNetworkServiceAssociations", &network) {
            aws.edit("DeleteServiceNetworkServiceAssociation", &association, json!({}));
        }
        aws.edit("DeleteServiceNetworkVpcAssociation", &vpc_association(aws), json!({}));
        aws.edit("DeleteServiceNetwork", &network, json!({}))
    },
};

pub const ALL: [&[HandChange]; 5] = [ROUTING, TARGETS, TAGS, ACCESS, DELETIONS];

/// Piece by piece, as the console has you do it.
pub fn tear_down_orders(aws: &Console) {
    let listener = aws.listener("orders-shop", 80);
    for rule in aws.rules(&listener) {
        aws.edit("DeleteRule", &rule, json!({}));
    }
    aws.edit("DeleteListener", &listener, json!({}));
    aws.delete_service("orders-shop");
    for backend in ["shop-orders", "shop-orders-next"] {
        aws.delete_group(&aws.group(backend));
    }
}

fn add_listener(aws: &Console, service: &str, protocol: &str, port: u16) -> Value {
    let listener = json!({"name": "by-hand", "protocol": protocol, "port": port, "defaultAction": respond(404)});
    aws.edit("CreateListener", &aws.service(service), listener)
}

fn vpc_association(aws: &Console) -> Value {
    aws.list_under("ListServiceNetworkVpcAssociations", &aws.network("mesh")).remove(0)
}

fn access_log(aws: &Console, resource: &Value) -> Value {
    aws.list_under("ListAccessLogSubscriptions", resource).remove(0)
}

/// One of each kind of resource.
fn taggable(aws: &Console) -> [Value; 9] {
    [
        aws.service("cart-shop"),
        aws.listener("cart-shop", 80),
        aws.rule("cart-shop", 80, 1),
        aws.group("shop-cart-v1"),
        aws.group("shop-catalog"),
        aws.association("cart-shop", "mesh"),
        access_log(aws, &aws.service("cart-shop")),
        aws.network("mesh"),
        vpc_association(aws),
    ]
}
