//! Findings, the journal and the clusters' status, as people read them.

pub mod audit;
pub mod history;
pub mod review;
pub mod status;
