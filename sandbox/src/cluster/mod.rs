//! The Kubernetes side of the sandbox: three kinds of API server behind one handle.

mod admin;
mod api;
mod credentials;
mod embedded;
mod frontend;
mod install;
mod rbac;
mod real;
mod token;
mod versions;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, ensure};
use tokio::sync::watch;

pub(crate) use self::credentials::merge_kubeconfigs;
pub use self::frontend::LoggedRequest;
pub(crate) use self::rbac::Rights;
pub use self::versions::ServedVersions;

use self::api::Api;
use self::credentials::Credentials;
use self::embedded::Embedded;
use self::frontend::{ApiFrontend, Authenticator, Availability};
use self::rbac::Rules;
use crate::aws::{Aws, CLUSTER};
use crate::faults::Faults;
use crate::kinds::{KINDS, Kind};
use crate::lock::lock;
use crate::process::Process;
use crate::server::Server;

#[derive(Clone, Debug)]
pub enum Backend {
    /// A small API in this process. It has no watches, and neither validates specs nor applies CRD defaults.
    Embedded,
    /// The `etcd` and `kube-apiserver` in `assets`, with the CRDs in `crds` or else schemaless ones.
    ///
    /// undrift talks to the server directly, so faults and latency do not apply, and no requests are logged.
    Real { assets: PathBuf, crds: Option<PathBuf> },
    /// A cluster that is already running and has its CRDs. What the sandbox puts in it stays there.
    ///
    /// The server need not know EKS tokens: undrift reaches it through a proxy that checks the token and
    /// impersonates the group `undrift`. The kubeconfig's user must be allowed to do that, and to apply RBAC.
    Attached { kubeconfig: PathBuf },
}

/// What a cluster needs from the rest of its sandbox.
pub(crate) struct Setup<'a> {
    pub name: &'a str,
    pub aws: &'a Aws,
    pub faults: &'a Faults,
    pub latency: Duration,
    pub rights: Rights,
    pub versions: &'a ServedVersions,
    pub directory: &'a Path,
}

/// The servers and processes behind a cluster. Dropping this ends them.
pub(crate) struct Running {
    _processes: Vec<Process>,
    _server: Server,
}

/// An admin's access to the cluster, free of faults and latency.
///
/// A kind is given by name, such as `HTTPRoute`. For a cluster-scoped kind, the namespace is ignored.
#[derive(Clone)]
pub struct Cluster {
    name: String,
    api: Api,
    availability: watch::Sender<Availability>,
    versions: Arc<Mutex<ServedVersions>>,
    kubeconfig: PathBuf,
    requests: Arc<Mutex<Vec<LoggedRequest>>>,
}

impl Cluster {
    pub(crate) async fn start(backend: &Backend, setup: &Setup<'_>) -> anyhow::Result<(Cluster, Running)> {
        let credentials = Credentials::generate(setup.name).context("cannot make the cluster's certificates")?;
        let own_kubeconfig = setup.directory.join("kubeconfig");
        let (requests, versions) = (Arc::default(), Arc::new(Mutex::new(setup.versions.clone())));
        let availability = watch::Sender::default();
        let serve_frontend = |api: &Api| {
            let frontend = ApiFrontend {
                api: api.clone(),
                availability: watch::Sender::clone(&availability),
                faults: setup.faults.clone(),
                latency: setup.latency,
                authenticator: Some(Authenticator {
                    aws: setup.aws.clone(),
                    cluster: setup.name.to_owned(),
                    admin_token: credentials.admin_token.clone(),
                }),
                log: Arc::clone(&requests),
            };
            let server = Server::https(frontend.router(), credentials.tls()?)?;
            anyhow::Ok((server.url.clone(), Running { _processes: Vec::new(), _server: server }))
        };

        let (api, kubeconfig, (url, running)) = match backend {
            Backend::Embedded => {
                let api = embedded_api(setup.rights, &versions)?;
                let (url, running) = serve_frontend(&api)?;
                credentials.write_kubeconfig(&own_kubeconfig, &url)?;
                (api, own_kubeconfig, (url, running))
            }
            Backend::Real { assets, crds } => {
                let crds = install::crds_from(crds.as_deref(), setup.versions)?;
                *lock(&versions) = ServedVersions::of_crds(&crds);
                let (api, url, running) = real::start(assets, &own_kubeconfig, &credentials, setup).await?;
                install::rbac(&api, setup.rights).await?;
                install::crds(&api, crds).await?;
                (api, own_kubeconfig, (url, running))
            }
            Backend::Attached { kubeconfig } => {
                let api = Api::connect(kubeconfig).await?;
                install::rbac(&api, setup.rights).await?;
                let crds = install::installed_crds(&api).await?;
                *lock(&versions) = ServedVersions::of_crds(&crds);
                let served = serve_frontend(&api)?;
                (api, std::path::absolute(kubeconfig)?, served)
            }
        };
        setup.aws.set_cluster_endpoint(setup.name, &url, &credentials.authority_pem);
        let cluster = Cluster { name: setup.name.to_owned(), api, availability, versions, kubeconfig, requests };
        // The second comes with undrift's RBAC, which the embedded API holds as rules and not as objects.
        for namespace in ["default", "undrift"] {
            cluster.create_namespace(namespace).await?;
        }
        Ok((cluster, running))
    }

