//! Objects of one kind, by namespace and name.

use std::collections::BTreeMap;

use super::Metadata;

pub struct ObjectTable<T>(BTreeMap<String, BTreeMap<String, T>>);

impl<T> Default for ObjectTable<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: AsRef<Metadata>> ObjectTable<T> {
    pub fn get(&self, namespace: &str, name: &str) -> Option<&T> {
        self.0.get(namespace)?.get(name)
    }

    pub fn in_namespace<'t>(&'t self, namespace: &str) -> impl Iterator<Item = &'t T> + use<'t, T> {
        self.0.get(namespace).into_iter().flat_map(BTreeMap::values)
    }

    pub fn all(&self) -> impl Iterator<Item = &T> {
        self.0.values().flat_map(BTreeMap::values)
    }

    pub fn all_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.0.values_mut().flat_map(BTreeMap::values_mut)
    }

    pub fn add(&mut self, objects: impl IntoIterator<Item = T>) {
        for object in objects {
            let Metadata { namespace, name, .. } = object.as_ref();
            self.0.entry(namespace.clone()).or_default().insert(name.clone(), object);
        }
    }
}

impl<T: AsRef<Metadata>> FromIterator<T> for ObjectTable<T> {
    fn from_iter<I: IntoIterator<Item = T>>(objects: I) -> Self {
        let mut table = Self::default();
        table.add(objects);
        table
    }
}
