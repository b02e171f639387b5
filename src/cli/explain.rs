//! `undrift explain`.

use std::iter;

use anyhow::Result;
use jiff::Timestamp;
use serde_json::Value;
use undrift_core::{
    domain::{Declared, DesiredState, Outline},
    model::{Class, Owner},
    policy::{Action, Controls, Mode},
    text::plain,
};

use super::{Exit, arguments::Explain, session::Session, terminal};

pub async fn run(session: &Session, Explain { owner }: &Explain) -> Result<Exit> {
    let (owner, runtime) = (&session.owner(owner).await?, &session.runtime);
    let ([declared, latest], controls, record) = futures::try_join!(
        runtime.domain_of(owner.kind)?.outlines(owner),
        runtime.control.peek(session.clock()),
        runtime.store.record::<Value>(owner),
    )?;
    let spec = match latest {
        Declared::Absent => return Err(session.not_found_error(owner).await),
        Declared::SetAside { outcome, reason } => {
            terminal::print(&format!("undrift leaves {owner} alone: {}\n", plain(&reason)))?;
            return Ok(Exit::of(outcome));
        }
        Declared::Desired(spec) => spec,
    };

    let now = Timestamp::now();
    let is_audited = owner.kind.is_report_only();
    let mode = if is_audited { "the function only reports it, whatever the rules say" } else { mode(session) };
    let mut facts = vec![("mode", mode.to_owned())];
    if let Declared::SetAside { reason, .. } = declared {
        facts.push(("for now", reason));
    }
    facts.extend(spec.report_only.clone().map(|reason| ("for now", reason)));
    if session.settings.table.is_some() && !is_audited {
        let has_baseline = record.baseline && (&record.uid, &record.fingerprint) == (&spec.uid, &spec.fingerprint);
        let baseline = if has_baseline { "yes" } else { "none: not all of it has been seen as now declared" };
        facts.push(("baseline", baseline.to_owned()));
    }
    for hold in spec.sharers.iter().chain([owner]).flat_map(|it| controls.holds_over(it)) {
        let tense = if hold.has_expired(now) { "expired at" } else { "lasts until" };
        facts.extend(hold.kept_moves.iter().map(|kept| ("kept", format!("{kept}, until a person decides"))));
        facts.extend((!hold.is_for_kept_moves()).then(|| ("hold", format!("{hold} {tense} {:.0}", hold.until))));
    }
    facts.extend(controls.stop.as_ref().map(|stop| ("stop", stop.reason())));
    if let Some(until) = controls.breaker_limits().and_then(|limits| record.breakers.open_until(limits, now)) {
        facts.push(("breaker", format!("open until {until:.0}; `undrift history` names the other writer")));
    }
    facts.extend(controls.policy.as_ref().err().map(|bad| ("policy", bad.to_string())));
    facts.dedup();

    let tree = escaped(Outline::new(owner.to_string()).with_leaves(spec.desired.clone()));
    let facts = terminal::table(facts.into_iter().map(|(name, fact)| [format!("{name}:"), fact]));
    terminal::print(&format!("{tree}\n{facts}{}", rules(&controls, owner, &spec, now).unwrap_or_default()))?;
    Ok(Exit::Fine)
}

fn mode(session: &Session) -> &'static str {
    match (&session.settings.table, session.settings.mode, session.settings.sweep_mode) {
        (None, ..) => "unknown, without the stack",
        (_, Mode::Audit, _) => "audit, whatever the rules say",
        (_, Mode::Enforce, Mode::Audit) => "enforce on events, and audit in sweeps",
        (_, Mode::Enforce, Mode::Enforce) => "enforce",
    }
}

/// `None` without a valid policy.
fn rules(controls: &Controls, owner: &Owner, spec: &DesiredState<Vec<Outline>>, now: Timestamp) -> Option<String> {
    let policy = controls.policy.as_ref().ok()?;
    let other = owner.kind.is_report_only().then_some(Class::Other);
    let rows = Class::REPAIRED.into_iter().chain(other).map(|class| {
        let rules = policy.rules_for(owner, &spec.labels, class).into_iter().map(|(action, rule)| match action {
            Action::Enforce => format!("enforce ({rule})"),
            Action::Audit => format!("audit ({rule})"),
            Action::Ignore => format!("ignore ({rule})"),
        });
        let budgets = controls.spent.balances(policy, controls.owners, class, now);
        let budgets = if budgets.is_empty() { "none".to_owned() } else { budgets.join("; ") };
        [class.to_string(), Vec::from_iter(rules).join(" where it matches, else "), budgets]
    });
    let heading = ["CLASS", "ACTION", "BUDGETS"].map(str::to_owned);
    Some(format!("\n{}", terminal::table(iter::once(heading).chain(rows))))
}

fn escaped(outline: Outline) -> Outline {
    Outline::new(plain(&outline.root)).with_leaves(outline.leaves.into_iter().map(escaped))
}
