//! The watched fields, from the reply to a Describe call or from the request in a CloudTrail record. Pure.

use ipnet::IpNet;
use serde_json::{Map, Value, json};
use undrift_core::{model::in_order, text::bare};

use crate::part::{Fields, PartKind};

pub const ATTRIBUTE: &str = "attribute ";
pub const CERTIFICATE: &str = "certificate ";
pub const INGRESS: &str = "ingress ";
pub const EGRESS: &str = "egress ";
/// Of a forward action. It is a field of its own, since the controller does not compare it.
pub const STICKINESS: &str = "targetGroupStickinessConfig";

/// The members that are fields as they are.
fn members(kind: PartKind) -> &'static [&'static str] {
    match kind {
        PartKind::LoadBalancer => {
            &["securityGroups", "subnets", "ipAddressType", "enforceSecurityGroupInboundRulesOnPrivateLinkTraffic"]
        }
        PartKind::Listener => &["port", "protocol", "sslPolicy", "certificates", "alpnPolicy", "mutualAuthentication"],
        PartKind::Rule => &["priority", "transforms"],
        PartKind::TargetGroup => &[
            "healthCheckEnabled",
            "healthCheckProtocol",
            "healthCheckPort",
            "healthCheckPath",
            "healthCheckIntervalSeconds",
            "healthCheckTimeoutSeconds",
            "healthyThresholdCount",
            "unhealthyThresholdCount",
            "matcher",
        ],
        PartKind::SecurityGroup | PartKind::SharedSecurityGroup => &[],
    }
}

