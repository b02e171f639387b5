//! `undrift status`. It reads the table, the controllers' Deployments and the dead-letter queue, and no resource.

mod cluster;
mod facts;
mod owners;
mod stack;

use anyhow::{Result, ensure};
use serde::Serialize;
use undrift_core::{model::Origin, report::LeftOut, text::plain_json};

pub use self::facts::{ClusterStatus, Controller, Owners};
use super::{
    Exit,
    arguments::{Connection, Status, TextOrJson},
    clusters::{Results, Run, SHORT_WAIT},
    output,
    session::{Need, Session},
    terminal,
};

#[derive(Serialize)]
struct Document<'a> {
    version: u32,
    complete: bool,
    clusters: Vec<Entry<'a>>,
    unreachable: &'a [LeftOut],
    skipped: &'a [LeftOut],
}

#[derive(Serialize)]
struct Entry<'a> {
    #[serde(flatten)]
    origin: &'a Origin,
    #[serde(flatten)]
    status: &'a ClusterStatus,
}

pub async fn run(connection: &Connection, Status { clusters, output }: &Status) -> Result<Exit> {
    ensure!(connection.namespace.is_none(), "a status is of whole clusters, so leave -n out");
    let (stacks, timeout) = (stack::Stacks::default(), clusters.timeout_or(SHORT_WAIT));
    let read_one = async |session: &Session| Ok(cluster::read(session, &stacks, timeout).await);
    let results = Run { connection, clusters, need: Need::Table, default_timeout: SHORT_WAIT }.each(read_one).await?;
    terminal::print(&match output {
        TextOrJson::Text => output::status::text(&results.done),
        TextOrJson::Json => json(&results)?,
    })?;
    if let [(_, ClusterStatus { other_clusters, .. })] = &results.done[..]
        && !results.is_several
        && !other_clusters.is_empty()
    {
        terminal::note(&format!(
            "The stack also watches {}. --all-clusters shows every cluster.",
            other_clusters.join(", ")
        ));
    }
    Ok(results.done.iter().map(|(_, status)| status.exit()).fold(results.finish(), Exit::max))
}

fn json(results: &Results<ClusterStatus>) -> Result<String> {
    let document = Document {
        version: 1,
        complete: results.is_complete() && results.done.iter().all(|(_, status)| status.is_complete()),
        clusters: results.done.iter().map(|(origin, status)| Entry { origin, status }).collect(),
        unreachable: &results.unreachable,
        skipped: &results.skipped,
    };
    Ok(plain_json(&serde_json::to_string_pretty(&document)?) + "\n")
}
