//! Findings and steps with names in place of AWS ids.

use super::{DomainMemory, DomainModel};
use crate::model::{Finding, ShownValues};

pub fn add_readable_differences<M: DomainModel>(finding: &mut Finding, memory: &M::Memory) {
    let readable = Vec::from_iter(finding.differences.iter().flat_map(|difference| M::readable(memory, difference)));
    (finding.readable_differences, finding.readable_previous) = match readable == finding.differences {
        true => Default::default(),
        false => {
            (readable, ShownValues::new(&finding.differences, &finding.previous, |it| M::readable(memory, it)).previous)
        }
    };
}

/// Each id or ARN in a step becomes that resource's path. That of a resource which no spec declares stays.
pub fn readable_steps(steps: impl IntoIterator<Item = impl ToString>, memory: &impl DomainMemory) -> Vec<String> {
    let ids = memory.ids_by_path();
    let named = |word: &str| {
        let (id, comma) = word.strip_suffix(',').map_or((word, ""), |id| (id, ","));
        let is_meant = |known: &str| id == known || id.starts_with("arn:") && id.rsplit('/').next() == Some(known);
        let path = ids.iter().find(|(_, known)| is_meant(known)).map(|(path, _)| path.below_root());
        format!("{}{comma}", path.unwrap_or(id))
    };
    steps.into_iter().map(|step| Vec::from_iter(step.to_string().split(' ').map(named)).join(" ")).collect()
}