pub fn items(value: &Value) -> impl Iterator<Item = &Value> + Clone {
    value.as_array().or(value["items"].as_array()).into_iter().flatten()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// With every scalar as text, and without what is empty.
pub fn as_text(value: &Value) -> Value {
    let is_empty = |it: &Value| in_order(it).is_null();
    match value {
        Value::Array(all) => all.iter().map(as_text).collect(),
        Value::Object(all) => {
            Map::from_iter(all.iter().map(|(key, it)| (key.clone(), as_text(it))).filter(|(_, it)| !is_empty(it)))
                .into()
        }
        Value::Null => Value::Null,
        scalar => bare(scalar).into(),
    }
}

pub fn of(kind: PartKind, item: &Value) -> Fields {
    let present = members(kind).iter().filter_map(|name| Some(((*name).to_owned(), in_order(item.get(name)?))));
    let mut fields = Fields::from_iter(present);
    // These say the same as no value.
    fields.retain(|_, value| *value != json!(["None"]) && value["mode"] != "off");
    for name in ["actions", "defaultActions"].into_iter().filter(|name| item[name].is_array()) {
        let mut all = Vec::from_iter(items(&item[name]));
        all.sort_by_key(|action| text(&action["order"]).parse::<u32>().ok());
        let mut stickiness = all.iter().map(|action| &action["forwardConfig"][STICKINESS]);
        fields.extend(stickiness.find(|it| it["enabled"] == "true").map(|it| (STICKINESS.to_owned(), it.clone())));
        fields.insert(name.to_owned(), all.into_iter().map(action).collect());
    }
    if item["conditions"].is_array() {
        fields.insert("conditions".to_owned(), in_order(&items(&item["conditions"]).map(condition).collect()));
    }
    let subnets = Vec::from_iter(items(&item["availabilityZones"]).map(|zone| zone["subnetId"].clone()));
    fields.extend((!subnets.is_empty()).then(|| ("subnets".to_owned(), in_order(&subnets.into()))));
    fields
}

/// An attribute that is empty is still a field, so that a key which AWS adds can be told from a change.
pub fn attributes(item: &Value) -> Fields {
    items(&item["attributes"])
        .map(|it| (format!("{ATTRIBUTE}{}", text(&it["key"])), text(&it["value"]).into()))
        .collect()
}

/// Those besides the default one.
pub fn certificates(item: &Value) -> Fields {
    let others = items(&item["certificates"]).filter(|it| it["isDefault"] != "true");
    others.map(|it| (format!("{CERTIFICATE}{}", text(&it["certificateArn"])), "attached".into())).collect()
}

/// One for each source or destination. Its value is the permission that would grant just that.
pub fn permissions(direction: &str, permissions: &Value) -> Fields {
    let mut fields = Fields::new();
    for permission in items(permissions) {
        let protocol = text(&permission["ipProtocol"]).to_lowercase();
        let mut ports = json!({"ipProtocol": protocol});
        let traffic = match (text(&permission["fromPort"]), text(&permission["toPort"])) {
            _ if protocol == "-1" => "all traffic".to_owned(),
            ("", _) => protocol,
            (from, to) => {
                (ports["fromPort"], ports["toPort"]) = (from.into(), to.into());
                if from == to { format!("{protocol} {from}") } else { format!("{protocol} {from}-{to}") }
            }
        };
        for (list, in_a_request, member) in [
            ("ipRanges", "ipRanges", "cidrIp"),
            ("ipv6Ranges", "ipv6Ranges", "cidrIpv6"),
            ("prefixListIds", "prefixListIds", "prefixListId"),
            ("groups", "userIdGroupPairs", "groupId"),
        ] {
            for peer in items(&permission[list]).map(|it| text(&it[member])) {
                // EC2 clears the host bits of a range.
                let peer = peer.parse::<IpNet>().map_or(peer.to_owned(), |range| range.trunc().to_string());
                let (mut one, word) = (ports.clone(), if direction == INGRESS { "from" } else { "to" });
                one[in_a_request] = json!([{member: peer}]);
                fields.insert(format!("{direction}{traffic} {word} {peer}"), one);
            }
        }
    }
    fields
}

/// A forward has two forms, and the order is that of the list.
fn action(action: &Value) -> Value {
    if action["type"] != "forward" {
        let mut action = action.clone();
        action.as_object_mut().map(|members| members.remove("order"));
        return action;
    }
    let listed = Vec::from_iter(items(&action["forwardConfig"]["targetGroups"]));
    let share =
        |it: &Value| json!({"targetGroupArn": it["targetGroupArn"], "weight": it.get("weight").unwrap_or(&json!("1"))});
    let shares = if listed.is_empty() { json!([share(action)]) } else { listed.into_iter().map(share).collect() };
    json!({"type": "forward", "forwardConfig": {"targetGroups": in_order(&shares)}})
}

/// A reply has the values of a host or a path twice, and a request may have only one of the two.
fn condition(condition: &Value) -> Value {
    let mut condition = condition.clone();
    let values = condition.as_object_mut().and_then(|members| members.remove("values"));
    let config = if condition["field"] == "host-header" { "hostHeaderConfig" } else { "pathPatternConfig" };
    if let Some(values) = values {
        condition[config]["values"] = values;
    }
    condition
}

/// Each target group that `actions` forward to, with its weight.
pub fn shares(actions: &Value) -> impl Iterator<Item = (&str, u32)> + Clone {
    let all = items(actions).flat_map(|action| items(&action["forwardConfig"]["targetGroups"]));
    all.map(|it| (text(&it["targetGroupArn"]), text(&it["weight"]).parse().unwrap_or_default()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_request_and_a_reply_give_the_same_fields() {
        let request = json!({
            "priority": 5,
            "conditions": [{"field": "path-pattern", "values": ["/b", "/a"]}],
            "actions": [{"type": "forward", "targetGroupArn": "x"}],
        });
        let config =
            json!({"targetGroups": [{"targetGroupArn": "x", "weight": "1"}], STICKINESS: {"enabled": "false"}});
        let paths = json!(["/a", "/b"]);
        let reply = json!({
            "priority": "5",
            "conditions": [{"field": "path-pattern", "values": paths, "pathPatternConfig": {"values": paths}}],
            "actions": [{"type": "forward", "order": "1", "targetGroupArn": "x", "forwardConfig": config}],
            "transforms": [],
        });
        assert_eq!(of(PartKind::Rule, &as_text(&request)), of(PartKind::Rule, &as_text(&reply)));
    }

    #[test]
    fn a_permission_is_a_field_for_each_of_its_sources() {
        let ranges = json!({"items": [{"cidrIp": "0.0.0.0/0"}, {"cidrIp": "10.1.2.3/8", "description": "x"}]});
        let logged = json!({"items": [
            {"ipProtocol": "tcp", "fromPort": 22, "toPort": 22, "ipRanges": ranges, "groups": {}},
            {"ipProtocol": "-1", "fromPort": -1, "toPort": -1, "groups": {"items": [{"groupId": "sg-1"}]}},
        ]});
        assert_eq!(
            Vec::from_iter(permissions(INGRESS, &as_text(&logged)).into_keys()),
            ["ingress all traffic from sg-1", "ingress tcp 22 from 0.0.0.0/0", "ingress tcp 22 from 10.0.0.0/8"]
        );
    }
}
