//! The members of the sandbox's replies, against those of real replies in `$UNDRIFT_SHARED/recordings`.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};
use undrift_sandbox::Console;
use undrift_sandbox::aws::{Caller, VPC};

use crate::estate::{Estate, forward, group};

/// The path and the type of each member. The recordings have times as boto3 parsed them, so those have no type.
fn members(value: &Value, path: &str, found: &mut BTreeSet<String>) {
    let kind = match value {
        _ if path.ends_with("At") || path.ends_with("Time") => "time",
        Value::Object(all) => {
            let own = all.iter().filter(|(name, _)| *name != "ResponseMetadata");
            own.for_each(|(name, member)| members(member, &format!("{path}.{name}"), found));
            "object"
        }
        Value::Array(items) => {
            items.iter().for_each(|item| members(item, &format!("{path}[]"), found));
            "list"
        }
        Value::String(_) => "text",
        Value::Number(_) => "number",
        Value::Bool(_) => "flag",
        Value::Null => "null",
    };
    found.insert(format!("{path}: {kind}"));
}

fn recorded(folder: &Path, call: &str) -> BTreeSet<String> {
    let entries = |folder: &Path| std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut found = BTreeSet::new();
    for file in entries(folder).flat_map(|folder| entries(&folder)) {
        if file.file_name().unwrap().to_string_lossy().starts_with(&format!("{call}_")) {
            members(&serde_json::from_slice::<Value>(&std::fs::read(file).unwrap()).unwrap()["data"], "", &mut found);
        }
    }
    found
}

#[test]
fn each_reply_has_the_members_that_real_ones_have_and_no_others() {
    let Some(folder) = undrift_shared_data::folder("recordings") else { return };
    let estate = Estate::new();
    let (network, tags) = (&estate.network, json!({"resourceArn": estate.service.arn, "tags": {"a": "b"}}));
    estate.ok("TagResource", tags);
    estate.ok("PutAuthPolicy", json!({"policy": "{}"}));
    estate.create(
        "CreateAccessLogSubscription",
        json!({"resourceIdentifier": network.id, "destinationArn": "arn:aws:s3:::mesh-access-logs"}),
    );
    estate.create("CreateServiceNetworkVpcAssociation", json!({"vpcIdentifier": VPC}));
    let used = estate.create("CreateTargetGroup", group("used", json!({"port": 443, "protocol": "HTTPS"})));
    estate.ok("UpdateListener", json!({"defaultAction": forward(&used.id)}));
    let accelerator = Console::new(&estate.aws, Caller::Operator)
        .ga("CreateAccelerator", json!({"Name": "edge", "Tags": [{"Key": "a", "Value": "b"}]}));
    let arn = &accelerator["Accelerator"]["AcceleratorArn"];

    let mut differences = Vec::new();
    for (call, input) in [
        ("vpc-lattice.GetService", json!({})),
        ("vpc-lattice.ListServices", json!({})),
        ("vpc-lattice.GetServiceNetwork", json!({})),
        ("vpc-lattice.ListServiceNetworks", json!({})),
        ("vpc-lattice.GetAuthPolicy", json!({})),
        ("vpc-lattice.ListAccessLogSubscriptions", json!({"resourceIdentifier": network.id})),
        ("vpc-lattice.ListServiceNetworkVpcAssociations", json!({})),
        ("vpc-lattice.GetTargetGroup", json!({"targetGroupIdentifier": used.id})),
        ("vpc-lattice.ListTargetGroups", json!({})),
        ("tagging.GetResources", json!({})),
        ("tagging.UntagResources", json!({"ResourceARNList": [estate.service.arn], "TagKeys": ["a"]})),
        ("globalaccelerator.DescribeAccelerator", json!({"AcceleratorArn": arn})),
        ("globalaccelerator.ListAccelerators", json!({})),
        ("globalaccelerator.ListTagsForResource", json!({"ResourceArn": arn})),
        ("globalaccelerator.TagResource", json!({"ResourceArn": arn, "Tags": [{"Key": "c", "Value": "d"}]})),
        ("globalaccelerator.UntagResource", json!({"ResourceArn": arn, "TagKeys": ["c"]})),
    ] {
        let reply = match call.split_once('.').unwrap() {
            ("vpc-lattice", operation) => estate.ok(operation, input),
            (service, operation) => estate.aws.call(Caller::Operator, service, operation, input).unwrap(),
        };
        let (mut ours, real) = (BTreeSet::new(), recorded(&folder, call));
        members(&reply, "", &mut ours);
        differences.extend(real.difference(&ours).map(|member| format!("{call} lacks {member}")));
        differences.extend(ours.difference(&real).map(|member| format!("{call} adds {member}")));
    }
    assert_eq!(differences, [""; 0]);
}
