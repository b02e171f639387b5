//! The command line's one report on several clusters, of which some may be out of reach.

use schemars::JsonSchema;
use serde::Serialize;

use super::{ClusterSummary, Report};
use crate::model::Origin;

/// A cluster or a kubeconfig context that has no result. What is not known of it is null.
#[derive(Clone, Debug, Default, Serialize, JsonSchema)]
pub struct LeftOut {
    pub account: Option<String>,
    pub region: Option<String>,
    pub cluster: Option<String>,
    pub context: Option<String>,
    pub reason: String,
}

impl Report {
    /// It has the same shape for one cluster as for many.
    pub fn of_several(reports: Vec<(Origin, Self)>, unreachable: Vec<LeftOut>, skipped: Vec<LeftOut>) -> Self {
        let (mut all, mut clusters) = (Self { complete: unreachable.is_empty(), ..Self::default() }, Vec::new());
        for (origin, report) in reports {
            let Self { complete, checked, findings, plans, controllers, holds, .. } = report.with_origin(&origin);
            clusters.push(ClusterSummary { origin, complete, checked });
            all.complete &= complete;
            all.checked += checked;
            all.findings.extend(findings);
            append(&mut all.plans, plans);
            append(&mut all.controllers, controllers);
            append(&mut all.holds, holds);
        }
        Self { clusters: Some(clusters), unreachable: Some(unreachable), skipped: Some(skipped), ..all }
    }
}

fn append<T>(all: &mut Option<Vec<T>>, more: Option<Vec<T>>) {
    if let Some(more) = more {
        all.get_or_insert_default().extend(more);
    }
}
