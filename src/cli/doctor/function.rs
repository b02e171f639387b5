//! Whether the function can do its work, and has been doing it.

use std::time::Duration;

use anyhow::{Result, ensure};
use jiff::Timestamp;
use serde_json::json;
use undrift_core::{
    failure::FailureKind,
    policy::{Mode, Period},
    time::elapsed,
};

use super::{CheckResult, Deployment, broken};

impl Deployment<'_> {
    pub(super) async fn function_access(&self) -> Result<CheckResult> {
        let log = format!("aws logs tail {} --region {}", self.stack.output("LogGroupName")?, self.session.region);
        let mut check = json!({"action": "check"});
        if self.session.settings.has_several_clusters() {
            check["cluster"] = self.session.settings.cluster.as_str().into();
        }
        match self.function.invoke(&check).await.map(|reply| reply.findings).as_deref() {
            Err(failure) if failure.kind == FailureKind::Denied => Err(failure.clone().into()),
            Err(failure) => broken(failure, format!("see `{log}`")),
            Ok([first, ..]) => {
                let (cause, fix) = first.reason.rsplit_once("; ").unwrap_or((&first.reason, &log));
                broken(cause, fix)
            }
            Ok([]) => {
                let mode = if self.session.settings.mode == Mode::Audit { "audit" } else { "enforce" };
                Ok(CheckResult::ok(format!("reads its table, AWS and the cluster, and has the RBAC for {mode} mode")))
            }
        }
    }

    pub(super) async fn last_sweep(&self) -> Result<CheckResult> {
        ensure!(self.session.settings.table.is_some(), "the table cannot be read, as the warning above says");
        let state = self.session.runtime.store.control_state().await?;
        let domains = &self.session.runtime.control.repairing_domains;
        let limit = self.stack.0.parameters.get("MaxSweepAgeSeconds").and_then(|seconds| seconds.parse::<u64>().ok());
        let limit = limit.map(|limit| limit.max(self.session.settings.full_sweep.as_secs()));
        let oldest = state.oldest_cycle_start(domains);
        let age = oldest.map(|at| Duration::from_secs(elapsed(at, Timestamp::now()).as_secs()));
        let unknown: usize = state.total(domains, |cycle| cycle.unknown_owners);
        let fix = "mend the hops above; if they work, read the function's log, and raise CallsPerSecond if sweeps run out of time";
        match (age, state.stops.values().find(|stop| stop.cleared_by.is_none())) {
            (None, _) => broken("no sweep has reached every owner", fix),
            (Some(age), _) if limit.is_some_and(|limit| age.as_secs() > limit) => {
                broken(format!("some owner was last read {} ago", Period(age)), fix)
            }
            (_, Some(stop)) => broken(stop.reason(), format!("undrift repair {}", self.session.cli_flags())),
            _ if unknown > 0 => broken(
                format!("it could not read {unknown} of the owners"),
                "`undrift audit` or the function's log says why",
            ),
            (Some(age), None) => Ok(CheckResult::ok(format!("every owner was read in the last {}", Period(age)))),
        }
    }
}
