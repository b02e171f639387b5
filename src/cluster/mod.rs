//! Typed reads from the cluster's Kubernetes API.

mod contexts;
mod deployment;
mod login;
mod object;
mod rights;
mod table;

use std::{collections::BTreeSet, sync::Arc};

use aws_config::SdkConfig;
use futures::future::try_join_all;
use kube::core::{
    Request,
    params::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    failure::{Failure, FailureKind, Result, Tolerate, with_causes},
    owner::{Owner, OwnerKind},
};
pub use contexts::Contexts;
pub use deployment::{Container, Deployment, settings_in_force};
pub use login::Facts;
use login::Login;
pub(crate) use object::lenient;
pub use object::{
    Condition, GATEWAY_API, Ignored, Kind, LATTICE_API, Metadata, Object, Selector, is_name, null_as_default, of_kind,
};
pub use table::Table;

const PAGE_SIZE: u32 = 250;
/// Of one kind. Beyond it the function would run out of memory, and say nothing.
const MAX_OBJECTS: usize = 50_000;

struct Remedies {
    unknown_caller: &'static str,
    forbidden: &'static str,
    unreachable: &'static str,
}

const FOR_THE_FUNCTION: Remedies = Remedies {
    unknown_caller: "; check the cluster's access entry for undrift's role",
    forbidden: "; apply the RBAC in infra/ to the cluster",
    unreachable: "; check that the function can reach the cluster's endpoint",
};
const FOR_A_PERSON: Remedies = Remedies {
    unknown_caller: "; sign in again, or ask for an EKS access entry for your role",
    forbidden: "; ask for that verb, or for undrift's own read-only ClusterRole in infra/rbac.yaml",
    unreachable: "; check that kubectl can reach the cluster from here",
};

/// Clones share one login.
#[derive(Clone)]
pub struct Cluster {
    login: Arc<Login>,
}

#[derive(Deserialize)]
#[serde(bound = "T: DeserializeOwned")]
struct Page<T> {
    #[serde(default)]
    metadata: PageMetadata,
    /// Required, so that a reply which is not a list is never taken for an empty one.
    #[serde(deserialize_with = "null_as_default")]
    items: Vec<T>,
}

#[derive(Default, Deserialize)]
struct PageMetadata {
    #[serde(rename = "continue")]
    next: Option<String>,
}

impl Cluster {
    pub fn new(config: &SdkConfig, name: &str) -> Self {
        Self { login: Arc::new(Login::new(config, name, None)) }
    }

    /// Through a context that leads to the cluster, or else as the AWS identity.
    pub fn for_person(config: &SdkConfig, name: &str, contexts: Contexts) -> Self {
        Self { login: Arc::new(Login::new(config, name, Some(contexts))) }
    }

    #[cfg(test)]
    pub fn over(config: &SdkConfig, client: kube::Client, facts: Facts) -> Self {
        Self { login: Arc::new(Login::new(config, &facts.name, None).already_in(client, facts)) }
    }

    pub async fn facts(&self) -> Result<Facts> {
        Ok(self.login.session().await?.facts)
    }

    pub async fn context(&self) -> Result<Option<String>> {
        Ok(self.login.session().await?.context)
    }

