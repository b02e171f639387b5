//! A stack that `4d45668` deployed, updated to today's template.

use std::collections::BTreeMap;

use serde_json::Value;
use undrift_sandbox::template;

const BEFORE: &str = include_str!("../fixtures/stored/stack-version-1.yaml");
const TODAY: &str = include_str!("../../infra/template.yaml");
/// The schedule has a name now. Neither it nor its permission holds anything.
const MEANT_TO_BE_REPLACED: [&str; 2] = ["SweepRule.Name", "SweepRuleMayInvoke.SourceArn"];

fn entries(section: &Value) -> impl Iterator<Item = (&String, &Value)> {
    section.as_object().unwrap().iter()
}

fn values(words: &str) -> BTreeMap<String, String> {
    let always = "AWS::AccountId=111122223333 AWS::Partition=aws AWS::Region=us-east-1 AWS::StackName=undrift-prod \
                  AWS::StackId=stack/undrift-prod/id ClusterName=prod";
    let pairs = always.split_whitespace().chain(words.split_whitespace()).map(|word| word.split_once('=').unwrap());
    pairs.map(|(name, value)| (name.to_owned(), value.to_owned())).collect()
}

/// What the update would refuse, delete, replace or change, of a stack with the parameters `kept`.
fn losses(today: &str, kept: &str, added: &str) -> Vec<String> {
    let [old, new] = [BEFORE, today].map(|text| serde_saphyr::from_str::<Value>(text).unwrap());
    let mut losses = Vec::new();
    let mut compare = |name: &str, before: &Value, after: &Value, members: &[&str]| {
        losses.extend(members.iter().filter(|it| before[**it] != after[**it]).map(|it| format!("{name}.{it}")));
    };
    for (section, members) in [
        (
            "Parameters",
            &["Type", "Default", "AllowedValues", "AllowedPattern", "MinValue", "MaxValue", "MaxLength"][..],
        ),
        ("Outputs", &["Condition", "Value"]),
        ("Resources", &["Type", "DeletionPolicy", "UpdateReplacePolicy"]),
    ] {
        entries(&old[section]).for_each(|(name, before)| compare(name, before, &new[section][name], members));
    }

    let before = template::resources(BEFORE, &values(kept)).unwrap();
    // It fails if a new parameter has no default.
    let after = template::resources(today, &values(&format!("{kept} {added}"))).unwrap();
    for (id, properties) in entries(&before) {
        let replacing = old["Resources"][id]["ReplacedBy"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
        compare(id, properties, &after[id], &Vec::from_iter(replacing));
    }
    let [had, has] = [&before, &after].map(|it| &it["Function"]["Environment"]["Variables"]);
    compare("Variables", had, has, &Vec::from_iter(entries(had).map(|(name, _)| name.as_str())));
    losses.extend(entries(&before).filter(|(id, _)| after.get(id).is_none()).map(|(id, _)| format!("{id} is gone")));
    losses.retain(|loss| !MEANT_TO_BE_REPLACED.contains(&loss.as_str()));
    losses
}

#[test]
fn it_keeps_its_parameters_outputs_and_resources_with_and_without_added_clusters() {
    for kept in [
        "",
        "Mode=enforce ControllerRoleArns=role NotificationEmail=a@example.com CreateTrail=true AuditStacks=a*",
        "AWS::Region=us-west-2 ExistingTableName=table NotificationTopicArn=topic SubnetIds=s SecurityGroupIds=g",
    ] {
        for added in ["", "AdditionalClusters=blue:enforce,,red"] {
            assert_eq!(losses(TODAY, kept, added), [""; 0], "{kept} {added}");
        }
    }
}

#[test]
fn a_planted_loss_is_noticed() {
    for (from, to, expected) in [
        ("      BillingMode:", "      TableName: undrift\n      BillingMode:", "Table.TableName"),
        ("  AccessEntry:\n", "  AccessEntry1:\n", "AccessEntry is gone"),
        ("    Default: 90\n", "    Default: 30\n", "LogRetentionDays.Default"),
        ("  TopicArn:\n    Description", "  Topic:\n    Description", "TopicArn.Value"),
    ] {
        let losses = losses(&TODAY.replace(from, to), "", "");
        assert!(losses.iter().any(|loss| loss == expected), "{expected}: {losses:?}");
    }
}

#[test]
fn taking_a_cluster_out_or_changing_its_mode_leaves_the_other_access_entries_alone() {
    let entries_for = |list: &str| {
        let resources = template::resources(TODAY, &values(&format!("AdditionalClusters={list}"))).unwrap();
        let found = entries(&resources).filter(|(_, it)| it.get("KubernetesGroups").is_some());
        BTreeMap::from_iter(found.map(|(id, it)| (it["ClusterName"].as_str().unwrap().to_owned(), id.clone())))
    };
    let mut full = entries_for("a,b,c,d,e,f,g,h,i,j,k,l,m,n,o");
    assert_eq!(String::from_iter(full.keys().cloned()), "abcdefghijklmnoprod");
    full.retain(|name, _| ["prod", "b", "o"].contains(&name.as_str()));
    assert_eq!(entries_for(",b:enforce,,,,,,,,,,,,,o:audit"), full);
}
