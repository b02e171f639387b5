//! `undrift repair` for a NodeClaim.

use anyhow::Result;

use super::{Exit, arguments::Repair, by_hand::Shown, session::Session, terminal};
use crate::{
    engine::{Declared, Domain, Wants},
    owner::Owner,
    report::{Outcome, text::plain},
};

pub async fn repair(session: &Session, owner: &Owner, Repair { yes, dry_run, .. }: &Repair) -> Result<Exit> {
    let claims = &session.engines.audits.nodes.domain;
    // Before the look, so that the UID which is deleted cannot be that of a successor.
    let Declared::Wants(Wants { desired: claim, .. }) = claims.desired(owner).await? else {
        return Err(session.absence_of(owner).await);
    };
    let shown = match Shown::of(session, owner).await? {
        Ok(shown) => shown,
        Err(exit) => return Ok(exit),
    };
    let Some(live) = claims.examine(&claim).await? else { return Ok(shown.exit) };
    let tenants = session.engines.lattice.domain.owners_with_targets_on(&live.node).await?;
    let tenants = if tenants.is_empty() { "none".to_owned() } else { Vec::from_iter(tenants.iter().map(Owner::to_string)).join(", ") };
    let mut lines = live.blockers_in_words(session.clock().now());
    lines.push(format!("Routes and exports with targets on {}: {tenants}", live.node));
    lines.push("Deleting it passes over budgets and the node's annotation. The drain still waits for blocking pods".to_owned());
    terminal::print(&lines.iter().map(|line| format!("{}.\n", plain(line))).collect::<String>())?;

    if live.deleted_at.is_some() {
        terminal::note("It is already being deleted.");
        return Ok(shown.exit);
    }
    let question = format!("Delete {owner}, and with it the node?");
    if *dry_run || !shown.is_agreed(&question, *yes)? || !shown.write(vec![format!("delete {owner}")], claims.delete(&claim)).await? {
        return Ok(shown.exit);
    }
    shown.tell(&shown.ended(Outcome::Requested, "deleted; Karpenter now drains the node and ends its instance").await?).await?;
    Ok(Exit::Fine)
}