    /// `None` if the object, or its CRD, does not exist.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<T>> {
        // A reference may hold any text, and must not be able to reach another path.
        if !is_name(name) || !(namespace.is_empty() || is_name(namespace)) {
            return Ok(None);
        }
        let request = Request::new(kind.path(namespace)).get(name, &GetParams::default());
        self.send("get", kind, request).await.tolerate(FailureKind::NotFound)
    }

    /// Every page or nothing. An empty `namespace` means all; a CRD that is not installed has no objects.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        labels: Option<&str>,
    ) -> Result<Vec<T>> {
        let params = ListParams { label_selector: labels.map(str::to_owned), ..ListParams::default() };
        self.pages(kind, namespace, params).await
    }

    /// In all namespaces, by a field selector.
    pub async fn list_where<T: DeserializeOwned>(&self, kind: &Kind, fields: &str) -> Result<Vec<T>> {
        self.pages(kind, "", ListParams::default().fields(fields)).await
    }

    async fn pages<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, params: ListParams) -> Result<Vec<T>> {
        let mut params = params.limit(PAGE_SIZE);
        let mut items = Vec::new();
        loop {
            let request = Request::new(kind.path(namespace)).list(&params);
            let page: Page<T> = match self.send("list", kind, request).await {
                Err(failure)
                    if failure.kind == FailureKind::NotFound && kind.custom && params.continue_token.is_none() =>
                {
                    return Ok(items);
                }
                page => page?,
            };
            items.extend(page.items);
            if items.len() > MAX_OBJECTS {
                let plural = kind.plural;
                return Err(Failure::new(format!(
                    "the cluster has over {MAX_OBJECTS} {plural}, which is more than undrift reads"
                )));
            }
            params.continue_token = page.metadata.next.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                return Ok(items);
            }
        }
    }

    /// Every object of a kind that can be an owner, whether or not a controller looks after it.
    pub async fn owners(&self, labels: Option<&str>) -> Result<BTreeSet<Owner>> {
        let kinds = OwnerKind::OBJECTS.into_iter().filter_map(|owner| Some((owner, Kind::of(owner)?)));
        let lists = kinds.map(async |(owner, kind)| {
            let objects: Table<Object<Ignored>> = self.list(kind, "", labels).await?.into_iter().collect();
            Ok(Vec::from_iter(objects.owners(owner)))
        });
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }

    pub async fn merge_patch(&self, kind: &Kind, namespace: &str, name: &str, patch: &Value) -> Result<()> {
        let params = PatchParams { field_manager: Some("undrift".to_owned()), ..PatchParams::default() };
        let request = Request::new(kind.path(namespace)).patch(name, &params, &Patch::Merge(patch));
        self.send::<serde::de::IgnoredAny>("patch", kind, request).await.map(drop)
    }

    pub async fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> Result<()> {
        let params = PostParams { field_manager: Some("undrift".to_owned()), ..PostParams::default() };
        let request = Request::new(kind.path(namespace)).create(&params, object.to_string().into_bytes());
        self.send::<serde::de::IgnoredAny>("create", kind, request).await.map(drop)
    }

    /// Of a kind without namespaces, and only if it is still the object with this UID.
    pub async fn delete(&self, kind: &Kind, name: &str, uid: &str) -> Result<()> {
        let only_it = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
        let request = Request::new(kind.path("")).delete(name, &DeleteParams::default().preconditions(only_it));
        self.send::<serde::de::IgnoredAny>("delete", kind, request).await.map(drop)
    }

    async fn send<T: DeserializeOwned>(
        &self,
        verb: &str,
        kind: &Kind,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<T> {
        let failure = |failure_kind, cause: &str, remedy: &str| Failure {
            kind: failure_kind,
            message: format!("cannot {verb} {} in the cluster ({cause}){remedy}", kind.plural),
        };
        let request = request.map_err(|error| failure(FailureKind::Other, &with_causes(&error), ""))?;
        let client = self.login.session().await?.client;
        let remedies = if self.login.contexts.is_some() { &FOR_A_PERSON } else { &FOR_THE_FUNCTION };
        client.request(request).await.map_err(|error| match &error {
            kube::Error::Api(status) => {
                let (kind, remedy) = match status.code {
                    401 => (FailureKind::Denied, remedies.unknown_caller),
                    403 => (FailureKind::Denied, remedies.forbidden),
                    404 => (FailureKind::NotFound, ""),
                    409 => (FailureKind::ConditionFailed, ""),
                    _ => (FailureKind::Other, ""),
                };
                failure(kind, &format!("{}: {}", status.code, status.message), remedy)
            }
            kube::Error::SerdeError(error) => failure(FailureKind::Other, &format!("unexpected reply: {error}"), ""),
            _ => failure(FailureKind::Other, &with_causes(&error), remedies.unreachable),
        })
    }
}
