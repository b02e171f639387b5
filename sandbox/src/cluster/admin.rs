//! Reads and writes objects as the cluster's admin, in the same way on every backend.

use std::collections::BTreeMap;

use anyhow::{Context, anyhow};
use futures::{StreamExt, TryStreamExt};
use http::Method;
use serde_json::{Value, json};

use super::api::{JSON_PATCH, MERGE_PATCH, Reply, Request, Status, User, found};
use super::{Cluster, kind_named};
use crate::kinds::{KINDS, Kind, group_version};
use crate::manifests::shape;

const CONCURRENT_WRITES: usize = 16;
const UPDATE_ATTEMPTS: usize = 5;

impl Cluster {
    /// Creates the object, and its namespace if need be, or replaces its content. Returns it as stored.
    ///
    /// As with `kubectl apply`, labels, annotations and finalizers that it does not mention stay.
    /// So does the status, unless it has one.
    pub async fn apply(&self, object: Value) -> anyhow::Result<Value> {
        self.write(Draft::new(self, object)?, User::Admin).await
    }

    /// Applies many objects, such as those that [`Cluster::objects`] gave, and invents nothing.
    ///
    /// The embedded API keeps their uids, generations and timestamps. A real server assigns its own,
    /// and owner references and observed generations are made to follow. Of two with one name, the last wins.
    pub async fn restore(&self, objects: Vec<Value>) -> anyhow::Result<()> {
        let mut by_kind = BTreeMap::<_, BTreeMap<_, _>>::new();
        for object in objects {
            let draft = Draft::new(self, object)?;
            by_kind.entry(draft.kind.name).or_default().insert(draft.path(), draft);
        }
        let mut new_uids = BTreeMap::new();
        for drafts in KINDS.iter().filter_map(|kind| by_kind.remove(kind.name)) {
            let mut writes = Vec::new();
            for mut draft in drafts.into_values() {
                draft.follow_owners(&new_uids);
                writes.push(self.restore_one(draft));
            }
            let uids: Vec<_> = futures::stream::iter(writes).buffered(CONCURRENT_WRITES).try_collect().await?;
            new_uids.extend(uids.into_iter().flatten());
        }
        Ok(())
    }

    pub async fn get(&self, kind: &str, namespace: &str, name: &str) -> anyhow::Result<Option<Value>> {
        let reply = self.api.send(Request::get(self.object_path(kind, namespace, name)?)).await;
        found(reply).with_context(|| format!("cannot get {kind} {namespace}/{name}"))
    }

    /// The objects in all namespaces. A kind that is not installed has none.
    pub async fn list(&self, kind: &str) -> anyhow::Result<Vec<Value>> {
        let kind = kind_named(kind)?;
        let version = self.version_of(kind);
        let list = found(self.api.send(Request::get(kind.collection_path(&version, ""))).await);
        let mut list = list.with_context(|| format!("cannot list {}", kind.plural))?.unwrap_or_default();
        let Value::Array(mut items) = list["items"].take() else { return Ok(Vec::new()) };
        // A real server leaves these out of the items of a built-in kind.
        for item in &mut items {
            item["kind"] = kind.name.into();
            item["apiVersion"] = group_version(kind.group, &version).into();
        }
        Ok(items)
    }

    /// Applies a JSON merge patch, and returns the object as stored.
    pub async fn patch(&self, kind: &str, namespace: &str, name: &str, patch: Value) -> anyhow::Result<Value> {
        let request = Request::patch(self.object_path(kind, namespace, name)?, MERGE_PATCH, patch);
        self.api.send(request).await.with_context(|| format!("cannot patch {kind} {namespace}/{name}"))
    }

    /// Replaces the whole status, and returns the object as stored.
    pub async fn set_status(&self, kind: &str, namespace: &str, name: &str, status: Value) -> anyhow::Result<Value> {
        let (path, kind) = (self.object_path(kind, namespace, name)?, kind_named(kind)?);
        let reply = self.replace_status(kind, &path, status).await;
        reply.with_context(|| format!("cannot set the status of {} {namespace}/{name}", kind.name))
    }

