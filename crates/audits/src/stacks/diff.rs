//! CloudFormation's verdicts as drift, each with the changes that would explain it. Pure.

use std::convert::Infallible;

use undrift_core::model::{
    self, Cause, Class, Difference, Outcome, Owner, Path, RETAGGING, Remedy, Resource, State, absent,
};

use super::{
    api::{CheckedResource, Detection, Verdict},
    resource_ids,
};

type Drift = model::Drift<Infallible>;

/// These exist only within CloudFormation, so nothing about them can drift.
const WITHOUT_STATE: [&str; 2] = ["AWS::CDK::Metadata", "AWS::CloudFormation::WaitConditionHandle"];

/// The first whose word is in the property's path or the resource's type.
const CLASSES: [(&[&str], Class); 5] = [
    (&["/Tags"], Class::Tags),
    (&["Auth", "Policy", "SecurityGroup", "Certificate", "Association"], Class::Access),
    (&["Weight", "TrafficDial"], Class::Traffic),
    (&["::TargetGroup", "HealthCheck", "EndpointConfigurations"], Class::Targets),
    (&["AccessLog", "FlowLogs"], Class::Logging),
];

/// By the last part of the type.
const OPERATIONS: [(&str, &[&str]); 12] = [
    ("Service", &["UpdateService", "DeleteService"]),
    ("ServiceNetwork", &["UpdateServiceNetwork", "DeleteServiceNetwork"]),
    ("Listener", &["UpdateListener", "DeleteListener"]),
    ("Rule", &["UpdateRule", "BatchUpdateRule", "DeleteRule"]),
    ("TargetGroup", &["UpdateTargetGroup", "DeleteTargetGroup", "RegisterTargets", "DeregisterTargets"]),
    ("ServiceNetworkServiceAssociation", &["DeleteServiceNetworkServiceAssociation"]),
    ("ServiceNetworkVpcAssociation", &["UpdateServiceNetworkVpcAssociation", "DeleteServiceNetworkVpcAssociation"]),
    ("AccessLogSubscription", &["UpdateAccessLogSubscription", "DeleteAccessLogSubscription"]),
    ("AuthPolicy", &["PutAuthPolicy", "DeleteAuthPolicy"]),
    ("ResourcePolicy", &["PutResourcePolicy", "DeleteResourcePolicy"]),
    ("Accelerator", &["UpdateAccelerator", "DeleteAccelerator"]),
    ("EndpointGroup", &["UpdateEndpointGroup", "DeleteEndpointGroup", "AddEndpoints", "RemoveEndpoints"]),
];

pub fn drifts(owner: &Owner, Detection { resources, failure }: &Detection) -> Vec<Drift> {
    let mut drifts: Vec<Drift> = resources.iter().flat_map(|checked| of_resource(owner, checked)).collect();
    let whole = Resource { path: Path::root("stack"), id: None };
    drifts.extend(failure.iter().map(|reason| unknown(&whole, format!("drift detection failed: {reason}"))));
    drifts
}

fn of_resource(owner: &Owner, checked: &CheckedResource) -> Vec<Drift> {
    let CheckedResource { logical_id, physical_id, kind, verdict } = checked;
    let resource = Resource::new(&Path::root(format!("{logical_id} ({kind})")), physical_id);
    let name = resource_ids::names(kind, physical_id).pop();
    let operations =
        OPERATIONS.iter().find(|(noun, _)| kind.ends_with(&format!("::{noun}"))).map_or(&[][..], |it| it.1);
    let cause =
        |class| name.as_ref().map(|it| Cause::new(if class == Class::Tags { RETAGGING } else { operations }, it));
    match verdict {
        Verdict::InSync => Vec::new(),
        Verdict::NotChecked(_) if WITHOUT_STATE.contains(&kind.as_str()) => Vec::new(),
        Verdict::NotChecked(why) => {
            vec![unknown(&resource, format!("CloudFormation has not checked {}: {why}", resource.path))]
        }
        Verdict::Deleted => {
            let advice = "only a person changes a stack; update it to do without this, or to make it again";
            let (class, remedy) = (class_of(kind, ""), Remedy::Manual(advice.to_owned()));
            let drift = Drift::whole(&resource, State::Missing, class, vec![absent("id", physical_id)], remedy);
            vec![drift.caused_by(cause(class))]
        }
        Verdict::Modified(differences) => {
            let advice = format!(
                "only a person changes a stack: `undrift repair {owner}` reverts this, \
                 and `undrift adopt {owner} --resource {logical_id}` keeps it"
            );
            let drift = |difference: &Difference| {
                let class = class_of(kind, &difference.field);
                Drift::field(&resource, class, difference.clone(), Remedy::Manual(advice.clone()))
                    .caused_by(cause(class))
            };
            differences.iter().map(drift).collect()
        }
    }
}

