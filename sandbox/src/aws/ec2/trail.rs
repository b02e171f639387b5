//! A call as CloudTrail logs it for EC2: older calls wrap each list in `items`, and newer ones are their XML as JSON.

use serde_json::{Value, json};

use super::API;
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::trail::{Record, in_lower_camel_case};

pub fn record(context: &Context, reply: &Reply) -> Record {
    let (operation, input) = (context.operation, context.input.value);
    let reply = reply.as_ref().map_err(|error| ApiError { code: format!("Client.{}", error.code), ..error.clone() });
    if operation == "ModifySecurityGroupRules" {
        let reply = reply.map(|reply| json!({format!("{operation}Response"): reply}));
        return Record::api_call(&API, operation, json!({format!("{operation}Request"): as_xml(input)}), reply);
    }
    Record::api_call(&API, operation, with_items(&in_lower_camel_case(input)), reply.map(with_items))
}

fn with_items(value: &Value) -> Value {
    let members = value.as_object().into_iter().flatten();
    let mut logged: Value = members.map(|(name, member)| logged_member(name, member)).collect();
    if value.get("ipProtocol").is_some() && value.get("groupId").is_none() {
        // A permission has all four lists.
        for list in ["groups", "ipRanges", "ipv6Ranges", "prefixListIds"].into_iter().filter(|it| value[it].is_null()) {
            logged[list] = json!({});
        }
    }
    if value.get("resourceType").is_some() {
        logged = json!({"resourceType": value["resourceType"], "tags": value["tag"]});
    }
    logged
}

fn logged_member(name: &str, value: &Value) -> (String, Value) {
    let logged_name = match name {
        "return" => "_return",
        "resourceId" => "resourcesSet",
        "tag" => "tagSet",
        "tagSpecification" => "tagSpecificationSet",
        "securityGroupRuleId" if value.is_array() => "securityGroupRuleIds",
        other => other,
    };
    let item = |item: &Value| if item.is_object() { with_items(item) } else { json!({name: item}) };
    let logged = match value {
        Value::Array(items) => json!({"items": Vec::from_iter(items.iter().map(item))}),
        other => other.clone(),
    };
    (logged_name.to_owned(), logged)
}

/// Each item of a list has its position as `tag`, and a list of one is that item.
fn as_xml(value: &Value) -> Value {
    match value {
        Value::Object(members) => members.iter().map(|(name, member)| (name.clone(), as_xml(member))).collect(),
        Value::Array(items) => {
            let mut items = Vec::from_iter(items.iter().map(as_xml));
            for (index, item) in items.iter_mut().enumerate().filter(|(_, item)| item.is_object()) {
                item["tag"] = (index + 1).into();
            }
            if items.len() == 1 { items.remove(0) } else { items.into() }
        }
        scalar => scalar.clone(),
    }
}
