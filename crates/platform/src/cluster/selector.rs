//! Label selectors.

use std::collections::BTreeMap;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector;
use kube::core::SelectorExt;
use serde::Deserialize;

#[derive(Debug, Default, Deserialize)]
pub struct Selector(LabelSelector);

impl Selector {
    /// One that is invalid matches nothing.
    pub fn matches(&self, labels: &BTreeMap<String, String>) -> bool {
        kube::core::Selector::try_from(self.0.clone()).is_ok_and(|selector| selector.matches(labels))
    }
}