    /// An object with finalizers only gets its `deletionTimestamp`.
    pub async fn delete(&self, kind: &str, namespace: &str, name: &str) -> anyhow::Result<()> {
        let request = Request::new(Method::DELETE, self.object_path(kind, namespace, name)?, Value::Null);
        self.api.send(request).await.map(drop).with_context(|| format!("cannot delete {kind} {namespace}/{name}"))
    }

    /// Every object that affects desired state, in a form that [`Cluster::restore`] accepts.
    pub async fn objects(&self) -> anyhow::Result<Vec<Value>> {
        let mut objects = Vec::new();
        for kind in KINDS.iter().filter(|kind| !matches!(kind.name, "Secret" | "Event")) {
            objects.extend(self.list(kind.name).await?.into_iter().filter(|object| !is_created_by_server(object)));
        }
        for object in &mut objects {
            remove(&mut object["metadata"], &["managedFields", "resourceVersion"]);
            // Another server may have given the address to a different Service.
            if object["kind"] == "Service" && object["spec"]["clusterIP"] != "None" {
                remove(&mut object["spec"], &["clusterIP", "clusterIPs"]);
            }
        }
        Ok(objects)
    }

    pub(crate) async fn create_if_absent(&self, object: Value) -> anyhow::Result<()> {
        let draft = Draft::new(self, object)?;
        self.create(&draft, User::Admin).await.map(drop).with_context(|| format!("cannot create {draft}"))
    }

    pub(super) async fn create_namespace(&self, name: &str) -> Result<(), Status> {
        let namespace = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}});
        unless_taken(self.api.send(Request::new(Method::POST, "/api/v1/namespaces", namespace)).await).map(drop)
    }

    fn object_path(&self, kind: &str, namespace: &str, name: &str) -> anyhow::Result<String> {
        let kind = kind_named(kind)?;
        Ok(kind.object_path(&self.version_of(kind), namespace, name))
    }

    /// Returns the uid that the object was saved with, if any, and the one that it has now.
    async fn restore_one(&self, draft: Draft) -> anyhow::Result<Option<(String, Value)>> {
        let saved_uid = draft.object["metadata"]["uid"].as_str().map(str::to_owned);
        let mut stored = self.write(draft, User::Restorer).await?;
        Ok(saved_uid.map(|uid| (uid, stored["metadata"]["uid"].take())))
    }

    async fn write(&self, draft: Draft, user: User) -> anyhow::Result<Value> {
        let write = async {
            let mut status = draft.object["status"].clone();
            let stored = match self.create(&draft, user).await? {
                Some(created) => {
                    let generation = |object: &Value| object["metadata"]["generation"].as_i64();
                    if let (Some(saved), Some(new)) = (generation(&draft.object), generation(&created)) {
                        shift_observed_generations(&mut status, new - saved);
                    }
                    created
                }
                None => self.update(&draft).await?,
            };
            if status.is_null() || status == stored["status"] {
                return Ok(stored);
            }
            self.replace_status(draft.kind, &draft.path(), status).await
        };
        write.await.with_context(|| format!("cannot apply {draft}"))
    }

    /// `None` if the object exists.
    async fn create(&self, draft: &Draft, user: User) -> Result<Option<Value>, Status> {
        let path = draft.kind.collection_path(&draft.version, &draft.namespace);
        let post = || self.api.send(Request { user, ..Request::new(Method::POST, &path, draft.object.clone()) });
        match post().await {
            Err(status) if status.code == 404 && draft.kind.namespaced => {
                self.create_namespace(&draft.namespace).await?;
                unless_taken(post().await)
            }
            reply => unless_taken(reply),
        }
    }

    async fn update(&self, draft: &Draft) -> Reply {
        let mut changes = draft.object["metadata"].clone();
        remove(&mut changes, &["uid", "generation", "creationTimestamp", "deletionTimestamp"]);
        let mut attempts = 0;
        loop {
            let mut object = draft.object.clone();
            object["metadata"] = self.api.send(Request::get(draft.path())).await?["metadata"].take();
            json_patch::merge(&mut object["metadata"], &changes);
            attempts += 1;
            match self.api.send(Request::new(Method::PUT, draft.path(), object)).await {
                // A controller wrote to it in between.
                Err(status) if status.code == 409 && attempts < UPDATE_ATTEMPTS => {}
                reply => return reply,
            }
        }
    }

    async fn replace_status(&self, kind: &Kind, path: &str, status: Value) -> Reply {
        let path = if kind.status_subresource { format!("{path}/status") } else { path.to_owned() };
        let patch = json!([{"op": "add", "path": "/status", "value": status}]);
        self.api.send(Request::patch(path, JSON_PATCH, patch)).await
    }
}

