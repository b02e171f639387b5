//! `undrift policy check`.

use std::sync::Arc;

use anyhow::Result;
use serde_json::Value;
use undrift_core::{
    forecast::{self, Forecast},
    policy::Policy,
    text::{counted, plain, plain_json},
    yaml,
};
use undrift_engine::POLICY_KEY;
use undrift_platform::store::{Entry, Line};

use super::{
    Exit,
    arguments::{CheckPolicy, Connection, TextOrJson},
    files,
    journal::period::{Kept, Period},
    output::forecast as output,
    session::{Need, Session},
    terminal,
};

pub async fn check(connection: &Connection, CheckPolicy { file, period, output }: &CheckPolicy) -> Result<Exit> {
    period.check()?;
    let policy = match policy_in(&files::read(file)?) {
        Ok(policy) => policy,
        Err(error) => {
            terminal::error(&format!("{} is invalid: {error}", file.display()));
            return Ok(Exit::Found);
        }
    };
    if let TextOrJson::Text = output {
        terminal::print(&format!("{} is valid, with {}.\n", plain(&file.to_string_lossy()), policy.summary()))?;
    }
    if period.since.is_some() || period.until.is_some() {
        let forecasts = play(&Box::pin(Session::open(connection, Need::Table)).await?, policy, period).await?;
        terminal::print(&match output {
            TextOrJson::Text => output::text(&forecasts),
            TextOrJson::Json => plain_json(&format!("{:#}\n", output::json_of(&forecasts))),
        })?;
    }
    Ok(Exit::Fine)
}

/// From a policy, or from manifests that hold its ConfigMap.
fn policy_in(text: &str) -> Result<Policy, String> {
    let documents = yaml::documents(text).unwrap_or_default();
    let config_maps = || documents.iter().filter(|it| it["kind"] == "ConfigMap");
    // What it leaves out may come from kubectl's flags or from Kustomize.
    let may_be = |it: &Value, key: &str, wanted: &str| it["metadata"][key].as_str().is_none_or(|it| it == wanted);
    match config_maps().find(|it| may_be(it, "namespace", "undrift") && may_be(it, "name", "policy")) {
        None if config_maps().next().is_some() => {
            Err("undrift reads only the ConfigMap named policy in the namespace undrift".to_owned())
        }
        None => Policy::parse(text),
        Some(config_map) => match config_map["data"][POLICY_KEY].as_str() {
            Some(inner) => Policy::parse(inner).map_err(|error| format!("within {POLICY_KEY}, {error}")),
            None => Err(format!("the ConfigMap has no key {POLICY_KEY}")),
        },
    }
}

async fn play(session: &Session, policy: Policy, period: &Period) -> Result<Vec<Forecast>> {
    let store = &session.runtime.store;
    let (lines, state) = futures::try_join!(store.read_journal(None), store.control_state())?;
    let kept = Kept::of(session, &state);
    kept.warning(period).into_iter().for_each(|warning| terminal::warning(&warning));
    let is_in_period = |at| period.overlaps(at, at);
    let checks = Vec::from_iter(lines.iter().filter_map(|Line { at, owner, entry }| match entry {
        Entry::Plan { recorded, .. } | Entry::Check(recorded) => Some((*at, owner, recorded)),
        _ => None,
    }));
    let first_recorded = checks
        .iter()
        .find(|(.., check)| !check.is_empty())
        .map(|(at, ..)| *at)
        .into_iter()
        .chain(kept.recorded_since)
        .min();
    let older = lines.iter().filter(|line| is_in_period(line.at) && first_recorded.is_none_or(|first| line.at < first));
    let unplayed = older
        .filter(|line| matches!(&line.entry, Entry::Finding(it) | Entry::Exempt(it) if it.drift.is_some()))
        .count();
    if unplayed > 0 {
        terminal::warning(&format!(
            "{} left out: an earlier release recorded too little to decide again",
            counted(unplayed, "finding")
        ));
    }
    for (at, owner, _) in checks.iter().filter(|(at, _, check)| check.is_cut && is_in_period(*at)) {
        terminal::warning(&format!("at {at:.0}, {owner} had more drift than the journal keeps, so the counts are low"));
    }

    // All are played, since earlier changes and other namespaces count towards breakers and budgets.
    let mut forecasts = forecast::play(Arc::new(policy), &checks);
    forecasts.retain(|it| {
        is_in_period(it.seen_at) && session.namespace.as_ref().is_none_or(|own| *own == it.finding.owner.namespace)
    });
    Ok(forecasts)
}
