//! `undrift repair` for a NodeClaim.

use anyhow::Result;
use undrift_audits::nodes::{Live, NodeClaims};
use undrift_core::{
    domain::{Declared, DesiredState},
    model::{Outcome, Owner},
    text::plain,
};
use undrift_engine::Domain;
use undrift_lattice::Lattice;

use super::{
    Exit,
    arguments::Repair,
    manual_repair::{CHANGED, ManualRepair},
    session::Session,
    terminal,
};

pub async fn repair(session: &Session, owner: &Owner, Repair { yes, dry_run, .. }: &Repair) -> Result<Exit> {
    let claims = session.runtime.domain::<NodeClaims>();
    // Read before the preview, so that we cannot delete a newer NodeClaim of the same name.
    let Declared::Desired(DesiredState { desired: claim, .. }) = claims.desired(owner).await? else {
        return Err(session.not_found_error(owner).await);
    };
    let repair = match ManualRepair::of(session, owner).await? {
        Ok(repair) => repair,
        Err(exit) => return Ok(exit),
    };
    let Some(live) = claims.examine(&claim).await? else { return Ok(repair.exit) };
    let impact = impact_of(session, &live).await?;
    terminal::print(&impact)?;

    if live.deleted_at.is_some() {
        terminal::note("It is already being deleted.");
        return Ok(repair.exit);
    }
    let question = format!("Delete {owner}, and with it the node?");
    if *dry_run || (!yes && !terminal::confirm(&question)?) {
        return Ok(repair.exit);
    }
    let Some(live) = claims.examine(&claim).await? else { return Ok(repair.exit) };
    if impact_of(session, &live).await? != impact {
        terminal::note(CHANGED);
        return Ok(repair.exit);
    }
    if !repair.write(vec![format!("delete {owner}")], claims.delete(&claim)).await? {
        return Ok(repair.exit);
    }
    let reason = "deleted; Karpenter now drains the node and ends its instance";
    repair.enqueue(&repair.ended(Outcome::Requested, reason).await?).await?;
    Ok(Exit::Fine)
}

/// What a person has to know before they delete the node.
async fn impact_of(session: &Session, live: &Live) -> Result<String> {
    let affected = session.runtime.domain::<Lattice>().owners_with_targets_on(&live.node).await?;
    let affected = Vec::from_iter(affected.iter().map(Owner::to_string)).join(", ");
    let affected = if affected.is_empty() { "none" } else { &affected };
    let drain = match &live.grace_period {
        Some(period) => format!("Pods that still block the drain after {period} are killed"),
        None => "The drain still waits for blocking pods".to_owned(),
    };
    let mut lines = live.blockers_in_words(session.clock().now());
    lines.push(format!("Routes and exports with targets on {}: {affected}", live.node));
    lines.push(format!("Deleting it passes over budgets and the node's annotation. {drain}"));
    Ok(lines.iter().map(|line| format!("{}.\n", plain(line))).collect())
}
