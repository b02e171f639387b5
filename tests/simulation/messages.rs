//! Checks that each write is followed by a notification on SNS and on EventBridge. Pure.

use serde_json::Value;
use undrift_sandbox::aws::Call;

use super::{
    estate::Owner,
    resources::{items, text},
};

/// The writes that have had no notification yet, on each of the two channels.
#[derive(Default)]
pub struct Untold {
    on_the_bus: Vec<(Owner, String)>,
    on_the_topic: Vec<Owner>,
}

impl Untold {
    pub fn add_write(&mut self, owner: Owner, place: &str) {
        self.on_the_bus.push((owner, place.to_owned()));
        self.on_the_topic.push(owner);
    }

    /// Records a successful call to SNS or EventBridge.
    pub fn add_message(&mut self, call: &Call) {
        let subject = text(&call.input["Subject"]);
        self.on_the_topic.retain(|owner| !subject.contains(&owner.path()));
        for entry in items(&call.input["Entries"]) {
            let finding = serde_json::from_str::<Value>(text(&entry["Detail"])).unwrap()["finding"].take();
            self.on_the_bus.retain(|(owner, place)| finding["owner"] != owner.path() || !tells_of(&finding, place));
        }
    }

    pub fn fault(&self) -> Option<String> {
        let on_the_bus = self
            .on_the_bus
            .first()
            .map(|(owner, place)| format!("12: no event told of the write to {place} ({owner:?})"));
        on_the_bus.or(self.on_the_topic.first().map(|owner| format!("12: no message told of a write ({owner:?})")))
    }
}

/// A finding for a missing resource also covers its children.
fn tells_of(finding: &Value, place: &str) -> bool {
    let kinds = |path: &str| {
        let kind = |segment: &str| {
            ["group", "rule", "listener", "association", "service", "accelerator"]
                .into_iter()
                .find(|it| segment.contains(it))
        };
        Vec::from_iter(path.split(" > ").map(kind))
    };
    let (told, written) = (kinds(text(&finding["resource"])), kinds(place));
    let is_about_it = told == written || finding["drift"] == "missing" && written.starts_with(&told);
    is_about_it && !["reported", "held"].contains(&text(&finding["outcome"]))
}
