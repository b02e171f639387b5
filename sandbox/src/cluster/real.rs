//! Runs a real etcd and kube-apiserver on loopback, with a token webhook in the place of EKS's.

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use axum::extract::State;
use axum::routing::post;
use axum::{Json, Router};
use serde_json::{Value, json};
use tokio::process::Command;

use super::api::{Api, Request};
use super::credentials::Credentials;
use super::{Running, Setup, token};
use crate::aws::Aws;
use crate::process::Process;
use crate::server::Server;

const START_TIMEOUT: Duration = Duration::from_secs(120);
const START_ATTEMPTS: usize = 3;

/// Returns the admin's connection and the server's URL, once it is ready.
pub async fn start(
    assets: &Path,
    kubeconfig: &Path,
    credentials: &Credentials,
    setup: &Setup<'_>,
) -> anyhow::Result<(Api, String, Running)> {
    let webhook = Router::new().route("/", post(review_token)).with_state((setup.aws.clone(), setup.name.to_owned()));
    let webhook = Server::https(webhook, credentials.tls()?)?;
    let assets = std::path::absolute(assets)?;

    let mut attempt = 1;
    loop {
        let plane = ControlPlane { assets: &assets, directory: setup.directory.join(format!("cluster-{attempt}")) };
        plane.write_files(credentials, &webhook.url)?;
        let [etcd_port, peer_port, api_port] = free_ports()?;
        let etcd = plane.spawn("etcd", &etcd_arguments(etcd_port, peer_port))?;
        let api_server = plane.spawn("kube-apiserver", &api_server_arguments(etcd_port, api_port))?;

        let url = format!("https://127.0.0.1:{api_port}");
        credentials.write_kubeconfig(kubeconfig, &url)?;
        let api = Api::connect(kubeconfig).await?;
        let (failed, how) = tokio::select! {
            () = ready(&api) => return Ok((api, url, Running { _processes: vec![api_server, etcd], _server: webhook })),
            _ = etcd.exited() => ("etcd", "exited"),
            _ = api_server.exited() => ("kube-apiserver", "exited"),
            () = tokio::time::sleep(START_TIMEOUT) => ("kube-apiserver", "did not become ready"),
        };
        let log = plane.end_of_log(failed);
        // A port that was free when we picked it can be taken before the server binds it.
        if attempt == START_ATTEMPTS || !log.contains("address already in use") {
            bail!("{failed} {how}; its log ends with:\n{log}");
        }
        attempt += 1;
    }
}

struct ControlPlane<'a> {
    assets: &'a Path,
    /// The working directory of both programs.
    directory: PathBuf,
}

impl ControlPlane<'_> {
    fn write_files(&self, credentials: &Credentials, webhook_url: &str) -> anyhow::Result<()> {
        std::fs::create_dir(&self.directory)?;
        let files = [
            ("server.crt", credentials.certificate.pem()),
            ("server.key", credentials.key.serialize_pem()),
            ("server.pub", credentials.key.public_key_pem()),
            ("tokens.csv", format!("{},admin,admin,system:masters\n", credentials.admin_token)),
        ];
        for (name, content) in files {
            std::fs::write(self.directory.join(name), content)?;
        }
        credentials.write_kubeconfig(&self.directory.join("webhook.json"), webhook_url)
    }

    fn spawn(&self, program: &str, arguments: &[String]) -> anyhow::Result<Process> {
        let binary = self.assets.join(program);
        ensure!(binary.is_file(), "{} has no {program}; it must hold etcd and kube-apiserver", self.assets.display());
        Process::spawn(
            Command::new(binary).args(arguments).env_clear().current_dir(&self.directory),
            &self.log(program),
        )
    }

    fn log(&self, program: &str) -> PathBuf {
        self.directory.join(format!("{program}.log"))
    }

    fn end_of_log(&self, program: &str) -> String {
        let log = std::fs::read_to_string(self.log(program)).unwrap_or_default();
        let lines: Vec<_> = log.lines().collect();
        lines[lines.len().saturating_sub(10)..].join("\n")
    }
}

fn etcd_arguments(port: u16, peer_port: u16) -> Vec<String> {
    let (url, peer_url) = (format!("http://127.0.0.1:{port}"), format!("http://127.0.0.1:{peer_port}"));
    let chosen = [
        format!("--listen-client-urls={url}"),
        format!("--advertise-client-urls={url}"),
        format!("--listen-peer-urls={peer_url}"),
        format!("--initial-advertise-peer-urls={peer_url}"),
        format!("--initial-cluster=default={peer_url}"),
    ];
    let fixed = ["--data-dir=etcd", "--unsafe-no-fsync", "--log-level=warn"];
    chosen.into_iter().chain(fixed.map(str::to_owned)).collect()
}

fn api_server_arguments(etcd_port: u16, port: u16) -> Vec<String> {
    let chosen = [format!("--etcd-servers=http://127.0.0.1:{etcd_port}"), format!("--secure-port={port}")];
    let fixed = [
        "--bind-address=127.0.0.1",
        "--advertise-address=127.0.0.1",
        // The default reconciler refuses a loopback address.
        "--endpoint-reconciler-type=none",
        "--tls-cert-file=server.crt",
        "--tls-private-key-file=server.key",
        "--authorization-mode=RBAC",
        "--token-auth-file=tokens.csv",
        "--authentication-token-webhook-config-file=webhook.json",
        "--authentication-token-webhook-version=v1",
        // Required, though no service account is ever used.
        "--service-account-issuer=https://sandbox.invalid",
        "--service-account-key-file=server.pub",
        "--service-account-signing-key-file=server.key",
        // Both families, so that IPv6 Services can be created.
        "--service-cluster-ip-range=172.20.0.0/16,fd00:20::/112",
    ];
    chosen.into_iter().chain(fixed.map(str::to_owned)).collect()
}

fn free_ports() -> anyhow::Result<[u16; 3]> {
    let bind = || TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).context("cannot listen on 127.0.0.1");
    // All the ports are bound at once, so that they differ.
    let (first, second, third) = (bind()?, bind()?, bind()?);
    Ok([first.local_addr()?.port(), second.local_addr()?.port(), third.local_addr()?.port()])
}

async fn ready(api: &Api) {
    while api.send(Request::get("/readyz")).await.is_err() {
        tokio::time::sleep(Duration::from_millis(100)).await;
    }
}

async fn review_token(State((aws, cluster)): State<(Aws, String)>, Json(review): Json<Value>) -> Json<Value> {
    let status = match token::check(&aws, &cluster, review["spec"]["token"].as_str().unwrap_or_default()) {
        Ok((caller, groups)) => json!({"authenticated": true, "user": {"username": caller.arn(), "groups": groups}}),
        Err(cause) => json!({"authenticated": false, "error": format!("{cause:#}")}),
    };
    Json(json!({"apiVersion": "authentication.k8s.io/v1", "kind": "TokenReview", "status": status}))
}
