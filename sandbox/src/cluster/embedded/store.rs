//! The objects, and the metadata that an API server keeps on them.

use std::collections::BTreeMap;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use jiff::Timestamp;
use serde_json::Value;
use uuid::Uuid;

use super::defaults;
use crate::cluster::api::{Reply, Status};
use crate::kinds::{KINDS, Kind};
use crate::manifests::shape;

/// The metadata that only the server sets.
const IDENTITY: [&str; 4] = ["uid", "generation", "creationTimestamp", "deletionTimestamp"];

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    pub namespace: String,
    pub name: String,
}

impl Key {
    pub fn to_token(&self) -> String {
        URL_SAFE_NO_PAD.encode(format!("{}/{}", self.namespace, self.name))
    }

    pub fn from_token(token: &str) -> Option<Key> {
        let text = String::from_utf8(URL_SAFE_NO_PAD.decode(token).ok()?).ok()?;
        let (namespace, name) = text.split_once('/')?;
        Some(Key { namespace: namespace.to_owned(), name: name.to_owned() })
    }
}

#[derive(Clone, Copy)]
pub struct Write {
    /// Through the status subresource.
    pub status: bool,
    pub dry_run: bool,
    pub keep_identity: bool,
}

#[derive(Default)]
pub struct Store {
    objects: BTreeMap<&'static str, BTreeMap<Key, Value>>,
    revision: u64,
}

impl Store {
    pub fn remove_all(&mut self, kind: &Kind) {
        self.objects.remove(kind.name);
    }

    pub fn revision(&self) -> String {
        self.revision.to_string()
    }

    pub fn get(&self, kind: &Kind, key: &Key) -> Result<&Value, Status> {
        let object = self.objects.get(kind.name).and_then(|objects| objects.get(key));
        object.ok_or_else(|| Status {
            name: Some(key.name.clone()),
            ..Status::new(404, format!("{} {:?} not found", kind.qualified(), key.name))
        })
    }

    pub fn starting_at(&self, kind: &Kind, start: Key) -> impl Iterator<Item = (&Key, &Value)> {
        self.objects.get(kind.name).map(|objects| objects.range(start..)).into_iter().flatten()
    }

    pub fn create(&mut self, kind: &Kind, namespace: &str, mut object: Value, write: Write) -> Reply {
        if let (None, Some(prefix)) = (object["metadata"]["name"].as_str(), object["metadata"]["generateName"].as_str())
        {
            object["metadata"]["name"] = format!("{prefix}{}", &Uuid::new_v4().to_string()[..5]).into();
        }
        let name = object["metadata"]["name"].as_str().unwrap_or_default().to_owned();
        let key = Key { namespace: namespace.to_owned(), name };
        admit(kind, &key, &mut object)?;
        if let Some(namespaces) = Kind::named("Namespace").filter(|_| kind.namespaced) {
            self.get(namespaces, &Key { namespace: String::new(), name: key.namespace.clone() })?;
        }
        if self.get(kind, &key).is_ok() {
            let taken = Status::new(409, format!("{} {:?} already exists", kind.qualified(), key.name));
            return Err(Status { reason: "AlreadyExists".to_owned(), ..taken });
        }

        if kind.status_subresource {
            set(&mut object, "status", Value::Null);
        }
        let fresh = [Uuid::new_v4().to_string().into(), 1.into(), now(), Value::Null];
        for (field, value) in IDENTITY.into_iter().zip(fresh) {
            if !write.keep_identity || object["metadata"][field].is_null() {
                set(&mut object["metadata"], field, value);
            }
        }
        Ok(self.commit(kind, &key, object, write))
    }

    /// A `resourceVersion` or `uid` in the object is a precondition.
    pub fn update(&mut self, kind: &Kind, key: &Key, mut object: Value, write: Write) -> Reply {
        let current = self.get(kind, key)?;
        admit(kind, key, &mut object)?;
        if differs(&object["metadata"], current, "resourceVersion") {
            return Err(conflict(kind, key, "the object has been modified; apply your changes to the latest version"));
        }
        if differs(&object["metadata"], current, "uid") {
            return Err(invalid(kind, key, "metadata.uid: field is immutable"));
        }

        if write.status {
            let status = object["status"].take();
            object = current.clone();
            set(&mut object, "status", status);
        } else if kind.status_subresource {
            set(&mut object, "status", current["status"].clone());
        }
        for field in IDENTITY.into_iter().chain(["resourceVersion"]) {
            set(&mut object["metadata"], field, current["metadata"][field].clone());
        }
        if object == *current {
            return Ok(object);
        }
        if !write.status && !content(&object).eq(content(current)) {
            raise_generation(&mut object);
        }
        Ok(self.commit(kind, key, object, write))
    }

