//! The fewest changes to a route's priority annotations that give each rule its priority.

use serde_json::{Value, json};
use undrift_core::model::Draft;

use crate::desired::{assign_priorities, priority_key};

const ANNOTATIONS: &str = "/metadata/annotations";

/// `earlier_count` is how many rules there were, since annotations go by position.
pub fn declare(draft: &mut Draft, wanted: &[i64], earlier_count: usize) {
    let keys = Vec::from_iter((0..wanted.len().max(earlier_count)).map(priority_key));
    let text = |priority: Option<i64>| json!(priority.map(|priority| priority.to_string()));
    let current: Vec<Value> = keys.iter().map(|key| draft.get(ANNOTATIONS)[key].clone()).collect();
    let changes =
        |annotated: &Vec<Option<i64>>| annotated.iter().zip(&current).filter(|(new, old)| text(**new) != **old).count();

    // One annotation moves all the rules that have none, so each subset is tried. There are 16 rules at most.
    let subsets = (0..1_u32 << wanted.len()).map(|subset| {
        Vec::from_iter(wanted.iter().zip(0..).map(|(it, index)| (subset >> index & 1 == 1).then_some(*it)))
    });
    let fitting =
        subsets.filter(|annotated| assign_priorities(annotated).iter().all(|(index, it)| wanted[*index] == *it));
    let best = fitting.min_by_key(changes).expect("annotating every rule fits");
    for (index, key) in keys.iter().enumerate() {
        draft.set_member(ANNOTATIONS, key, text(best.get(index).copied().flatten()));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn rules_that_follow_by_themselves_get_no_annotation() {
        for (wanted, expected) in [
            (&[1, 2, 3][..], json!(null)),
            (&[2, 1, 3], json!({priority_key(1): "1"})),
            (&[1, 3, 4], json!({priority_key(0): "1", priority_key(1): "3"})),
        ] {
            let mut draft = Draft::of(&json!({"metadata": {}}));
            declare(&mut draft, wanted, 3);
            assert_eq!(*draft.get(ANNOTATIONS), expected, "{wanted:?}");
        }
    }
}