    /// The embedded API, and the router by which undrift reaches it. It has no kubeconfig.
    pub(crate) fn in_process(faults: &Faults, rights: Rights) -> anyhow::Result<(Cluster, axum::Router)> {
        let (versions, requests, availability) = (Arc::default(), Arc::default(), watch::Sender::default());
        let api = embedded_api(rights, &versions)?;
        let frontend = ApiFrontend {
            api: api.clone(),
            availability: watch::Sender::clone(&availability),
            faults: faults.clone(),
            latency: Duration::ZERO,
            authenticator: None,
            log: Arc::clone(&requests),
        };
        let (name, kubeconfig) = (CLUSTER.to_owned(), PathBuf::new());
        Ok((Cluster { name, api, availability, versions, kubeconfig, requests }, frontend.router()))
    }

    /// In EKS.
    pub fn name(&self) -> &str {
        &self.name
    }

    /// The API takes connections and answers nobody, until [`Cluster::recover`]. Not for [`Backend::Real`].
    pub fn hang(&self) {
        self.availability.send_replace(Availability::Hanging);
    }

    /// As [`Cluster::hang`], but each request gets a 503.
    pub fn refuse(&self) {
        self.availability.send_replace(Availability::Refusing);
    }

    pub fn recover(&self) {
        self.availability.send_replace(Availability::Up);
    }

    /// An admin's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Removes a kind's CRD and its objects, so that its paths answer 404. For the embedded API only.
    pub fn uninstall(&self, kind: &str) -> anyhow::Result<()> {
        self.serve_only(kind, &[])?;
        if let Api::Embedded(embedded) = &self.api {
            embedded.remove_all(kind_named(kind)?);
        }
        Ok(())
    }

    /// Changes the versions that a kind's CRD serves, and keeps its objects. For the embedded API only.
    pub fn serve_only(&self, kind: &str, versions: &[&str]) -> anyhow::Result<()> {
        let kind = kind_named(kind)?;
        ensure!(kind.custom, "{} is built in, and has no CRD to change", kind.name);
        ensure!(matches!(self.api, Api::Embedded(_)), "only the embedded API can change a CRD");
        lock(&self.versions).set(kind, versions.iter().copied());
        Ok(())
    }

    pub(crate) fn serves_group(&self, group: &str) -> bool {
        KINDS.iter().any(|kind| kind.group == group && !lock(&self.versions).of(kind).is_empty())
    }

    /// The API version in which the admin reads and writes the kind.
    fn version_of(&self, kind: &Kind) -> String {
        lock(&self.versions).of(kind).first().map_or(kind.versions[0], String::as_str).to_owned()
    }

    /// undrift's requests so far. [`Backend::Real`] logs none.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        lock(&self.requests).clone()
    }
}

fn embedded_api(rights: Rights, versions: &Arc<Mutex<ServedVersions>>) -> anyhow::Result<Api> {
    Ok(Api::Embedded(Arc::new(Embedded::new(Rules::new(&rights.granted()?), Arc::clone(versions)))))
}

fn kind_named(name: &str) -> anyhow::Result<&'static Kind> {
    Kind::named(name).with_context(|| format!("the sandbox does not serve the kind {name:?}"))
}
