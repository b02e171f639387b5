//! The Kubernetes side of the sandbox: three kinds of API server behind one handle.

mod admin;
mod api;
mod credentials;
mod embedded;
mod front;
mod install;
pub(crate) mod kinds;
mod rbac;
mod real;
pub(crate) mod shape;
mod token;

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, bail, ensure};

pub use self::front::LoggedRequest;
pub(crate) use self::rbac::Rights;

use self::api::Api;
use self::credentials::Credentials;
use self::embedded::Embedded;
use self::front::{Front, Gate};
use self::kinds::Kind;
use self::rbac::Rules;
use crate::Mode;
use crate::aws::Aws;
use crate::faults::Faults;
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
    pub aws: &'a Aws,
    pub faults: &'a Faults,
    pub latency: Duration,
    pub rights: Rights,
    pub directory: &'a Path,
}

/// What a cluster runs on. Dropping it ends them.
pub(crate) struct Running {
    _processes: Vec<Process>,
    _server: Server,
}

/// An admin's access to the cluster, free of faults and latency.
///
/// Kinds go by their names, such as `HTTPRoute`. For a kind without namespaces, the namespace is ignored.
#[derive(Clone)]
pub struct Cluster {
    api: Api,
    kubeconfig: PathBuf,
    requests: Arc<Mutex<Vec<LoggedRequest>>>,
}

impl Cluster {
    pub(crate) async fn start(backend: &Backend, setup: &Setup<'_>) -> anyhow::Result<(Cluster, Running)> {
        let credentials = Credentials::generate().context("cannot make the cluster's certificates")?;
        let own_kubeconfig = setup.directory.join("kubeconfig");
        let requests = Arc::default();
        let serve_front = |api: &Api| {
            let front = Front {
                api: api.clone(),
                faults: setup.faults.clone(),
                latency: setup.latency,
                gate: Some(Gate { aws: setup.aws.clone(), admin_token: credentials.admin_token.clone() }),
                log: Arc::clone(&requests),
            };
            let server = Server::https(front.router(), credentials.tls()?)?;
            anyhow::Ok((server.url.clone(), Running { _processes: Vec::new(), _server: server }))
        };

        let (api, kubeconfig, (url, running)) = match backend {
            Backend::Embedded => {
                let api = embedded_api(setup.rights)?;
                let (url, running) = serve_front(&api)?;
                credentials.write_kubeconfig(&own_kubeconfig, &url)?;
                (api, own_kubeconfig, (url, running))
            }
            Backend::Real { assets, crds } => {
                let crds = install::crds_from(crds.as_deref())?;
                let (api, url, running) = real::start(assets, &own_kubeconfig, &credentials, setup).await?;
                install::rbac(&api, setup.rights).await?;
                install::crds(&api, crds).await?;
                (api, own_kubeconfig, (url, running))
            }
            Backend::Attached { kubeconfig } => {
                let api = Api::connect(kubeconfig).await?;
                install::rbac(&api, setup.rights).await?;
                let served = serve_front(&api)?;
                (api, std::path::absolute(kubeconfig)?, served)
            }
        };
        setup.aws.set_cluster_endpoint(&url, &credentials.authority_pem);
        let cluster = Cluster { api, kubeconfig, requests };
        cluster.create_namespace("default").await?;
        Ok((cluster, running))
    }

    /// The embedded API, and the router by which undrift reaches it. It has no kubeconfig.
    pub(crate) fn in_process(faults: &Faults, mode: Mode) -> anyhow::Result<(Cluster, axum::Router)> {
        let (api, requests) = (embedded_api(Rights { mode, audits_karpenter: false })?, Arc::default());
        let front = Front {
            api: api.clone(),
            faults: faults.clone(),
            latency: Duration::ZERO,
            gate: None,
            log: Arc::clone(&requests),
        };
        Ok((Cluster { api, kubeconfig: PathBuf::new(), requests }, front.router()))
    }

    /// An admin's kubeconfig.
    pub fn kubeconfig(&self) -> &Path {
        &self.kubeconfig
    }

    /// Removes a kind's CRD and its objects, so that its paths answer 404. For the embedded API only.
    pub fn uninstall(&self, kind: &str) -> anyhow::Result<()> {
        let kind = kind_named(kind)?;
        ensure!(kind.custom, "{} is built in, and has no CRD to remove", kind.name);
        let Api::Embedded(embedded) = &self.api else { bail!("only the embedded API can uninstall a kind") };
        embedded.uninstall(kind);
        Ok(())
    }

    /// undrift's requests so far. [`Backend::Real`] logs none.
    pub fn requests(&self) -> Vec<LoggedRequest> {
        lock(&self.requests).clone()
    }
}

fn embedded_api(rights: Rights) -> anyhow::Result<Api> {
    Ok(Api::Embedded(Arc::new(Embedded::new(Rules::new(&rights.granted()?)))))
}

fn kind_named(name: &str) -> anyhow::Result<&'static Kind> {
    Kind::named(name).with_context(|| format!("the sandbox does not serve the kind {name:?}"))
}
