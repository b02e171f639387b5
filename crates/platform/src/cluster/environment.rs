//! A container's variables, resolved as the kubelet does it, but without any Secret.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;
use undrift_core::{
    failure::{Failure, FailureKind, Result},
    kubernetes::{Metadata, of_kind},
    lenient,
    model::Release,
};

use super::{Container, Deployment};

lenient! {
    pub struct Variable {
        name: String,
        value: String,
        value_from: Option<ValueFrom>,
    }

    struct ValueFrom {
        config_map_key_ref: Option<Reference>,
        secret_key_ref: Option<Reference>,
        field_ref: Option<FieldReference>,
    }

    /// An entry of `envFrom`.
    pub struct Source {
        prefix: String,
        config_map_ref: Option<Reference>,
        secret_ref: Option<Reference>,
    }

    struct Reference {
        name: String,
        key: String,
        optional: bool,
    }

    struct FieldReference {
        field_path: String,
    }

    pub struct ConfigMap {
        metadata: Metadata,
        data: BTreeMap<String, String>,
    }
}

/// By namespace and name, each with the reason if it could not be read. One that is not here does not exist.
#[derive(Default)]
pub struct ConfigMaps(pub BTreeMap<(String, String), Result<ConfigMap>>);

/// Why a value is not known.
#[derive(Clone, Debug, PartialEq)]
pub enum Unreadable {
    /// It stays so until someone acts. The text has the cause and the remedy.
    Lasting(String),
    Failed(Failure),
}

impl Unreadable {
    /// A lasting cause makes the release untested, and any other is a failure.
    pub fn note_in(&self, release: &mut Release, setting: &str) -> Result<()> {
        match self {
            Self::Lasting(why) => release.add_doubt(format!("the controller may take {setting} from {why}")),
            Self::Failed(failure) => return Err(failure.clone()),
        }
        Ok(())
    }

    fn of_secret(secret: &Reference) -> Self {
        Self::not_literal(&format!("the Secret {}, which undrift never reads", secret.name))
    }

    fn not_literal(source: &str) -> Self {
        Self::Lasting(format!("{source}: give it a literal value in the Deployment, even an empty one"))
    }
}

impl ConfigMaps {
    pub fn among(documents: &[Value]) -> serde_json::Result<Self> {
        let keyed = |it: ConfigMap| ((it.metadata.namespace.clone(), it.metadata.name.clone()), Ok(it));
        Ok(Self(of_kind(documents, "ConfigMap")?.into_iter().map(keyed).collect()))
    }

    pub fn named_by(container: &Container) -> BTreeSet<&str> {
        let by_key = container.env.iter().filter_map(|it| it.value_from.as_ref()?.config_map_key_ref.as_ref());
        let whole = container.env_from.iter().filter_map(|source| source.config_map_ref.as_ref());
        by_key.chain(whole).map(|reference| reference.name.as_str()).collect()
    }

    /// `None` for an optional one that does not exist.
    fn get(&self, namespace: &str, reference: &Reference) -> Result<Option<&ConfigMap>, Unreadable> {
        let name = &reference.name;
        match self.0.get(&(namespace.to_owned(), name.clone())) {
            Some(Ok(config_map)) => Ok(Some(config_map)),
            Some(Err(failure)) if failure.kind == FailureKind::Denied => Err(Unreadable::Lasting(format!(
                "the ConfigMap {namespace}/{name}, which undrift may not read: \
                 run `kubectl apply -n {namespace} -f infra/rbac-controller.yaml`"
            ))),
            Some(Err(failure)) => Err(Unreadable::Failed(failure.clone())),
            None if reference.optional => Ok(None),
            // Pods that started while it existed still run.
            None => Err(Unreadable::Lasting(format!("the ConfigMap {namespace}/{name}, which is gone: put it back"))),
        }
    }

    fn value(&self, namespace: &str, reference: &Reference) -> Result<Option<String>, Unreadable> {
        let Reference { name, key, optional } = reference;
        match self.get(namespace, reference)?.and_then(|config_map| config_map.data.get(key)) {
            None if !optional => Err(Unreadable::Lasting(format!(
                "the key {key} of the ConfigMap {namespace}/{name}, which is gone: put it back"
            ))),
            value => Ok(value.cloned()),
        }
    }
}

#[derive(Default)]
pub struct Environment {
    values: BTreeMap<String, Result<String, Unreadable>>,
    /// The sources in `envFrom` that could not be read. Each may set any name with its prefix.
    unread_prefixes: Vec<(String, Unreadable)>,
}