    pub fn delete(&mut self, kind: &Kind, key: &Key, preconditions: &Value, write: Write) -> Reply {
        let mut object = self.get(kind, key)?.clone();
        if differs(preconditions, &object, "uid") || differs(preconditions, &object, "resourceVersion") {
            return Err(conflict(kind, key, "a precondition failed"));
        }
        if !object["metadata"]["deletionTimestamp"].is_null() {
            return Ok(object);
        }
        if kind.name == "Namespace" {
            self.delete_all_in(&key.name, write)?;
        }
        object["metadata"]["deletionTimestamp"] = now();
        raise_generation(&mut object);
        Ok(self.commit(kind, key, object, write))
    }

    fn delete_all_in(&mut self, namespace: &str, write: Write) -> Result<(), Status> {
        for kind in &KINDS {
            let start = Key { namespace: namespace.to_owned(), name: String::new() };
            let keys = self.starting_at(kind, start).map(|(key, _)| key.clone());
            for key in keys.take_while(|key| key.namespace == namespace).collect::<Vec<_>>() {
                self.delete(kind, &key, &Value::Null, write)?;
            }
        }
        Ok(())
    }

    /// Stores the object, or removes it if it is being deleted and no finalizer holds it back.
    fn commit(&mut self, kind: &Kind, key: &Key, mut object: Value, write: Write) -> Value {
        if write.dry_run {
            return object;
        }
        self.revision += 1;
        object["metadata"]["resourceVersion"] = self.revision().into();
        let objects = self.objects.entry(kind.name).or_default();
        if !object["metadata"]["deletionTimestamp"].is_null() && object["metadata"]["finalizers"][0].is_null() {
            objects.remove(key);
        } else {
            objects.insert(key.clone(), object.clone());
        }
        object
    }
}

/// Checks that the object belongs at `key`, and brings it into the form in which it is stored.
fn admit(kind: &Kind, key: &Key, object: &mut Value) -> Result<(), Status> {
    shape::check(object).map_err(|cause| invalid(kind, key, &cause))?;
    let namespace = object["metadata"]["namespace"].as_str().filter(|it| kind.namespaced && !it.is_empty());
    if Kind::of(object).is_none_or(|it| it.name != kind.name)
        || object["metadata"]["name"] != key.name
        || namespace.is_some_and(|namespace| namespace != key.namespace)
    {
        return Err(Status::new(400, "the object's kind, name or namespace does not match the request's path"));
    }
    object["metadata"]["namespace"] = key.namespace.as_str().into();
    kind.normalize(object);
    drop_nulls(object);
    defaults::fill(kind, object);
    Ok(())
}

/// A key that YAML leaves without a value is null, and a real server takes it as absent.
fn drop_nulls(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(drop_nulls),
        Value::Object(fields) => {
            fields.retain(|_, field| !field.is_null());
            fields.values_mut().for_each(drop_nulls);
        }
        _ => {}
    }
}

fn content(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten().filter(|(field, _)| *field != "metadata")
}

fn differs(expected: &Value, object: &Value, field: &str) -> bool {
    expected[field].as_str().is_some_and(|expected| !expected.is_empty() && object["metadata"][field] != expected)
}

fn raise_generation(object: &mut Value) {
    let generation = &mut object["metadata"]["generation"];
    *generation = (generation.as_i64().unwrap_or_default() + 1).into();
}

/// Null removes the field.
fn set(object: &mut Value, field: &str, value: Value) {
    if !value.is_null() {
        object[field] = value;
    } else if let Some(fields) = object.as_object_mut() {
        fields.remove(field);
    }
}

fn now() -> Value {
    format!("{:.0}", Timestamp::now()).into()
}

fn conflict(kind: &Kind, key: &Key, cause: &str) -> Status {
    Status::new(409, format!("Operation cannot be fulfilled on {} {:?}: {cause}", kind.qualified(), key.name))
}

fn invalid(kind: &Kind, key: &Key, cause: &str) -> Status {
    Status::new(422, format!("{} {:?} is invalid: {cause}", kind.name, key.name))
}
