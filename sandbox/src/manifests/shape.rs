//! What every object must look like, whatever its kind. Specs are not validated.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde::Deserialize;
use serde_json::Value;

const LONGEST_NAME: usize = 253;

pub fn check(object: &Value) -> Result<(), String> {
    let Some(name) = object["metadata"]["name"].as_str() else {
        return Err("metadata.name is required, and must be a string".to_owned());
    };
    let metadata = ObjectMeta::deserialize(&object["metadata"]).map_err(|error| format!("metadata: {error}"))?;
    let namespace = metadata.namespace.as_deref().filter(|namespace| !namespace.is_empty());
    if let Some(invalid) = [Some(name), namespace].into_iter().flatten().find(|name| !is_name(name)) {
        return Err(format!("{invalid:?} is not a name, which consists of lower-case letters, digits, '-' and '.'"));
    }
    match ["spec", "status"].into_iter().find(|field| !object[field].is_null() && !object[field].is_object()) {
        Some(field) => Err(format!("{field} must be a map")),
        None => Ok(()),
    }
}

fn is_name(name: &str) -> bool {
    let plain = |it: char| it.is_ascii_lowercase() || it.is_ascii_digit();
    let is_label = |label: &str| {
        label.starts_with(plain) && label.ends_with(plain) && label.chars().all(|it| plain(it) || it == '-')
    };
    name.len() <= LONGEST_NAME && name.split('.').all(is_label)
}