/// An object that is ready to be sent.
struct Draft {
    kind: &'static Kind,
    version: String,
    namespace: String,
    name: String,
    object: Value,
}

impl Draft {
    fn new(cluster: &Cluster, mut object: Value) -> anyhow::Result<Draft> {
        let kind = Kind::of(&object).with_context(|| {
            format!("the sandbox does not serve the kind {} of {}", object["kind"], object["apiVersion"])
        })?;
        shape::check(&object).map_err(|cause| anyhow!("invalid {}: {cause}", kind.name))?;
        kind.normalize(&mut object);
        let version = cluster.version_of(kind);
        object["apiVersion"] = group_version(kind.group, &version).into();
        remove(&mut object["metadata"], &["managedFields", "resourceVersion"]);
        let text = |field: &str| object["metadata"][field].as_str().unwrap_or_default().to_owned();
        Ok(Draft { kind, version, namespace: text("namespace"), name: text("name"), object })
    }

    fn path(&self) -> String {
        self.kind.object_path(&self.version, &self.namespace, &self.name)
    }

    fn follow_owners(&mut self, new_uids: &BTreeMap<String, Value>) {
        let owners = self.object.pointer_mut("/metadata/ownerReferences").and_then(Value::as_array_mut);
        for owner in owners.into_iter().flatten() {
            if let Some(uid) = owner["uid"].as_str().and_then(|uid| new_uids.get(uid)) {
                owner["uid"] = uid.clone();
            }
        }
    }
}

impl std::fmt::Display for Draft {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let separator = if self.kind.namespaced { "/" } else { "" };
        write!(formatter, "{} {}{separator}{}", self.kind.name, self.namespace, self.name)
    }
}

fn unless_taken(reply: Reply) -> Result<Option<Value>, Status> {
    match reply {
        Err(status) if status.reason == "AlreadyExists" => Ok(None),
        reply => reply.map(Some),
    }
}

/// Keeps a status as current, or as stale, as it was under the generation that it was saved with.
fn shift_observed_generations(value: &mut Value, by: i64) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| shift_observed_generations(item, by)),
        Value::Object(fields) => {
            for (name, field) in fields {
                match field.as_i64() {
                    Some(observed) if name == "observedGeneration" => *field = (observed + by).max(0).into(),
                    _ => shift_observed_generations(field, by),
                }
            }
        }
        _ => {}
    }
}

/// Whether a real API server creates this object for itself.
fn is_created_by_server(object: &Value) -> bool {
    let metadata = &object["metadata"];
    let namespace = metadata[if object["kind"] == "Namespace" { "name" } else { "namespace" }].as_str();
    // A controller may be installed beside them, and its settings bear on desired state.
    let is_named_by_server =
        metadata["name"].as_str().is_some_and(|it| it.starts_with("kube-") || it.contains("apiserver"));
    let may_hold_settings = object["kind"] == "Deployment" || (object["kind"] == "ConfigMap" && !is_named_by_server);
    (namespace.is_some_and(|namespace| namespace.starts_with("kube-")) && !may_hold_settings)
        || (namespace == Some("default") && metadata["name"] == "kubernetes")
}

fn remove(object: &mut Value, fields: &[&str]) {
    if let Some(object) = object.as_object_mut() {
        object.retain(|name, _| !fields.contains(&name.as_str()));
    }
}
