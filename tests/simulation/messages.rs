//! Whether people and programs have been told of each write. Pure.

use serde_json::Value;
use undrift_sandbox::aws::Call;

use super::{
    estate::Owner,
    resources::{items, text},
};

/// The writes that no message has told of yet, on each of the two channels.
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

    /// Takes in a call to SNS or EventBridge that succeeded.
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

/// That of a resource which was missing also tells of its parts.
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