impl Environment {
    /// `envFrom` comes first and `env` after it. Within each, the later entry wins.
    pub(super) fn of(deployment: &Deployment, container: &Container, config_maps: &ConfigMaps) -> Self {
        let (mut environment, namespace) = (Self::default(), &deployment.metadata.namespace);
        for Source { prefix, config_map_ref, secret_ref } in &container.env_from {
            let found = match (config_map_ref, secret_ref) {
                (Some(reference), _) => config_maps.get(namespace, reference),
                (_, Some(secret)) => Err(Unreadable::of_secret(secret)),
                _ => Err(Unreadable::not_literal("an unknown kind of source")),
            };
            match found {
                Ok(config_map) => {
                    let data = config_map.into_iter().flat_map(|it| &it.data);
                    environment.values.extend(data.map(|(key, value)| (format!("{prefix}{key}"), Ok(value.clone()))));
                }
                Err(why) => {
                    environment.values.retain(|name, _| !name.starts_with(prefix));
                    environment.unread_prefixes.push((prefix.clone(), why));
                }
            }
        }
        for Variable { name, value, value_from } in &container.env {
            let value = match value_from {
                None => environment.expand(value).map(Some),
                Some(ValueFrom { config_map_key_ref: Some(key), .. }) => config_maps.value(namespace, key),
                Some(ValueFrom { secret_key_ref: Some(secret), .. }) => Err(Unreadable::of_secret(secret)),
                Some(ValueFrom { field_ref: Some(field), .. }) => pod_field(deployment, &field.field_path).map(Some),
                Some(_) => Err(Unreadable::not_literal("a file or a resource of its pod")),
            };
            environment.values.extend(value.transpose().map(|value| (name.clone(), value)));
        }
        environment
    }

    /// `None` for a variable that is not set.
    pub fn get(&self, name: &str) -> Result<Option<&str>, Unreadable> {
        let mut unread = self.unread_prefixes.iter().filter(|(prefix, _)| name.starts_with(prefix));
        match self.values.get(name) {
            Some(value) => value.as_deref().map(Some).map_err(Clone::clone),
            None => unread.next_back().map_or(Ok(None), |(_, why)| Err(why.clone())),
        }
    }

    /// `$(NAME)` becomes the value if there is one, and `$$` becomes `$`. What is put in is not expanded again.
    pub fn expand(&self, text: &str) -> Result<String, Unreadable> {
        let (mut expanded, mut rest) = (String::new(), text);
        while let Some((before, after)) = rest.split_once('$') {
            expanded += before;
            if let Some((name, after)) = after.strip_prefix('(').and_then(|inside| inside.split_once(')')) {
                expanded += &self.get(name)?.map_or_else(|| format!("$({name})"), str::to_owned);
                rest = after;
            } else {
                expanded.push('$');
                rest = after.strip_prefix('$').unwrap_or(after);
            }
        }
        Ok(expanded + rest)
    }
}

