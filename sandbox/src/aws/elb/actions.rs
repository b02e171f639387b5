//! The actions of a listener or a rule: checked, and filled in as AWS describes them.

use serde_json::{Value, json};

use super::listeners::Placed;
use super::{Elb, choice, invalid, items, refusal};
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply, without_nulls};
use crate::aws::input::Input;

const ROUTING: [&str; 3] = ["forward", "redirect", "fixed-response"];
const CONTENT_TYPES: [&str; 5] = ["text/plain", "text/css", "text/html", "application/javascript", "application/json"];
const REDIRECT_DEFAULTS: [(&str, &str); 5] = [
    ("Protocol", "#{protocol}"),
    ("Port", "#{port}"),
    ("Host", "#{host}"),
    ("Path", "/#{path}"),
    ("Query", "#{query}"),
];

impl Elb {
    pub(super) fn actions(&self, context: &Context, member: &str, placed: &Placed) -> Result<Vec<Value>, ApiError> {
        let mut actions = Vec::new();
        for action in context.input.items(member, 1..=5)? {
            let kind: &str = action.required("Type")?;
            let mut rendered = match kind {
                "forward" => self.forward(context, action, placed)?,
                "redirect" if placed.is_application() => redirect(action, placed)?,
                "fixed-response" if placed.is_application() => fixed_response(action)?,
                "authenticate-oidc" | "authenticate-cognito" | "jwt-validation" if placed.protocol == "HTTPS" => {
                    without_secret(action.value.clone())
                }
                _ => return Err(bad_action(format!("A {} listener has no action '{kind}'", placed.protocol))),
            };
            rendered["Type"] = kind.into();
            rendered["Order"] = action.number("Order", 1..=50_000)?.into();
            actions.push(without_nulls(rendered));
        }
        actions.sort_by_key(|action| action["Order"].as_u64());
        if actions.iter().position(|action| ROUTING.iter().any(|kind| action["Type"] == *kind))
            != Some(actions.len() - 1)
        {
            return Err(bad_action("Exactly one action must forward, redirect or respond, and it must be the last"));
        }
        Ok(actions)
    }

    fn forward(&self, context: &Context, action: Input, placed: &Placed) -> Reply {
        let (single, config) = (action.optional::<&str>("TargetGroupArn")?, action.nested("ForwardConfig")?);
        let mut shares: Vec<(&str, Option<u16>)> = Vec::new();
        if let Some(config) = config {
            for share in config.items("TargetGroups", 1..=5)? {
                shares.push((share.required("TargetGroupArn")?, share.number("Weight", 0..=999)?));
            }
        }
        match (single, &shares[..]) {
            (None, []) => return Err(invalid("A target group ARN must be specified")),
            (Some(arn), []) => shares.push((arn, None)),
            (Some(arn), [(only, _)]) if arn == *only => {}
            (Some(_), _) => return Err(invalid("TargetGroupArn and ForwardConfig must name the same single group")),
            (None, _) => {}
        }
        let users = self.users_of_groups();
        for (index, (arn, _)) in shares.iter().enumerate() {
            action.ensure(shares[..index].iter().all(|(other, _)| other != arn), "TargetGroups", "has a duplicate")?;
            let protocol = &self.find_group(context, arn)?.protocol;
            if !can_forward(&placed.protocol, protocol) {
                let message = format!("A {} listener cannot forward to a {protocol} target group", placed.protocol);
                return Err(refusal("IncompatibleProtocols", message));
            }
            if users.get(arn).is_some_and(|user| *user != placed.balancer) {
                let message = format!("Target group '{arn}' cannot be associated with more than one load balancer");
                return Err(refusal("TargetGroupAssociationLimit", message));
            }
        }
        let stickiness = config.map(|config| config.nested("TargetGroupStickinessConfig")).transpose()?.flatten();
        if let Some(stickiness) = stickiness.filter(|it| it.value["Enabled"] == true && placed.is_application()) {
            let seconds: u32 = stickiness.required("DurationSeconds")?;
            stickiness.ensure((1..=604_800).contains(&seconds), "DurationSeconds", "must be from 1 to 604800")?;
        }
        let groups = shares.iter().map(|(arn, weight)| json!({"TargetGroupArn": arn, "Weight": weight.unwrap_or(1)}));
        Ok(json!({
            "TargetGroupArn": (shares.len() == 1).then_some(shares[0].0),
            "ForwardConfig": {
                "TargetGroups": Vec::from_iter(groups),
                "TargetGroupStickinessConfig": stickiness.map_or(json!({"Enabled": false}), |it| it.value.clone()),
            },
        }))
    }
}

/// The ARNs of the target groups that the actions forward to.
pub fn groups_of(actions: &[Value]) -> impl Iterator<Item = &str> {
    let shares = actions.iter().flat_map(|action| items(&action["ForwardConfig"]["TargetGroups"]));
    shares.filter_map(|share| share["TargetGroupArn"].as_str())
}

fn can_forward(listener: &str, group: &str) -> bool {
    match listener {
        "HTTP" | "HTTPS" => matches!(group, "HTTP" | "HTTPS"),
        "TLS" => matches!(group, "TCP" | "TLS"),
        "TCP" | "UDP" => group == listener || group == "TCP_UDP",
        _ => group == listener,
    }
}

fn redirect(action: Input, placed: &Placed) -> Reply {
    let config = action.present("RedirectConfig", action.nested("RedirectConfig")?)?;
    config.required::<&str>("StatusCode")?;
    let mut rendered = json!({"StatusCode": choice(config, "StatusCode", &["HTTP_301", "HTTP_302"])?});
    for (member, default) in REDIRECT_DEFAULTS {
        rendered[member] = config.optional(member)?.unwrap_or(default).into();
    }
    if choice(config, "Protocol", &["#{protocol}", "HTTP", "HTTPS"])? == "HTTP" && placed.protocol == "HTTPS" {
        return Err(bad_action("HTTPS cannot be redirected to HTTP"));
    }
    if REDIRECT_DEFAULTS[..4].iter().all(|(member, default)| rendered[member] == *default) {
        return Err(bad_action("The redirect configuration is not valid because it creates a loop"));
    }
    Ok(json!({"RedirectConfig": rendered}))
}

fn fixed_response(action: Input) -> Reply {
    let config = action.present("FixedResponseConfig", action.nested("FixedResponseConfig")?)?;
    let status: &str = config.required("StatusCode")?;
    let is_allowed = status.len() == 3 && matches!(status.parse::<u16>(), Ok(200..=299 | 400..=599));
    config.ensure(is_allowed, "StatusCode", "must be 2XX, 4XX or 5XX")?;
    config.text("MessageBody", 0..=1024)?;
    choice(config, "ContentType", &CONTENT_TYPES)?;
    Ok(json!({"FixedResponseConfig": config.value}))
}

fn without_secret(mut action: Value) -> Value {
    if let Some(config) = action.get_mut("AuthenticateOidcConfig").and_then(Value::as_object_mut) {
        config.remove("ClientSecret");
        config.remove("UseExistingClientSecret");
    }
    action
}

fn bad_action(message: impl Into<String>) -> ApiError {
    refusal("InvalidLoadBalancerAction", message)
}
