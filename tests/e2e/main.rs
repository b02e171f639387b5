//! The real function beside other people's programs: kube-apiserver, etcd, boto3, moto, Kustomize, Helm,
//! Firefox, an IAM simulator, and AWS's event matcher and Lambda emulator.
//!
//! `cargo test` leaves this target out. `make test` installs those programs and runs it, and `scripts/test.sh`
//! knows which module needs which.

#[path = "../support/mod.rs"]
mod support;

mod adopt;
mod api_versions;
mod browser;
mod cluster;
mod deploy;
mod distribution;
mod drift;
mod emulator;
mod iam;
mod karpenter;
mod load_balancers;
mod manual;
mod patterns;
mod repository;
mod rights;
mod serve;
mod stacks;
mod state;
mod tools;
