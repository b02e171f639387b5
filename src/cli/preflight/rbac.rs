//! The kubectl commands that give a cluster the RBAC of its mode, or take it all away.

use std::collections::BTreeSet;

use serde::Serialize;
use undrift_core::policy::Mode;

use super::observe::ObservedCluster;

const OURS: &str = "--selector=app.kubernetes.io/name=undrift";

/// Each command is kubectl's arguments. The files are named as in `infra/`.
#[derive(Debug, Default, Serialize)]
pub struct Rbac {
    /// These come before the stack's update, so that the function never has a setting without the rights for it.
    pub apply: Vec<Vec<String>>,
    /// These come after it.
    pub delete: Vec<Vec<String>>,
}

impl Rbac {
    /// A cluster with no `mode` is leaving.
    pub fn new(cluster: &ObservedCluster, mode: Option<Mode>, is_set: &dyn Fn(&str) -> bool) -> Self {
        let (enforces, has_policies) = (mode == Some(Mode::Enforce), cluster.description.has_admission_policies());
        let command = |words: &[&str]| {
            let flags = cluster.kubectl_flags.iter().flatten().cloned();
            Vec::from_iter(flags.chain(words.iter().map(|word| (*word).to_owned())))
        };
        let mut rbac = Self::default();
        for (file, is_wanted, is_possible) in [
            ("rbac.yaml", mode.is_some(), true),
            ("rbac-enforce.yaml", enforces, has_policies),
            ("rbac-load-balancers.yaml", mode.is_some() && is_set("WatchLoadBalancers"), true),
            ("rbac-load-balancers-enforce.yaml", enforces && is_set("WatchLoadBalancers"), has_policies),
            ("rbac-karpenter.yaml", mode.is_some() && is_set("AuditKarpenter"), true),
        ] {
            if is_wanted {
                rbac.apply.push(command(&["apply", "-f", file]));
            } else if is_possible {
                rbac.delete.push(command(&["delete", "--ignore-not-found", OURS, "-f", file]));
            }
        }
        let controllers =
            cluster.contents.iter().flat_map(|it| &it.controllers).filter(|it| it.reads_variables && mode.is_some());
        // The ConfigMaps of kube-system are not the controller's alone, so opening them is left to a person.
        for namespace in BTreeSet::from_iter(controllers.map(|it| &it.namespace).filter(|it| *it != "kube-system")) {
            rbac.apply.push(command(&["apply", "-n", namespace, "-f", "rbac-controller.yaml"]));
        }
        rbac.delete
            .extend(mode.is_none().then(|| command(&["delete", "roles,rolebindings", "--all-namespaces", OURS])));
        rbac
    }
}
