//! Objects of one kind, by namespace and name.

use std::collections::BTreeMap;

use super::Object;
use crate::owner::{Owner, OwnerKind};

pub struct Table<T>(BTreeMap<String, BTreeMap<String, T>>);

impl<T> Default for Table<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<Spec: Default, Status: Default> Table<Object<Spec, Status>> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&Object<Spec, Status>> {
        self.0.get(namespace)?.get(name)
    }

    pub fn in_namespace<'t>(
        &'t self,
        namespace: &str,
    ) -> impl Iterator<Item = &'t Object<Spec, Status>> + use<'t, Spec, Status> {
        self.0.get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all(&self) -> impl Iterator<Item = &Object<Spec, Status>> {
        self.0.values().flat_map(BTreeMap::values)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut Object<Spec, Status>> {
        self.0.values_mut().flat_map(BTreeMap::values_mut)
    }

    pub fn owners(&self, kind: OwnerKind) -> impl Iterator<Item = Owner> {
        self.all().map(move |object| Owner::new(kind, &object.metadata.namespace, &object.metadata.name))
    }

    pub fn add(&mut self, objects: impl IntoIterator<Item = Object<Spec, Status>>) {
        for object in objects {
            self.0.entry(object.metadata.namespace.clone()).or_default().insert(object.metadata.name.clone(), object);
        }
    }
}

impl<Spec: Default, Status: Default> FromIterator<Object<Spec, Status>> for Table<Object<Spec, Status>> {
    fn from_iter<I: IntoIterator<Item = Object<Spec, Status>>>(objects: I) -> Self {
        let mut table = Self::default();
        table.add(objects);
        table
    }
}
