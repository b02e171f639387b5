//! Typed reads from the cluster's Kubernetes API.

mod contexts;
mod controllers;
mod deployment;
mod discovery;
mod environment;
mod login;
mod overlay;
mod permissions;
mod retry;
mod selector;

use std::{collections::BTreeSet, sync::Arc, time::SystemTime};

use aws_config::SdkConfig;
use futures::future::try_join_all;
use kube::core::{
    Request,
    params::{DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions},
};
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::Value;
use undrift_core::{
    failure::{Failure, FailureKind, Result, Tolerate, with_causes},
    kubernetes::{Ignored, Kind, Object, ObjectTable, is_name, null_as_default},
    model::{Owner, OwnerKind},
};

pub use contexts::{Context, Contexts, EksLocation};
use controllers::LastFullSearches;
pub use controllers::Search;
use deployment::{Container, Deployment};
pub use deployment::{ControllerDeployment, ControllerProfile, InForce, settings_in_force};
pub use discovery::MissingKinds;
use discovery::{KnownKinds, unexplained_404};
pub use environment::Unreadable;
pub use login::Facts;
use login::Login;
use overlay::Overlay;
pub use selector::Selector;

const PAGE_SIZE: u32 = 250;
/// For each kind. With more, the function would run out of memory without reporting why.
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

type BuiltRequest = Result<http::Request<Vec<u8>>, kube::core::request::Error>;

