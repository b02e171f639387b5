//! Puts a resource's live values in its template. Pure.

use anyhow::{Context, Result, bail, ensure};
use serde_json::Value;
use undrift_core::model::Difference;

use super::{
    DriftedResource,
    document::{Document, as_text},
};

/// The name of the function that this is a call of.
pub fn function(value: &Value) -> Option<&str> {
    let name = value.as_object().filter(|members| members.len() == 1)?.keys().next()?;
    (name == "Ref" || name.starts_with("Fn::")).then_some(name)
}

/// What keeps a value from being a literal.
fn source(value: &Value) -> Option<String> {
    match value {
        _ if function(value) == Some("Ref") => {
            Some(format!("a reference to {}", value["Ref"].as_str().unwrap_or_default()))
        }
        _ if function(value).is_some() => function(value).map(|name| format!("the function {name}")),
        Value::String(text) => text.contains("{{resolve:").then(|| "a dynamic reference".to_owned()),
        Value::Array(items) => items.iter().find_map(source),
        Value::Object(members) => members.values().find_map(source),
        _ => None,
    }
}

pub fn put_in(document: &mut Document, drifted: &DriftedResource, differences: &[Difference]) -> Result<()> {
    let original = document.clone();
    let declared = original.get(&properties(drifted));
    let actual = live_properties(drifted, declared)?;
    let entailed = if is_a_table(drifted) { entailed_by_billing(differences, declared, &actual) } else { Vec::new() };
    for Difference { field, desired, live } in differences.iter().chain(&entailed) {
        let steps: Vec<String> = field.split('/').skip(1).map(|it| it.replace("~1", "/").replace("~0", "~")).collect();
        let (mut path, mut found) = (Vec::from(properties(drifted)), &actual);
        let (mut is_within_a_list, mut is_the_same_item) = (false, true);
        for step in &steps {
            let declared = original.get(&path);
            // CloudFormation may count a list's items in another order, so a list is taken whole if it can be.
            let is_replaced_whole = function(declared).is_some() || (declared.is_array() && source(declared).is_none());
            if is_replaced_whole || declared.is_string() || declared.is_null() || found.is_null() {
                break;
            }
            is_the_same_item &= !is_within_a_list || agrees_but_for(step, declared, found);
            is_within_a_list |= declared.is_array();
            path.push(step);
            found = step.parse::<usize>().ok().filter(|_| found.is_array()).map_or(&found[step], |index| &found[index]);
        }

        let declared = original.get(&path);
        if let Some(source) = source(declared) {
            bail!("{field} comes from {source}, so change that instead, with an ordinary update of the stack");
        }
        let is_certain = !is_within_a_list
            || (is_the_same_item
                && original.get(&path[..path.len() - 1]).is_object()
                && declared == desired
                && !live.is_null()
                && as_text(found) == *live);
        ensure!(is_certain, "{field} is in a list that uses a parameter or a function, so edit the template by hand");
        document.set(&path, found)?;
    }
    Ok(())
}

/// Whether the other literals of a map are the live ones.
fn agrees_but_for(key: &str, declared: &Value, live: &Value) -> bool {
    let mut others = declared.as_object().into_iter().flatten().filter(|(name, _)| *name != key);
    others.all(|(name, value)| source(value).is_some() || *value == as_text(&live[name]))
}

fn properties(drifted: &DriftedResource) -> [&str; 3] {
    ["Resources", &drifted.resource.logical_id, "Properties"]
}

/// As a template may state them.
fn live_properties(drifted: &DriftedResource, declared: &Value) -> Result<Value> {
    let mut actual = drifted.actual.clone();
    let members = actual.as_object_mut().context("CloudFormation does not give its live properties")?;
    if let Some(Value::Array(tags)) = members.get_mut("Tags") {
        tags.retain(|tag| !tag["Key"].as_str().is_some_and(|key| key.starts_with("aws:")));
    }
    // An on-demand table has a throughput of zero, which no template may state.
    let has_no_throughput =
        members.get("ProvisionedThroughput").is_some_and(|it| as_text(&it["ReadCapacityUnits"]) == "0");
    let is_on_demand = has_no_throughput || members.get("BillingMode").is_some_and(|it| it == "PAY_PER_REQUEST");
    if is_a_table(drifted) && is_on_demand {
        members.insert("BillingMode".to_owned(), "PAY_PER_REQUEST".into());
        members.remove("ProvisionedThroughput");
        let indexes = members.get_mut("GlobalSecondaryIndexes").and_then(Value::as_array_mut).into_iter().flatten();
        indexes.filter_map(Value::as_object_mut).for_each(|index| _ = index.remove("ProvisionedThroughput"));
    }
    ensure!(function(declared).is_none(), "its properties come from a function, so edit the template by hand");
    Ok(actual)
}

/// A table's billing mode and its throughput go together, and CloudFormation compares only what the template states.
fn entailed_by_billing(differences: &[Difference], declared: &Value, actual: &Value) -> Vec<Difference> {
    let was_on_demand = declared["ProvisionedThroughput"].is_null();
    let is_about_billing =
        |it: &Difference| it.field == "/BillingMode" || it.field.starts_with("/ProvisionedThroughput");
    let has_switched =
        differences.iter().any(is_about_billing) && was_on_demand != (actual["BillingMode"] == "PAY_PER_REQUEST");
    let names = ["BillingMode", "ProvisionedThroughput", "GlobalSecondaryIndexes"];
    let stated = names.into_iter().filter(|name| has_switched && (!actual[name].is_null() || *name == names[1]));
    stated.map(|name| Difference::new(format!("/{name}"), (), ())).collect()
}

fn is_a_table(drifted: &DriftedResource) -> bool {
    drifted.resource.kind == "AWS::DynamoDB::Table"
}