fn unknown(resource: &Resource, reason: String) -> Drift {
    Drift::whole(resource, State::Modified, Class::Other, Vec::new(), Remedy::Ends(Outcome::Unknown, reason))
}

fn class_of(kind: &str, property: &str) -> Class {
    let named =
        CLASSES.iter().find(|(words, _)| words.iter().any(|word| property.contains(word) || kind.contains(word)));
    let is_networking = kind.starts_with("AWS::VpcLattice::") || kind.starts_with("AWS::GlobalAccelerator::");
    match named.map(|(_, class)| *class) {
        class if is_networking => class.unwrap_or(Class::Routing),
        Some(Class::Tags) => Class::Tags,
        _ => Class::Other,
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::stacks::STACK;

    /// The drifts of a stack with one resource, which is called `It`.
    fn check(kind: &str, verdict: Verdict, failure: Option<&str>) -> Vec<String> {
        let resource = CheckedResource {
            logical_id: "It".to_owned(),
            physical_id: "id".to_owned(),
            kind: kind.to_owned(),
            verdict,
        };
        let detection = Detection { resources: vec![resource], failure: failure.map(str::to_owned) };
        let describe = |drift: &Drift| {
            let remedy = match &drift.remedy {
                Remedy::Manual(_) => "manual",
                Remedy::Ends(Outcome::Unknown, _) => "unknown",
                other => panic!("{other:?}"),
            };
            format!("{} {}: {} [{remedy}]", drift.state, drift.class, drift.scope)
        };
        drifts(&Owner::new(STACK, "", "shop"), &detection).iter().map(describe).collect()
    }

    fn modified(properties: &[&str]) -> Verdict {
        Verdict::Modified(properties.iter().map(|property| Difference::new(*property, "a", "b")).collect())
    }

    #[test]
    fn each_changed_property_and_each_deleted_resource_is_a_drift_for_a_person_to_repair() {
        let queue = "AWS::SQS::Queue";
        assert_eq!(check(queue, Verdict::InSync, None), [""; 0]);
        assert_eq!(check(queue, Verdict::Deleted, None), ["missing other: It (AWS::SQS::Queue) [manual]"]);
        assert_eq!(
            check(queue, modified(&["/DelaySeconds", "/Tags/0"]), None),
            [
                "modified other: It (AWS::SQS::Queue) > /DelaySeconds [manual]",
                "modified tags: It (AWS::SQS::Queue) > /Tags/0 [manual]",
            ]
        );
    }

    #[test]
    fn what_was_not_checked_is_unknown_unless_it_cannot_drift() {
        let unchecked = || Verdict::NotChecked("NOT_CHECKED".to_owned());
        assert_eq!(check("Custom::Thing", unchecked(), None), ["modified other: It (Custom::Thing) [unknown]"]);
        assert_eq!(check("AWS::CDK::Metadata", unchecked(), None), [""; 0]);
        assert_eq!(check("AWS::SQS::Queue", Verdict::InSync, Some("denied")), ["modified other: stack [unknown]"]);
    }

    #[test]
    fn only_lattice_and_accelerator_resources_have_classes_other_than_tags() {
        for (kind, property, class) in [
            ("AWS::VpcLattice::Service", "/AuthType", Class::Access),
            ("AWS::VpcLattice::Rule", "/Priority", Class::Routing),
            ("AWS::VpcLattice::Rule", "/Action/Forward/TargetGroups/0/Weight", Class::Traffic),
            ("AWS::VpcLattice::TargetGroup", "/Targets/0", Class::Targets),
            ("AWS::VpcLattice::TargetGroup", "/Tags/0", Class::Tags),
            ("AWS::VpcLattice::AccessLogSubscription", "/DestinationArn", Class::Logging),
            ("AWS::GlobalAccelerator::EndpointGroup", "/TrafficDialPercentage", Class::Traffic),
            ("AWS::IAM::Role", "/AssumeRolePolicyDocument", Class::Other),
        ] {
            assert_eq!(
                check(kind, modified(&[property]), None),
                [format!("modified {class}: It ({kind}) > {property} [manual]")]
            );
        }
    }
}