/// Clones share one login, and what has been learned of the cluster.
#[derive(Clone)]
pub struct Cluster {
    login: Arc<Login>,
    known_kinds: Arc<KnownKinds>,
    last_full_searches: Arc<LastFullSearches>,
    missing_kinds: MissingKinds,
    overlay: Option<Arc<Overlay>>,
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
        Self::with(Login::new(config, name, None))
    }

    /// Through a context that leads to the cluster, or else as the AWS identity.
    pub fn for_person(config: &SdkConfig, name: &str, contexts: Contexts) -> Self {
        Self::with(Login::new(config, name, Some(contexts)))
    }

    /// Through a client that is signed in already.
    pub fn with_client(config: &SdkConfig, client: kube::Client, facts: Facts) -> Self {
        Self::with(Login::new(config, &facts.name, None).with_session(client, facts))
    }

    fn with(login: Login) -> Self {
        let (known_kinds, last_full_searches, missing_kinds) = Default::default();
        Self { login: Arc::new(login), known_kinds, last_full_searches, missing_kinds, overlay: None }
    }

    pub async fn facts(&self) -> Result<Facts> {
        Ok(self.login.session().await?.facts)
    }

    pub async fn context(&self) -> Result<Option<String>> {
        Ok(self.login.session().await?.context)
    }

    /// `None` if the object, or its CRD, does not exist.
    pub async fn get<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<T>> {
        let Some(overlay) = self.overlay_on(kind) else { return self.get_stored(kind, namespace, name).await };
        Box::pin(self.get_overlaid(overlay, kind, namespace, name)).await?.map(|it| it.parse(kind)).transpose()
    }

    async fn get_stored<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, name: &str) -> Result<Option<T>> {
        // A reference may hold any text, and must not be able to reach another path.
        if !is_name(name) || !(namespace.is_empty() || is_name(namespace)) {
            return Ok(None);
        }
        let reply = self.request("get", kind, namespace, name, |to| to.get(name, &GetParams::default())).await;
        let object = reply.tolerate(FailureKind::NotFound)?.flatten();
        if object.is_some() {
            self.known_kinds.update(kind, |known| known.had_objects_at = Some(SystemTime::now()));
        }
        Ok(object)
    }

    /// Every page or nothing. An empty `namespace` means all; a CRD that is not installed has no objects.
    pub async fn list<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        labels: Option<&str>,
    ) -> Result<Vec<T>> {
        let params = ListParams { label_selector: labels.map(str::to_owned), ..ListParams::default() };
        let Some(overlay) = self.overlay_on(kind) else { return self.pages(kind, namespace, params, |_| true).await };
        Box::pin(self.list_overlaid(overlay, kind, namespace, params)).await?.iter().map(|it| it.parse(kind)).collect()
    }

    /// By a field selector.
    pub async fn list_where<T: DeserializeOwned>(&self, kind: &Kind, namespace: &str, fields: &str) -> Result<Vec<T>> {
        self.pages(kind, namespace, ListParams::default().fields(fields), |_| true).await
    }

    async fn pages<T: DeserializeOwned>(
        &self,
        kind: &Kind,
        namespace: &str,
        params: ListParams,
        keep: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>> {
        let mut params = params.limit(PAGE_SIZE);
        let mut items = Vec::new();
        loop {
            let page: Page<T> = match self.request("list", kind, namespace, "", |to| to.list(&params)).await? {
                Some(page) => page,
                None if params.continue_token.is_none() => return Ok(items),
                None => return Err(unexplained_404("list", kind)),
            };
            items.extend(page.items.into_iter().filter(&keep));
            if items.len() > MAX_OBJECTS {
                let too_many = format!("over {MAX_OBJECTS} {}", kind.plural);
                return Err(Failure::new(format!("the cluster has {too_many}, which is more than undrift reads")));
            }
            params.continue_token = page.metadata.next.filter(|token| !token.is_empty());
            if params.continue_token.is_none() {
                break;
            }
        }
        let is_whole_kind = namespace.is_empty() && params.label_selector.is_none() && params.field_selector.is_none();
        if is_whole_kind || !items.is_empty() {
            self.known_kinds.update(kind, |known| known.had_objects_at = (!items.is_empty()).then(SystemTime::now));
        }
        Ok(items)
    }

    /// Every object of these kinds, whether or not a controller looks after it.
    pub async fn owners(&self, kinds: &[OwnerKind], labels: Option<&str>) -> Result<BTreeSet<Owner>> {
        let kinds = kinds.iter().filter_map(|it| Some((it, it.object()?)));
        let lists = kinds.map(async |(owner, kind)| {
            let objects: ObjectTable<Object<Ignored>> = self.list(kind, "", labels).await?.into_iter().collect();
            Ok(Vec::from_iter(owner.owners(&objects)))
        });
        Ok(try_join_all(lists).await?.into_iter().flatten().collect())
    }

    pub async fn merge_patch(&self, kind: &Kind, namespace: &str, name: &str, patch: &Value) -> Result<()> {
        let params = PatchParams { field_manager: Some("undrift".to_owned()), ..PatchParams::default() };
        self.write("patch", kind, namespace, name, |to| to.patch(name, &params, &Patch::Merge(patch))).await
    }

    pub async fn create(&self, kind: &Kind, namespace: &str, object: &Value) -> Result<()> {
        let params = PostParams { field_manager: Some("undrift".to_owned()), ..PostParams::default() };
        // A 404 on a create is about the namespace.
        self.write("create", kind, namespace, namespace, |to| to.create(&params, object.to_string().into_bytes())).await
    }

    /// Of a kind without namespaces, and only if it is still the object with this UID.
    pub async fn delete(&self, kind: &Kind, name: &str, uid: &str) -> Result<()> {
        let only_it = Preconditions { uid: Some(uid.to_owned()), resource_version: None };
        let params = DeleteParams::default().preconditions(only_it);
        self.write("delete", kind, "", name, |to| to.delete(name, &params)).await
    }

    async fn write(
        &self,
        verb: &str,
        kind: &Kind,
        namespace: &str,
        name: &str,
        build: impl Fn(Request) -> BuiltRequest,
    ) -> Result<()> {
        let reply: Option<serde::de::IgnoredAny> = self.request(verb, kind, namespace, name, build).await?;
        reply.map(drop).ok_or_else(|| Failure {
            kind: FailureKind::NotFound,
            message: format!("cannot {verb} {} in the cluster, which has no such CRD", kind.plural),
        })
    }

    /// In the version that the cluster serves. `None` if it is confirmed that the kind is not installed.
    async fn request<T: DeserializeOwned>(
        &self,
        verb: &str,
        kind: &Kind,
        namespace: &str,
        name: &str,
        build: impl Fn(Request) -> BuiltRequest,
    ) -> Result<Option<T>> {
        let body = self.request_body(verb, kind, namespace, name, &build).await?;
        body.map(|body| parse(verb, kind, &body)).transpose()
    }

    /// Not generic, since a copy for each type of object would add a third of a megabyte to the function.
    async fn request_body(
        &self,
        verb: &str,
        kind: &Kind,
        namespace: &str,
        name: &str,
        build: &dyn Fn(Request) -> BuiltRequest,
    ) -> Result<Option<Vec<u8>>> {
        let send = |version| self.send(verb, kind, name, build(Request::new(kind.path(version, namespace))));
        let tried = self.known_kinds.get(kind).version;
        if let Some(version) = tried
            && let Some(reply) = send(version).await?
        {
            return Ok(Some(reply));
        }
        let served = if kind.custom { Box::pin(self.discover_version(kind)).await? } else { tried };
        let reply = match served {
            None => return Ok(None),
            Some(version) if served != tried => send(version).await?,
            Some(_) => None,
        };
        reply.map(Some).ok_or_else(|| unexplained_404(verb, kind))
    }

    /// `None` for a 404 that is about the path. One in which the server names the object `name` is `NotFound`.
    async fn send(&self, verb: &str, kind: &Kind, name: &str, request: BuiltRequest) -> Result<Option<Vec<u8>>> {
        let failure = |failure_kind, cause: &str, remedy: &str| Failure {
            kind: failure_kind,
            message: format!("cannot {verb} {} in the cluster ({cause}){remedy}", kind.plural),
        };
        let request = request.map_err(|error| failure(FailureKind::Other, &with_causes(&error), ""))?;
        let client = self.login.session().await?.client;
        let remedies = if self.login.contexts.is_some() { &FOR_A_PERSON } else { &FOR_THE_FUNCTION };
        let reply = retry::send(&client, request).await;
        if let Err(kube::Error::Api(status)) = &reply
            && status.code == 404
            && (name.is_empty() || status.details.as_ref().is_none_or(|details| details.name != name))
        {
            return Ok(None);
        }
        reply.map(Some).map_err(|error| match &error {
            kube::Error::Api(status) => {
                let (kind, remedy) = match status.code {
                    401 => (FailureKind::Denied, remedies.unknown_caller),
                    403 => (FailureKind::Denied, remedies.forbidden),
                    404 => (FailureKind::NotFound, ""),
                    409 => (FailureKind::ConditionFailed, ""),
                    429 => (FailureKind::Busy, ""),
                    500.. => (FailureKind::NoAnswer, ""),
                    _ => (FailureKind::Other, ""),
                };
                failure(kind, &format!("{}: {}", status.code, status.message), remedy)
            }
            _ => failure(FailureKind::NoAnswer, &with_causes(&error), remedies.unreachable),
        })
    }
}

fn parse<T: DeserializeOwned>(verb: &str, kind: &Kind, body: &[u8]) -> Result<T> {
    let unexpected = |error| format!("cannot {verb} {} in the cluster (unexpected reply: {error})", kind.plural);
    serde_json::from_slice(body).map_err(|error| Failure::new(unexpected(error)))
}
