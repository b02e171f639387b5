//! The AWS CLI command that puts back a value which the controller leaves as it is. Pure.

use heck::ToKebabCase;
use serde_json::{Value, json};
use undrift_core::model::Difference;

use crate::{
    cloudtrail::operation,
    fields::{ATTRIBUTE, CERTIFICATE, STICKINESS, items, text},
    part::{Part, PartKind},
};

const NUMBERS: [&str; 7] = ["port", "fromPort", "toPort", "priority", "weight", "sessionTimeout", "ThresholdCount"];
const EXTRA_PARAMETERS: &str = "authenticationRequestExtraParams";
const FLAGS: [&str; 3] = ["enabled", "healthCheckEnabled", "ignoreClientCertificateExpiry"];

/// For a listener or a rule that is extra.
pub fn to_delete(part: &Part, region: &str) -> String {
    let (operation, member) =
        if part.kind == PartKind::Rule { ("DeleteRule", "ruleArn") } else { ("DeleteListener", "listenerArn") };
    command("elbv2", operation, &json!({member: part.id}), region)
}

/// `None` where no one call would do it. `part` is as it is now.
pub fn to_restore(part: &Part, Difference { field, desired, live }: &Difference, region: &str) -> Option<String> {
    let operation = operation(part.kind, field, !desired.is_null())[0];
    let own = match part.kind {
        PartKind::LoadBalancer => "loadBalancerArn",
        PartKind::Listener => "listenerArn",
        PartKind::Rule => "ruleArn",
        PartKind::TargetGroup => "targetGroupArn",
        PartKind::SecurityGroup | PartKind::SharedSecurityGroup => {
            let permission = if desired.is_null() { live } else { desired };
            return Some(command(
                "ec2",
                operation,
                &json!({"groupId": part.id, "ipPermissions": [permission]}),
                region,
            ));
        }
    };
    let mut input = match (field.as_str(), desired) {
        (name, _) if let Some(arn) = name.strip_prefix(CERTIFICATE) => {
            json!({"certificates": [{"certificateArn": arn}]})
        }
        (STICKINESS, _) => with_stickiness(part, desired)?,
        ("alpnPolicy", Value::Null) => json!({field: ["None"]}),
        ("mutualAuthentication", Value::Null) => json!({field: {"mode": "off"}}),
        (_, Value::Null) | ("priority", _) => return None,
        (name, _) if let Some(key) = name.strip_prefix(ATTRIBUTE) => {
            json!({"attributes": [{"key": key, "value": desired}]})
        }
        ("enforceSecurityGroupInboundRulesOnPrivateLinkTraffic", _) => {
            json!({field: desired, "securityGroups": part.fields.get("securityGroups")})
        }
        _ => json!({field: desired}),
    };
    input[own] = part.id.as_str().into();
    Some(command("elbv2", operation, &input, region))
}

fn with_stickiness(part: &Part, stickiness: &Value) -> Option<Value> {
    let (name, actions) = ["actions", "defaultActions"].into_iter().find_map(|name| part.fields.get_key_value(name))?;
    let numbered = items(actions).cloned().zip(1..).map(|(mut action, order)| {
        if action["type"] == "forward" {
            action["forwardConfig"][STICKINESS] =
                if stickiness.is_null() { json!({"enabled": false}) } else { stickiness.clone() };
        }
        // Describe gives no secret, and gives a map as a list of entries.
        if let Some(config) = action.get_mut("authenticateOidcConfig") {
            config["useExistingClientSecret"] = true.into();
        }
        for config in action.as_object_mut().into_iter().flat_map(|members| members.values_mut()) {
            if let Some(entries) = config.get_mut(EXTRA_PARAMETERS) {
                *entries = items(entries).map(|it| (text(&it["key"]).to_owned(), it["value"].clone())).collect();
            }
        }
        action["order"] = order.into();
        action
    });
    Some(json!({name: Vec::from_iter(numbered)}))
}

fn command(service: &str, operation: &str, input: &Value, region: &str) -> String {
    let input = as_input("", input).to_string();
    // JSON has no NUL, which is all that cannot be quoted.
    let quoted = shlex::try_quote(&input).unwrap_or_default();
    format!("aws {service} {} --region {region} --cli-input-json {quoted}", operation.to_kebab_case())
}

/// With the API's spelling and types.
fn as_input(name: &str, value: &Value) -> Value {
    let raised =
        |key: &str| key.chars().take(1).flat_map(char::to_uppercase).chain(key.chars().skip(1)).collect::<String>();
    let is_typed =
        name.ends_with("Seconds") || NUMBERS.iter().any(|it| name.ends_with(it)) && name != "healthCheckPort";
    match value {
        _ if name == EXTRA_PARAMETERS => value.clone(),
        Value::Array(all) => all.iter().map(|item| as_input(name, item)).collect(),
        Value::Object(all) => {
            // A redirect's port is text.
            let member =
                |(key, it): (&String, _)| (raised(key), as_input(if name == "redirectConfig" { "" } else { key }, it));
            all.iter().map(member).collect()
        }
        Value::String(text) if is_typed || FLAGS.contains(&name) => text.parse().unwrap_or_else(|_| value.clone()),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_authentication_action_is_sent_back_as_the_api_takes_it() {
        let described = json!({"clientId": "a", EXTRA_PARAMETERS: [{"key": "port", "value": "1"}]});
        let actions = json!([{"type": "authenticate-oidc", "authenticateOidcConfig": described}]);
        let rule = Part::new(PartKind::Rule, "arn", [("actions".to_owned(), actions)].into());
        let input = as_input("", &with_stickiness(&rule, &Value::Null).unwrap());
        assert_eq!(
            input["Actions"][0]["AuthenticateOidcConfig"],
            json!({"ClientId": "a", "UseExistingClientSecret": true, "AuthenticationRequestExtraParams": {"port": "1"}})
        );
    }
}