/// Only what is the same in every pod of the Deployment.
fn pod_field(deployment: &Deployment, path: &str) -> Result<String, Unreadable> {
    let Metadata { labels, annotations, .. } = &deployment.spec.template.metadata;
    let value = match path.strip_suffix("']").and_then(|path| path.split_once("['")) {
        Some(("metadata.labels", key)) => labels.get(key).map(String::as_str),
        Some(("metadata.annotations", key)) => annotations.get(key).map(String::as_str),
        _ if path == "metadata.namespace" => Some(deployment.metadata.namespace.as_str()),
        _ if path == "spec.serviceAccountName" => Some(deployment.service_account()),
        _ => None,
    };
    value.map(str::to_owned).ok_or_else(|| Unreadable::not_literal(&format!("its pod's {path}")))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    /// Beside the ConfigMaps `a` and `b`, one that is `forbidden`, and one that is `failing`.
    fn environment(container: &str) -> Environment {
        let container: Value = serde_saphyr::from_str(container).unwrap();
        let template = json!({"metadata": {"labels": {"color": "teal"}}, "spec": {"containers": [container]}});
        let deployment = json!({"metadata": {"namespace": "sys"}, "spec": {"template": template}});
        let deployment: Deployment = serde_json::from_value(deployment).unwrap();
        let config_map =
            |name, data| json!({"kind": "ConfigMap", "metadata": {"namespace": "sys", "name": name}, "data": data});
        let documents = [config_map("a", json!({"X": "a", "RAW": "$(X)"})), config_map("b", json!({"X": "b"}))];
        let mut config_maps = ConfigMaps::among(&documents).unwrap();
        for (name, kind) in [("forbidden", FailureKind::Denied), ("failing", FailureKind::Other)] {
            config_maps.0.insert(("sys".to_owned(), name.to_owned()), Err(Failure { kind, message: "503".to_owned() }));
        }
        Environment::of(&deployment, &deployment.spec.template.spec.containers[0], &config_maps)
    }

    /// `!` and then a part of the reason, for a value that cannot be read.
    #[track_caller]
    fn assert_x(container: &str, expected: &str) {
        match (environment(container).get("X"), expected.strip_prefix('!')) {
            (Ok(value), _) => assert_eq!(value.unwrap_or("unset"), expected, "{container}"),
            (Err(Unreadable::Failed(_)), _) => assert_eq!("failed", expected, "{container}"),
            (Err(Unreadable::Lasting(why)), part) => {
                assert!(part.is_some_and(|it| why.contains(it)), "{container}: {why}")
            }
        }
    }

    #[test]
    fn the_last_source_that_may_set_a_variable_decides() {
        for (sources, expected) in [
            ("", "unset"),
            ("{configMapRef: {name: a}}, {configMapRef: {name: b}}", "b"),
            ("{configMapRef: {name: a}}, {configMapRef: {name: b}, prefix: P_}", "a"),
            ("{configMapRef: {name: a}}, {configMapRef: {name: gone, optional: true}}", "a"),
            ("{configMapRef: {name: a}}, {configMapRef: {name: gone}}", "!sys/gone, which is gone"),
            ("{configMapRef: {name: a}}, {secretRef: {name: keys, optional: true}}", "!the Secret keys"),
            ("{secretRef: {name: keys}}, {configMapRef: {name: a}}", "a"),
            ("{configMapRef: {name: a}}, {secretRef: {name: keys}, prefix: AWS_}", "a"),
            ("{configMapRef: {name: forbidden, optional: true}}", "!kubectl apply -n sys"),
            ("{configMapRef: {name: failing}}", "failed"),
            ("{configMapRef: {name: failing}}, {configMapRef: {name: b}}", "b"),
        ] {
            assert_x(&format!("{{envFrom: [{sources}]}}"), expected);
        }
        assert_x("{envFrom: [{secretRef: {name: keys}}], env: [{name: X}]}", "");
        assert_x("{envFrom: [{configMapRef: {name: a}, prefix: P_}], env: [{name: X, value: $(P_X)}]}", "a");
    }

    #[test]
    fn a_value_comes_from_a_key_or_from_what_all_pods_share() {
        for (source, expected) in [
            ("configMapKeyRef: {name: b, key: X}", "b"),
            ("configMapKeyRef: {name: a, key: RAW}", "$(X)"),
            ("configMapKeyRef: {name: a, key: NONE, optional: true}", "earlier"),
            ("configMapKeyRef: {name: gone, key: X, optional: true}", "earlier"),
            ("configMapKeyRef: {name: a, key: NONE}", "!the key NONE"),
            ("secretKeyRef: {name: keys, key: X}", "!the Secret keys"),
            ("fieldRef: {fieldPath: metadata.namespace}", "sys"),
            ("fieldRef: {fieldPath: spec.serviceAccountName}", "default"),
            (r#"fieldRef: {fieldPath: "metadata.labels['color']"}"#, "teal"),
            (r#"fieldRef: {fieldPath: "metadata.annotations['color']"}"#, "!its pod's metadata.annotations"),
            ("fieldRef: {fieldPath: spec.nodeName}", "!its pod's spec.nodeName"),
            ("resourceFieldRef: {resource: limits.cpu}", "!a resource"),
        ] {
            assert_x(
                &format!("{{env: [{{name: X, value: earlier}}, {{name: X, valueFrom: {{{source}}}}}]}}"),
                expected,
            );
        }
    }

    #[test]
    fn references_are_expanded_once_and_only_to_earlier_variables() {
        for (text, expected) in [
            ("$(A)-$(A)", "one-one"),
            ("$(LATER)", "$(LATER)"),
            ("$$(A)", "$(A)"),
            ("$$$(A)", "$one"),
            ("$A $ $(A", "$A $ $(A"),
            ("é$", "é$"),
            ("$()", "$()"),
            ("$(ESCAPED)", "$(A)"),
            ("$(HIDDEN)", "!the Secret keys"),
            ("$$(HIDDEN)", "$(HIDDEN)"),
        ] {
            let env = json!([
                {"name": "A", "value": "one"},
                {"name": "ESCAPED", "value": "$$(A)"},
                {"name": "HIDDEN", "valueFrom": {"secretKeyRef": {"name": "keys"}}},
                {"name": "X", "value": text},
                {"name": "LATER", "value": "two"},
            ]);
            assert_x(&json!({"env": env}).to_string(), expected);
        }
    }
}
