//! Keeps the rest of a template valid while one resource is removed from it. Pure.

use anyhow::{Context, Result, bail};
use serde_json::Value;

use super::{document::Document, values::function};
use crate::stacks::{Stack, api::CheckedResource};

/// Replaces each reference to the resource with its current value.
pub fn detach(document: &mut Document, resource: &CheckedResource, stack: &Stack) -> Result<()> {
    let (original, name) = (document.clone(), resource.logical_id.as_str());
    let entries = |section| original.get(&[section]).as_object().into_iter().flatten();

    for (output, _) in entries("Outputs").filter(|(_, entry)| refers(&entry["Value"], name)) {
        let value = stack.outputs.get(output);
        let value = value.with_context(|| format!("the output {output} refers to {name}, and has no value now"))?;
        document.set(&["Outputs", output, "Value"], &value.as_str().into())?;
    }
    for (other, entry) in entries("Resources").filter(|(other, _)| *other != name) {
        let awaited = entry["DependsOn"].as_array().map_or(std::slice::from_ref(&entry["DependsOn"]), Vec::as_slice);
        if awaited.iter().any(|it| it == name) {
            let rest: Vec<Value> = awaited.iter().filter(|it| *it != name).cloned().collect();
            document.set(&["Resources", other, "DependsOn"], &Some(rest).filter(|it| !it.is_empty()).into())?;
        }
        replace_refs(document, &["Resources", other], entry, resource)?;
    }

    for section in ["Resources", "Outputs"] {
        let entries = document.get(&[section]).as_object().into_iter().flatten();
        let mut others = entries.filter(|(other, _)| section != "Resources" || *other != name);
        if let Some((other, _)) = others.find(|(_, entry)| refers(entry, name)) {
            bail!(
                "{section}.{other} refers to {name} in a way that cannot be carried through its removal, such as by \
                 Fn::GetAtt or Fn::Sub; put the value there with an update of the stack first"
            );
        }
    }
    Ok(())
}

/// Only a `Ref` that is a whole property, or an item of a list of plain values.
fn replace_refs(document: &mut Document, path: &[&str], value: &Value, resource: &CheckedResource) -> Result<()> {
    let is_ours = |value: &Value| function(value) == Some("Ref") && value["Ref"] == resource.logical_id.as_str();
    let replaced = |value: &Value| if is_ours(value) { resource.physical_id.as_str().into() } else { value.clone() };
    let members: Vec<(String, &Value)> = match value {
        _ if is_ours(value) => return document.set(path, &replaced(value)),
        _ if function(value).is_some() => return Ok(()),
        Value::Array(items) if items.iter().any(is_ours) => {
            return document.set(path, &items.iter().map(replaced).collect());
        }
        Value::Array(items) => items.iter().enumerate().map(|(index, item)| (index.to_string(), item)).collect(),
        Value::Object(members) => members.iter().map(|(key, member)| (key.clone(), member)).collect(),
        _ => return Ok(()),
    };
    members.iter().try_for_each(|(key, member)| replace_refs(document, &[path, &[key]].concat(), member, resource))
}

fn refers(value: &Value, name: &str) -> bool {
    // Each of these takes a lone text, or a list that starts with one.
    let first = |function: &str| value[function].as_str().or(value[function][0].as_str()).unwrap_or_default();
    let is_direct = first("Ref") == name
        || first("Fn::GetAtt").split('.').next() == Some(name)
        || ["}", "."].iter().any(|next| first("Fn::Sub").contains(&format!("${{{name}{next}")));
    is_direct
        || match value {
            Value::Array(items) => items.iter().any(|item| refers(item, name)),
            Value::Object(members) => members.values().any(|member| refers(member, name)),
            _ => false,
        }
}
