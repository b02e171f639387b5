//! What the real function does with each kind of payload, the samples in `events/` among them.

mod support;

use std::{collections::BTreeSet, fs, path::Path};

use jiff::Timestamp;
use serde_json::{Value, json};
use support::{
    Report, World,
    accelerator_changes::edit,
    in_repository,
    operations::{CROSS_ACCOUNT, LATTICE, published_records},
    respond,
};
use undrift_sandbox::{Console, aws::Caller, manifests};

const ON_CALL: &str = "arn:aws:sts::111122223333:assumed-role/operator/on-call";
const SAMPLE_TIME: &str = "2026-01-15T09:30:00Z";
/// Follows the prefix of every id in the samples.
const SAMPLE_ID: &str = "0123456789abcdef0";
/// The ids in the samples' accelerator ARNs: the accelerator's, a listener's and a group's.
const SAMPLE_LINEAGE: [&str; 3] = ["00000000-0000-4000-8000-00000000000a", "0000000b", "00000000000c"];

struct Sample {
    file: &'static str,
    drift: fn(&Console),
    /// The actor that the repair names, or `None` if the sample must lead to nothing.
    actor: Option<&'static str>,
}

const SAMPLES: [Sample; 8] = [
    Sample {
        file: "accelerator-dial.json",
        drift: |aws| drop(edit(aws, "UpdateEndpointGroup", &endpoint_group(aws), json!({"TrafficDialPercentage": 0}))),
        actor: Some(ON_CALL),
    },
    Sample {
        file: "accelerator-untag.json",
        drift: |aws| {
            drop(edit(
                aws,
                "UntagResource",
                &aws.accelerator("shop/front"),
                json!({"TagKeys": ["aga.k8s.aws/resource"]}),
            ))
        },
        actor: Some(ON_CALL),
    },
    Sample { file: "api-call.json", drift: break_rule, actor: Some(ON_CALL) },
    Sample {
        file: "api-call-with-encoded-arns.json",
        drift: |aws| drop(aws.edit("DeleteListener", &aws.listener("cart-shop", 80), json!({}))),
        actor: Some("arn:aws:iam::111122223333:user/ci"),
    },
    Sample {
        file: "service-event.json",
        drift: |aws| {
            drop(aws.edit("DeleteServiceNetworkServiceAssociation", &aws.association("cart-shop", "mesh"), json!({})))
        },
        actor: Some("account 444455556666"),
    },
    Sample { file: "failed-call.json", drift: break_rule, actor: None },
    Sample { file: "schedule.json", drift: break_rule, actor: Some("unknown") },
    Sample { file: "sweep.json", drift: break_rule, actor: Some("unknown") },
];

async fn shop() -> World {
    World::converged(manifests::read(in_repository("examples/shop.yaml")).unwrap()).await
}

fn endpoint_group(aws: &Console) -> Value {
    aws.endpoint_groups(&aws.ga_listener(&aws.accelerator("shop/front"), "TCP", 443)).remove(0)
}

fn break_rule(aws: &Console) {
    aws.edit("UpdateRule", &aws.rule("cart-shop", 80, 1), json!({"action": respond(500)}));
}

/// A file of `events/`, as if it had just been sent about the example's resources.
fn sample(world: &World, file: &str) -> Value {
    let aws = &world.operator;
    let mut text = fs::read_to_string(in_repository("events").join(file)).unwrap();
    let resources = [
        aws.service("cart-shop"),
        aws.listener("cart-shop", 80),
        aws.rule("cart-shop", 80, 1),
        aws.association("cart-shop", "mesh"),
    ];
    for id in resources.iter().map(|resource| resource["id"].as_str().unwrap()) {
        text = text.replace(&format!("{}-{SAMPLE_ID}", id.split_once('-').unwrap().0), id);
    }
    let group = endpoint_group(aws);
    for (sample, id) in
        SAMPLE_LINEAGE.iter().zip(group["EndpointGroupArn"].as_str().unwrap().split('/').skip(1).step_by(2))
    {
        text = text.replace(&format!("/{sample}"), &format!("/{id}"));
    }
    serde_json::from_str(&text.replace(SAMPLE_TIME, &Timestamp::now().to_string())).unwrap()
}

/// `event` with these members in its record, under an id of its own.
fn altered(event: &Value, members: Value) -> Value {
    let mut event = event.clone();
    event["detail"]["eventID"] = uuid::Uuid::new_v4().to_string().into();
    event["detail"].as_object_mut().unwrap().extend(members.as_object().unwrap().clone());
    event
}

fn files_in(folder: &Path) -> BTreeSet<String> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect()
}

/// How many calls the function has made to AWS, its table included, and to the cluster.
fn activity(world: &World) -> (usize, usize) {
    (world.calls_since(0).len(), world.cluster.requests().len())
}

#[test]
fn every_file_in_events_is_a_sample_here() {
    assert_eq!(files_in(&in_repository("events")), SAMPLES.map(|sample| sample.file.to_owned()).into());
}

#[tokio::test]
async fn each_sample_leads_to_its_repair() {
    for Sample { file, drift, actor } in SAMPLES {
        let world = shop().await;
        let (declared, payload) = (world.operator.normalized_state(), sample(&world, file));
        drift(&world.operator);
        let before = activity(&world);
        let report: Report = world.deliver_these(vec![payload]).await;
        let Some(actor) = actor else {
            report.assert_clean();
            assert_eq!(activity(&world), before, "{file}");
            continue;
        };
        world.assert_state_is(&declared, &format!("{file}: {report:?}"));
        assert!(report.outcomes().iter().all(|(_, outcome)| *outcome == "repaired"), "{file}: {report:?}");
        assert_eq!(report.findings[0]["actor"], actor, "{file}: {report:?}");
    }
}

