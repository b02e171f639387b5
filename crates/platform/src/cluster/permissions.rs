//! Asks the cluster whether we have each permission that the shipped RBAC grants.

use futures::future::try_join_all;
use kube::core::{Request, params::PostParams};
use serde_json::{Value, json};
use undrift_core::{
    failure::Result,
    kubernetes::{Kind, Metadata},
    lenient,
    policy::Mode,
};

use super::Cluster;

const AUDIT: &str = include_str!("../../infra/rbac.yaml");
const ENFORCE: &str = include_str!("../../infra/rbac-enforce.yaml");
const REVIEW: Kind = Kind::built_in("authorization.k8s.io/v1", "selfsubjectaccessreviews");

lenient! {
    struct Role {
        metadata: Metadata,
        rules: Vec<Rule>,
    }

    struct Rule {
        api_groups: Vec<String>,
        resources: Vec<String>,
        resource_names: Vec<String>,
        verbs: Vec<String>,
    }
}

impl Cluster {
    /// Each as a verb and a resource.
    pub async fn missing_permissions(&self, mode: Mode, extra_rbac: &[&str]) -> Result<Vec<String>> {
        let reviews = needed(mode, extra_rbac).into_iter().map(async |(permission, attributes)| {
            let spec = json!({"resourceAttributes": attributes});
            let api_version = self.api_version(&REVIEW);
            let review = json!({"apiVersion": api_version, "kind": "SelfSubjectAccessReview", "spec": spec});
            let create = |to: Request| to.create(&PostParams::default(), review.to_string().into_bytes());
            let answer: Value = self.request("create", &REVIEW, "", "", create).await?.unwrap_or_default();
            Ok((answer["status"]["allowed"] != true).then_some(permission))
        });
        Ok(try_join_all(reviews).await?.into_iter().flatten().collect())
    }
}

fn needed(mode: Mode, extra_rbac: &[&str]) -> Vec<(String, Value)> {
    let files = [AUDIT].into_iter().chain((mode == Mode::Enforce).then_some(ENFORCE)).chain(extra_rbac.iter().copied());
    let roles = files.flat_map(|file| serde_saphyr::from_multiple::<Role>(file).expect("the shipped RBAC is valid"));
    let mut needed = Vec::new();
    for Role { metadata, rules } in roles {
        for Rule { api_groups, resources, resource_names, verbs } in &rules {
            for (resource, verb) in resources.iter().flat_map(|it| verbs.iter().map(move |verb| (it, verb))) {
                let attributes = json!({
                    "namespace": metadata.namespace,
                    "group": api_groups.first(),
                    "resource": resource,
                    "name": resource_names.first(),
                    "verb": verb,
                });
                needed.push((format!("{verb} {resource}"), attributes));
            }
        }
    }
    needed
}
