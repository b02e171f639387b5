//! Checks that each write is followed by a notification on SNS and on EventBridge. Pure.

use serde_json::Value;
use undrift_sandbox::aws::Call;

use super::{
    estate::Owner,
    resources::{items, text},
};

/// The writes that have had no notification yet, on each of the two channels.
#[derive(Default)]
pub struct UnnotifiedWrites {
    on_the_bus: Vec<(Owner, String)>,
    on_the_topic: Vec<Owner>,
}

impl UnnotifiedWrites {
    pub fn add_write(&mut self, owner: Owner, path: &str) {
        self.on_the_bus.push((owner, path.to_owned()));
        self.on_the_topic.push(owner);
    }

    /// Records a successful call to SNS or EventBridge.
    pub fn add_message(&mut self, call: &Call) {
        // A long subject shortens the owner, and the text has it in full on a line of its own.
        let message = serde_json::from_str::<Value>(text(&call.input["Message"])).unwrap_or_default();
        self.on_the_topic.retain(|owner| text(&message["email"]).lines().all(|line| line != owner.path()));
        for entry in items(&call.input["Entries"]) {
            let finding = serde_json::from_str::<Value>(text(&entry["Detail"])).unwrap()["finding"].take();
            self.on_the_bus.retain(|(owner, path)| finding["owner"] != owner.path() || !is_about(&finding, path));
        }
    }

    pub fn violation(&self) -> Option<String> {
        let on_the_bus = self
            .on_the_bus
            .first()
            .map(|(owner, path)| format!("12: no event told of the write to {path} ({owner:?})"));
        on_the_bus.or(self.on_the_topic.first().map(|owner| format!("12: no message told of a write ({owner:?})")))
    }
}

/// A finding for a missing resource also covers its children.
fn is_about(finding: &Value, path: &str) -> bool {
    let kinds = |path: &str| {
        let kind = |segment: &str| {
            ["group", "rule", "listener", "association", "service", "accelerator"]
                .into_iter()
                .find(|it| segment.contains(it))
        };
        Vec::from_iter(path.split(" > ").map(kind))
    };
    let (reported, written) = (kinds(text(&finding["resource"])), kinds(path));
    let is_about_it = reported == written || finding["drift"] == "missing" && written.starts_with(&reported);
    is_about_it && !["reported", "held"].contains(&text(&finding["outcome"]))
}
