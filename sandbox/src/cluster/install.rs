//! Puts RBAC and CRDs in a real API server.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, ensure};
use http::Method;
use serde_json::Value;

use super::api::{APPLY_PATCH, Api, Request, found};
use super::rbac::Rights;
use super::versions::ServedVersions;
use crate::kinds::KINDS;
use crate::manifests;

const CRD_TIMEOUT: Duration = Duration::from_secs(60);

pub async fn rbac(api: &Api, rights: Rights) -> anyhow::Result<()> {
    for object in rights.granted()? {
        apply(api, object).await?;
    }
    // An attached cluster may have been used with other settings before.
    for object in rights.withheld()? {
        let reply = api.send(Request::new(Method::DELETE, path(&object), Value::Null)).await;
        found(reply).with_context(|| format!("cannot delete {}", path(&object)))?;
    }
    Ok(())
}

/// The CRDs in a folder, or else schemaless ones that serve `versions`.
pub fn crds_from(folder: Option<&Path>, versions: &ServedVersions) -> anyhow::Result<Vec<Value>> {
    let Some(folder) = folder else {
        let kinds = KINDS.iter().filter(|kind| kind.custom && !versions.of(kind).is_empty());
        return Ok(kinds.map(|kind| kind.schemaless_crd(versions.of(kind))).collect());
    };
    let mut crds = manifests::read(folder)?;
    crds.retain(|object| object["kind"] == "CustomResourceDefinition");
    ensure!(!crds.is_empty(), "{} holds no CustomResourceDefinition", folder.display());
    Ok(crds)
}

pub async fn installed_crds(api: &Api) -> anyhow::Result<Vec<Value>> {
    let list = api.send(Request::get("/apis/apiextensions.k8s.io/v1/customresourcedefinitions")).await;
    Ok(serde_json::from_value(list.context("cannot list the cluster's CRDs")?["items"].take())?)
}

/// Returns once the server serves them all.
pub async fn crds(api: &Api, crds: Vec<Value>) -> anyhow::Result<()> {
    let paths: Vec<_> = crds.iter().map(path).collect();
    for crd in crds {
        apply(api, crd).await?;
    }
    for path in paths {
        let wait = tokio::time::timeout(CRD_TIMEOUT, established(api, &path));
        wait.await.with_context(|| format!("{path} did not become established"))??;
    }
    Ok(())
}

async fn established(api: &Api, path: &str) -> anyhow::Result<()> {
    loop {
        let crd = api.send(Request::get(path)).await?;
        let mut conditions = crd["status"]["conditions"].as_array().into_iter().flatten();
        if conditions.any(|it| it["type"] == "Established" && it["status"] == "True") {
            return Ok(());
        }
        tokio::time::sleep(Duration::from_millis(50)).await;
    }
}

async fn apply(api: &Api, object: Value) -> anyhow::Result<()> {
    let path = path(&object);
    let request = Request::patch(format!("{path}?fieldManager=undrift-sandbox&force=true"), APPLY_PATCH, object);
    api.send(request).await.map(drop).with_context(|| format!("cannot apply {path}"))
}

/// Right for the kinds here, whose plurals follow the rules of English.
fn path(object: &Value) -> String {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str);
    let (version, kind) = (text("/apiVersion").unwrap_or_default(), text("/kind").unwrap_or_default().to_lowercase());
    let root = if version.contains('/') { "apis" } else { "api" };
    let namespace = text("/metadata/namespace").map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    let plural = kind.strip_suffix('y').map_or(format!("{kind}s"), |stem| format!("{stem}ies"));
    format!("/{root}/{version}{namespace}/{plural}/{}", text("/metadata/name").unwrap_or_default())
}
