//! The reverts that `keep` can undo, by the id that their messages give.

use jiff::Timestamp;
use undrift_core::{digest, failure::Result, model::Finding};

use super::{Store, table::Key};

const PARTITION: &str = "revert";

impl Store {
    pub(super) async fn note_revert(&self, finding: &Finding, now: Timestamp) -> Result<()> {
        let Some(id) = &finding.keep else { return Ok(()) };
        let Finding { owner, resource, differences, .. } = finding;
        let key = Key::new(PARTITION, format!("{id}#{}", digest::short(&(owner, resource, differences))));
        self.put(key, finding, now).await
    }

    pub async fn reverts(&self, id_prefix: &str) -> Result<Vec<Finding>> {
        self.table.query_prefix(PARTITION, id_prefix).await?.iter().map(|item| item.content()).collect()
    }
}
