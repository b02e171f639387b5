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
    by_hand::{CHANGED, Shown},
    session::Session,
    terminal,
};

pub async fn repair(session: &Session, owner: &Owner, Repair { yes, dry_run, .. }: &Repair) -> Result<Exit> {
    let claims = session.runtime.domain::<NodeClaims>();
    // Read before the preview, so that we cannot delete a newer NodeClaim of the same name.
    let Declared::Desired(DesiredState { desired: claim, .. }) = claims.desired(owner).await? else {
        return Err(session.absence_of(owner).await);
    };
    let shown = match Shown::of(session, owner).await? {
        Ok(shown) => shown,
        Err(exit) => return Ok(exit),
    };
    let Some(live) = claims.examine(&claim).await? else { return Ok(shown.exit) };
    let stakes = stakes_of(session, &live).await?;
    terminal::print(&stakes)?;

    if live.deleted_at.is_some() {
        terminal::note("It is already being deleted.");
        return Ok(shown.exit);
    }
    if *dry_run || !shown.is_agreed(&format!("Delete {owner}, and with it the node?"), *yes)? {
        return Ok(shown.exit);
    }
    let Some(live) = claims.examine(&claim).await? else { return Ok(shown.exit) };
    if stakes_of(session, &live).await? != stakes {
        terminal::note(CHANGED);
        return Ok(shown.exit);
    }
    if !shown.write(vec![format!("delete {owner}")], claims.delete(&claim)).await? {
        return Ok(shown.exit);
    }
    shown
        .enqueue(
            &shown.ended(Outcome::Requested, "deleted; Karpenter now drains the node and ends its instance").await?,
        )
        .await?;
    Ok(Exit::Fine)
}

/// What a person has to know before they delete the node.
async fn stakes_of(session: &Session, live: &Live) -> Result<String> {
    let tenants = session.runtime.domain::<Lattice>().owners_with_targets_on(&live.node).await?;
    let tenants = match tenants.is_empty() {
        true => "none".to_owned(),
        false => Vec::from_iter(tenants.iter().map(Owner::to_string)).join(", "),
    };
    let drain = match &live.grace_period {
        Some(period) => format!("Pods that still block the drain after {period} are killed"),
        None => "The drain still waits for blocking pods".to_owned(),
    };
    let mut lines = live.blockers_in_words(session.clock().now());
    lines.push(format!("Routes and exports with targets on {}: {tenants}", live.node));
    lines.push(format!("Deleting it passes over budgets and the node's annotation. {drain}"));
    Ok(lines.iter().map(|line| format!("{}.\n", plain(line))).collect())
}
