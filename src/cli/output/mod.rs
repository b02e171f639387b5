//! Findings and the journal, as people read them.

pub mod history;
pub mod review;
