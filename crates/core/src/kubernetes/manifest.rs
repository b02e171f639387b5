//! A manifest from a file, and the object that the cluster would hold once it is applied.

use serde_json::{Map, Value, json};

/// The API server puts it on every namespace.
const NAME_LABEL: &str = "kubernetes.io/metadata.name";

#[derive(Clone, Debug)]
pub struct Manifest {
    /// The file, for errors.
    pub source: String,
    pub object: Value,
}

impl Manifest {
    pub fn kind(&self) -> &str {
        self.text("/kind")
    }

    pub fn group(&self) -> &str {
        self.text("/apiVersion").split_once('/').map_or("", |(group, _)| group)
    }

    pub fn name(&self) -> &str {
        self.text("/metadata/name")
    }

    pub fn namespace(&self) -> Option<&str> {
        Some(self.text("/metadata/namespace")).filter(|namespace| !namespace.is_empty())
    }

    fn text(&self, pointer: &str) -> &str {
        self.object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
    }

    /// `live` is the cluster's object, if it has one. Its identity and status stay, and so do `controller_annotations`.
    pub fn applied_to(&self, live: Option<&Value>, namespace: &str, controller_annotations: &[&str]) -> Value {
        let (mut object, own) = (without_nulls(&self.object), &self.object["metadata"]);
        let new = json!({"metadata": {
            "name": self.name(),
            "namespace": namespace,
            "uid": format!("manifest:{}/{namespace}/{}", self.kind(), self.name()),
            // Of two policies on one target, the older counts.
            "creationTimestamp": "9999-01-01T00:00:00Z",
        }});
        let earlier = live.unwrap_or(&new);
        object["metadata"] = earlier["metadata"].clone();
        object["status"] = earlier.get("status").cloned().unwrap_or_else(|| json!({}));
        for map in ["labels", "annotations"] {
            let mut entries = earlier["metadata"][map].as_object().cloned().unwrap_or_default();
            entries
                .retain(|key, _| controller_annotations.contains(&key.as_str()) || is_another_tools(earlier, map, key));
            object["metadata"][map] = match without_nulls(&own[map]) {
                Value::Null => entries.into(),
                Value::Object(own) => Map::from_iter(entries.into_iter().chain(own)).into(),
                invalid => invalid,
            };
        }
        self.fill_built_in_defaults(&mut object, earlier);
        let is_edited = live.is_none() || object["spec"] != earlier["spec"];
        let generation = earlier["metadata"]["generation"].as_i64().unwrap_or(0);
        object["metadata"]["generation"] = (generation + i64::from(is_edited)).into();
        object
    }

    /// Those of a custom kind are applied where its fields are used.
    fn fill_built_in_defaults(&self, object: &mut Value, earlier: &Value) {
        let (field, default) = match (self.group(), self.kind()) {
            ("", "Namespace") if object["metadata"]["labels"].is_object() => {
                return object["metadata"]["labels"][NAME_LABEL] = self.name().into();
            }
            ("", "Service") if object["spec"]["type"] != "ExternalName" => ("ipFamilies", json!(["IPv4"])),
            ("apps", "Deployment") => ("replicas", json!(1)),
            _ => return,
        };
        if let Some(spec) = object["spec"].as_object_mut() {
            spec.entry(field).or_insert(earlier["spec"].get(field).cloned().unwrap_or(default));
        }
    }
}

/// Whether a label or an annotation was set by something other than what applies the spec, and so outlives an apply.
fn is_another_tools(object: &Value, map: &str, key: &str) -> bool {
    let mut managers = object["metadata"]["managedFields"].as_array().into_iter().flatten().map(|it| &it["fieldsV1"]);
    managers
        .any(|it| it.get("f:spec").is_none() && it["f:metadata"][format!("f:{map}")].get(format!("f:{key}")).is_some())
}

/// Helm prints `annotations:` with nothing under it, which the API server takes for absent.
fn without_nulls(value: &Value) -> Value {
    match value {
        Value::Object(members) => {
            members.iter().filter(|(_, it)| !it.is_null()).map(|(key, it)| (key, without_nulls(it))).collect()
        }
        Value::Array(items) => items.iter().map(without_nulls).collect(),
        _ => value.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn yaml(text: &str) -> Value {
        crate::yaml::documents(text).unwrap().remove(0)
    }

    #[test]
    fn what_git_has_dropped_goes_and_what_others_wrote_stays() {
        let live = yaml(
            "metadata:
               uid: u
               generation: 4
               annotations: {dropped: '1', controller: '2', other: '3', edited: old}
               managedFields:
                 - fieldsV1: {'f:spec': {}, 'f:metadata': {'f:annotations': {'f:dropped': {}}}}
                 - fieldsV1: {'f:metadata': {'f:annotations': {'f:other': {}}}}
spec: {rules: [1], hostnames: [a]}
status: {seen: true}",
        );
        let object =
            yaml("{metadata: {name: a, labels: null, annotations: {edited: new}}, spec: {rules: [2]}, status: {x: 1}}");
        let applied = Manifest { source: String::new(), object }.applied_to(Some(&live), "shop", &["controller"]);
        assert_eq!(applied["metadata"]["annotations"], yaml("{controller: '2', other: '3', edited: new}"));
        assert_eq!([&applied["spec"], &applied["status"]], [&yaml("rules: [2]"), &live["status"]]);
        assert_eq!([&applied["metadata"]["uid"], &applied["metadata"]["generation"]], [&json!("u"), &json!(5)]);
    }

    #[test]
    fn a_service_keeps_the_ip_family_that_the_cluster_gave_it() {
        let object = yaml("{apiVersion: v1, kind: Service, metadata: {name: a}, spec: {ports: []}}");
        let (manifest, live) =
            (Manifest { source: String::new(), object }, yaml("{metadata: {}, spec: {ipFamilies: [IPv6]}}"));
        let families =
            [Some(&live), None].map(|live| manifest.applied_to(live, "shop", &[])["spec"]["ipFamilies"].take());
        assert_eq!(families, [json!(["IPv6"]), json!(["IPv4"])]);
    }
}
