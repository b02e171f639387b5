//! The templates' whole event patterns, judged by event-ruler, the matcher of EventBridge.

use std::collections::BTreeMap;

use serde_json::json;
use tokio::process::Command;

use crate::{
    support::{
        in_repository,
        patterns::{deployed, hand_changes, service_events_and_published_records, trusting, unwanted_events},
    },
    tools::{Script, required},
};

#[tokio::test]
async fn event_ruler_takes_hand_changes_and_service_events_and_nothing_else() {
    let mut ruler = Script::spawn(
        Command::new(required("UNDRIFT_RULER_PYTHON"))
            .arg(in_repository("tests/e2e/event-ruler/ruler.py"))
            .arg(required("UNDRIFT_RULER_JARS")),
    );
    let all = [hand_changes(), service_events_and_published_records(), unwanted_events()].concat();
    for (patterns, cases) in [(deployed(), all), (trusting(""), hand_changes())] {
        let events = Vec::from_iter(cases.iter().map(|(event, _)| event));
        let answer = ruler.ask(&json!({"patterns": BTreeMap::from(patterns), "events": events}).to_string()).await;
        for (index, (event, expected)) in cases.iter().enumerate() {
            assert_eq!(answer[index], json!(expected), "{event}");
        }
    }
}
