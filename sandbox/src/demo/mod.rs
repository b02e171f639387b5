//! `undrift-sandbox demo`: hand changes, and what the real function reports as it puts them back.

mod load_balancer;
mod report;
mod screen;
mod steps;

use std::time::Instant;

use anyhow::{Context, ensure};
use futures::{FutureExt, StreamExt};
use serde_json::json;
use undrift_sandbox::aws::Caller;
use undrift_sandbox::{Options, Sandbox, manifests};

use self::report::Report;
use self::screen::Screen;
use self::steps::{STEPS, Step};
use crate::serve::{function_binary, stop_signal};

const MANIFESTS: &str = include_str!("shop.yaml");

pub async fn run() -> anyhow::Result<()> {
    let stop = stop_signal()?;
    let mut options = Options::new(function_binary()?);
    options.parameters.insert("WatchLoadBalancers".to_owned(), "true".to_owned());
    let sandbox = Sandbox::start(options).await?;
    let result = tokio::select! {
        result = run_steps(&sandbox) => result,
        () = stop => Err(anyhow::anyhow!("interrupted")),
    };
    sandbox.stop().await;
    result
}

async fn run_steps(sandbox: &Sandbox) -> anyhow::Result<()> {
    sandbox.load(manifests::parse(MANIFESTS)?).await?;
    check_sweep_is_clean(sandbox).await.context("the first sweep")?;
    let onlooker = sandbox.console(Caller::Operator);
    let declared = onlooker.normalized_state();

    let mut screen = Screen::open();
    for step in STEPS {
        screen.step(step.title);
        let mut is_repaired = run_step(sandbox, step, &screen).await?;
        if let Some(owner) = step.kept_for {
            Report::read(sandbox.function.sweep().await)?;
            ensure!(
                !is_repaired && onlooker.normalized_state() != declared,
                "the function reverted a repeated failover"
            );
            screen.step(&format!("The incident is over: undrift release {owner}"));
            is_repaired = release(sandbox, owner, &screen).await?;
        }
        ensure!(is_repaired, "the function reported no repair after this change");
        // Check AWS itself, and not only the function's report.
        ensure!(onlooker.normalized_state() == declared, "AWS still differs from the cluster after this change");
    }
    load_balancer::run_step(sandbox, &mut screen).await?;

    let started = Instant::now();
    let checked = check_sweep_is_clean(sandbox).await.context("the last sweep")?;
    screen.close(checked, started.elapsed());
    Ok(())
}

/// Shows each report as it comes in, and returns whether one of them had a repair.
async fn run_step(sandbox: &Sandbox, step: &Step, screen: &Screen) -> anyhow::Result<bool> {
    let mut deliveries = sandbox.events.watch();
    // A change of several calls would race its own repair.
    sandbox.events.hold();
    (step.make)(&sandbox.console(step.caller));
    let started = Instant::now();
    sandbox.events.resume();

    let mut is_repaired = false;
    loop {
        let reply = tokio::select! {
            biased;
            Some((_event, reply)) = deliveries.next() => reply,
            () = sandbox.events.idle() => match deliveries.next().now_or_never().flatten() {
                // It ended between the two polls.
                Some((_event, reply)) => reply,
                None => return Ok(is_repaired),
            },
        };
        let report = Report::read(reply)?;
        is_repaired |= report.findings.iter().any(|finding| finding.is_repaired());
        screen.report(&report, started.elapsed());
    }
}

/// Returns whether the next sweep reported a repair.
async fn release(sandbox: &Sandbox, owner: &str, screen: &Screen) -> anyhow::Result<bool> {
    let started = Instant::now();
    Report::read(sandbox.function.invoke(json!({"action": "release", "scope": owner, "by": "on-call"})).await)?;
    let report = Report::read(sandbox.function.sweep().await)?;
    screen.report(&report, started.elapsed());
    Ok(report.findings.iter().any(|finding| finding.is_repaired()))
}

/// Fails unless a sweep finds nothing and writes nothing. Returns how many owners it checked.
async fn check_sweep_is_clean(sandbox: &Sandbox) -> anyhow::Result<usize> {
    let earlier = sandbox.aws.calls().len();
    let report = Report::read(sandbox.function.sweep().await)?;
    ensure!(report.complete && report.findings.is_empty(), "it should have found nothing, but gave {report:?}");
    let calls = sandbox.aws.calls().split_off(earlier);
    ensure!(!calls.iter().any(|call| call.alters_a_resource()), "it should have written nothing");
    Ok(report.checked)
}
