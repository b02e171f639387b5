//! Gives the flat text fields of a query request the shape that a call in process has.

use std::collections::BTreeMap;

use serde_json::Value;

const NUMBERS: [&str; 14] = [
    "DurationSeconds",
    "FromPort",
    "HealthCheckIntervalSeconds",
    "HealthCheckTimeoutSeconds",
    "HealthyThresholdCount",
    "MaxResults",
    "Order",
    "PageSize",
    "Port",
    "Priority",
    "SessionTimeout",
    "ToPort",
    "UnhealthyThresholdCount",
    "Weight",
];
const FLAGS: [&str; 7] = [
    "DryRun",
    "Enabled",
    "HealthCheckEnabled",
    "IgnoreClientCertificateExpiry",
    "IsDefault",
    "ResetTransforms",
    "UseExistingClientSecret",
];
/// More than any shape of these APIs has. It bounds the recursion.
const DEEPEST: usize = 16;

#[derive(Default)]
struct Node<'a> {
    value: Option<&'a Value>,
    members: BTreeMap<&'a str, Node<'a>>,
    items: BTreeMap<usize, Node<'a>>,
}

/// `Names.member.1`, or EC2's `Names.1`, becomes an item of `Names`, and `Matcher.HttpCode` a member of `Matcher`.
pub fn structure(flat: &Value) -> Value {
    let mut root = Node::default();
    for (name, value) in flat.as_object().into_iter().flatten() {
        // This is how an empty list is sent.
        let is_empty_list = value == "" && (!name.contains('.') || name.ends_with('s'));
        if is_empty_list || name == "Action" || name == "Version" {
            continue;
        }
        let mut node = &mut root;
        for part in name.splitn(DEEPEST, '.').filter(|part| *part != "member") {
            node = match part.parse() {
                Ok(index) => node.items.entry(index).or_default(),
                Err(_) => node.members.entry(part).or_default(),
            };
        }
        node.value = Some(value);
    }
    root.members.into_iter().map(|(name, node)| (name, node.into_value("", name))).collect()
}

impl Node<'_> {
    fn into_value(self, parent: &str, name: &str) -> Value {
        match self.value {
            Some(value) => typed(parent, name, value).unwrap_or_else(|| value.clone()),
            None if self.items.is_empty() => {
                self.members.into_iter().map(|(member, node)| (member, node.into_value(name, member))).collect()
            }
            None => self.items.into_values().map(|node| node.into_value(name, "")).collect(),
        }
    }
}

fn typed(parent: &str, name: &str, value: &Value) -> Option<Value> {
    let text = value.as_str()?;
    // A redirect's port is text, since it can be `#{port}`.
    if NUMBERS.contains(&name) && parent != "RedirectConfig" {
        return text.parse::<i64>().ok().map(Value::from);
    }
    text.parse::<bool>().ok().filter(|_| FLAGS.contains(&name)).map(Value::from)
}
