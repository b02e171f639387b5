//! Findings, the journal and the clusters' status, as people read them.

pub mod audit;
pub mod forecast;
pub mod history;
pub mod html;
pub mod review;
pub mod status;
pub mod summary;
