//! A small Kubernetes API in memory: enough for undrift, and for `kubectl get`, `apply`, `patch` and `delete`.

mod defaults;
mod discovery;
mod patch;
mod selector;
mod store;

use std::sync::{Arc, Mutex};

use http::Method;
use serde_json::{Value, json};

use self::selector::Selector;
use self::store::{Key, Store, Write};
use super::api::{Reply, Request, Status, Target, User};
use super::rbac::Rules;
use super::versions::ServedVersions;
use crate::kinds::{KINDS, Kind, group_version};
use crate::lock::lock;

pub struct Embedded {
    /// What undrift may do. The admin may do anything.
    rules: Rules,
    versions: Arc<Mutex<ServedVersions>>,
    store: Mutex<Store>,
}

impl Embedded {
    pub fn new(rules: Rules, versions: Arc<Mutex<ServedVersions>>) -> Embedded {
        Embedded { rules, versions, store: Mutex::default() }
    }

    pub fn remove_all(&self, kind: &Kind) {
        lock(&self.store).remove_all(kind);
    }

    pub fn handle(&self, request: Request) -> Reply {
        let (mut store, versions) = (lock(&self.store), lock(&self.versions));
        let no_such_path = || Status::new(404, "the server could not find the requested resource");
        let Some(target) = request.target() else {
            let document = discovery::document(request.path(), &versions);
            return document.filter(|_| request.method == Method::GET).ok_or_else(no_such_path);
        };
        let verb = request.verb(&target);
        if (verb, target.resource.as_str()) == ("create", "selfsubjectaccessreviews") {
            return Ok(self.review(request));
        }
        // As on a real server, this comes before the question whether the kind exists.
        if request.user == User::Undrift {
            self.rules.authorize(verb, &target)?;
        }
        let kind = KINDS.iter().find(|kind| serves(kind, &versions, &target)).ok_or_else(no_such_path)?;

        let api_version = group_version(kind.group, &target.version);
        let write = Write {
            status: target.subresource == "status",
            dry_run: request.parameter("dryRun").is_some() || request.body["dryRun"].is_array(),
            keep_identity: request.user == User::Restorer,
        };
        let key = Key { namespace: target.namespace, name: target.name };
        let mut object = match verb {
            "list" => list(&store, kind, &key.namespace, &request, &api_version)?,
            "get" => store.get(kind, &key)?.clone(),
            "create" if key.name.is_empty() => store.create(kind, &key.namespace, request.body, write)?,
            "update" => store.update(kind, &key, request.body, write)?,
            "patch" => {
                let patched = patch::apply(kind, store.get(kind, &key)?, &request.content_type, request.body)?;
                store.update(kind, &key, patched, write)?
            }
            "delete" => store.delete(kind, &key, &request.body["preconditions"], write)?,
            _ => return Err(Status::new(405, format!("the sandbox's embedded API does not support {verb} here"))),
        };
        object["apiVersion"] = api_version.into();
        Ok(object)
    }

    fn review(&self, Request { user, mut body, .. }: Request) -> Value {
        let text = |name| body["spec"]["resourceAttributes"][name].as_str().unwrap_or_default().to_owned();
        let [verb, group, resource, namespace, name] = ["verb", "group", "resource", "namespace", "name"].map(text);
        let target = Target { group, resource, namespace, name, ..Target::default() };
        body["status"] = json!({"allowed": user != User::Undrift || self.rules.authorize(&verb, &target).is_ok()});
        body
    }
}

fn serves(kind: &Kind, versions: &ServedVersions, target: &Target) -> bool {
    kind.group == target.group
        && kind.plural == target.resource
        && versions.of(kind).contains(&target.version)
        && (kind.namespaced || target.namespace.is_empty())
        && (target.subresource.is_empty() || (kind.status_subresource && target.subresource == "status"))
}

/// Unlike a real server's, later pages show changes that were made since the first.
fn list(store: &Store, kind: &Kind, namespace: &str, request: &Request, api_version: &str) -> Reply {
    let parameter = |name| request.parameter(name).unwrap_or_default();
    let selector = Selector::parse(&parameter("labelSelector"), &parameter("fieldSelector"))?;
    let limit = match request.parameter("limit").map_or(Ok(0), |limit| limit.parse()) {
        Ok(0) => usize::MAX,
        Ok(limit) => limit,
        Err(_) => return Err(Status::new(400, "limit is not a whole number")),
    };
    let start = match request.parameter("continue") {
        Some(token) => Key::from_token(&token).ok_or_else(|| Status::new(400, "the continue token is not valid"))?,
        None => Key { namespace: namespace.to_owned(), name: String::new() },
    };

    let mut matches = store
        .starting_at(kind, start)
        .take_while(|(key, _)| namespace.is_empty() || key.namespace == namespace)
        .filter(|(_, object)| selector.matches(object));
    let mut items: Vec<_> = matches.by_ref().take(limit).map(|(_, object)| object.clone()).collect();
    for item in &mut items {
        item["apiVersion"] = api_version.into();
    }
    let mut list = json!({"kind": format!("{}List", kind.name), "metadata": {"resourceVersion": store.revision()}});
    list["items"] = Value::Array(items);
    if let Some((next, _)) = matches.next() {
        list["metadata"]["continue"] = next.to_token().into();
    }
    Ok(list)
}