#[tokio::test]
async fn any_mutation_is_accepted_and_without_drift_leads_to_no_write() {
    let world = shop().await;
    let (call, service_event) = (sample(&world, "api-call.json"), sample(&world, "service-event.json"));
    let mut events = Vec::new();
    for (verbs, noun, member) in LATTICE {
        for verb in verbs {
            let request = json!({member: value_of(&world.operator, member)});
            let record =
                json!({"eventName": format!("{verb}{noun}"), "requestParameters": request, "responseElements": null});
            events.push(altered(&call, record));
        }
    }
    assert_eq!(events.len(), 43);
    for (verb, party) in CROSS_ACCOUNT {
        for noun in ["Service", "Vpc", "Resource"] {
            events.push(altered(
                &service_event,
                json!({"eventName": format!("{verb}ServiceNetwork{noun}Association{party}")}),
            ));
        }
    }
    // CloudTrail leaves out a request or a response that is too large.
    events.push(altered(&call, json!({"requestParameters": null, "responseElements": null})));
    for record in published_records() {
        let mut event = if record["eventType"] == "AwsServiceEvent" { service_event.clone() } else { call.clone() };
        event["detail"] = record;
        events.push(event);
    }

    let mark = world.mark();
    for event in events {
        let operation = event["detail"]["eventName"].clone();
        let report = world.function.invoke(event).await.unwrap_or_else(|error| panic!("{operation}: {error}"));
        assert_eq!(report["complete"], true, "{operation}: {report}");
    }
    assert_eq!(world.writes_since(mark), [""; 0]);
    world.assert_sweep_is_clean().await;
}

fn value_of(aws: &Console, member: &str) -> Value {
    match member {
        "serviceIdentifier" | "resourceIdentifier" => aws.service("cart-shop")["id"].take(),
        "resourceArn" => aws.service("cart-shop")["arn"].take(),
        "listenerIdentifier" => aws.listener("cart-shop", 80)["arn"].take(),
        "targetGroupIdentifier" => aws.group("shop-orders")["id"].take(),
        "serviceNetworkIdentifier" => aws.network("mesh")["id"].take(),
        "serviceNetworkServiceAssociationIdentifier" => aws.association("cart-shop", "mesh")["id"].take(),
        // These two name what does not exist.
        "serviceNetworkVpcAssociationIdentifier" => format!("snva-{SAMPLE_ID}").into(),
        "accessLogSubscriptionIdentifier" => format!("als-{SAMPLE_ID}").into(),
        _ => "by-hand".into(),
    }
}

#[tokio::test]
async fn failed_calls_reads_and_trusted_writes_cause_no_call_at_all() {
    let world = shop().await;
    let call = sample(&world, "api-call.json");
    for caller in [Caller::Undrift, Caller::Controller] {
        break_rule(&world.console(caller));
    }
    let taken = json!({"name": "cart-shop"});
    world.operator.try_change("CreateService", taken).unwrap_err();
    let mut events = world.events.take();
    assert_eq!(events.len(), 3);
    events.extend(
        [
            json!({"responseElements": {"errorCode": "ConflictException"}}),
            json!({"eventName": "GetRule", "readOnly": true}),
            json!({"eventName": "ListRules", "readOnly": null}),
        ]
        .map(|members| altered(&call, members)),
    );

    // From a cold start, which must make no call either.
    world.function.kill();
    let before = activity(&world);
    world.deliver_these(events).await.assert_clean();
    assert_eq!(activity(&world), before);
}

#[tokio::test]
async fn junk_gets_an_error_that_says_what_to_send_and_causes_no_call() {
    let world = shop().await;
    let call = sample(&world, "api-call.json");
    let with = |member: &str, value: Value| {
        let mut event = call.clone();
        event[member] = value;
        event
    };
    let junk = [
        (json!(null), "not an EventBridge event"),
        (json!({}), "not an EventBridge event"),
        (json!("sweep"), "not an EventBridge event"),
        (json!([{"action": "sweep"}]), "not an EventBridge event"),
        (call["detail"].clone(), "not an EventBridge event"),
        (json!({"action": "Sweep"}), "unknown variant `Sweep`"),
        (json!({"action": 7}), "neither `sweep` nor a valid command"),
        (with("detail-type", "Tag Change on Resource".into()), "the detail-type"),
        (with("detail", json!({})), "not a CloudTrail record"),
        (altered(&call, json!({"eventTime": "yesterday"})), "not a CloudTrail record"),
        (altered(&call, json!({"eventSource": "s3.amazonaws.com"})), "not watched"),
    ];

    // So that a payload which was mistaken for a sweep would write.
    break_rule(&world.operator);
    let before = activity(&world);
    for (payload, cause) in junk {
        let error = world.function.invoke(payload.clone()).await.expect_err(&payload.to_string());
        assert_eq!(error.error_type, "UnknownPayload", "{payload}: {error}");
        assert!(
            error.message.contains(cause) && error.message.contains(r#"{"action": "sweep"}"#),
            "{payload}: {error}"
        );
    }
    assert_eq!(activity(&world), before);
}
