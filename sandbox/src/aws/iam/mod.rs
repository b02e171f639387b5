//! What a call asks of IAM, including the actions that the service performs on the caller's behalf.
//!
//! The sandbox itself checks only the actions. The resources and condition keys are for an IAM simulator.

mod resources;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{Aws, Call, Caller, api};

const LOG_GROUP: &[&str] = &["logs:DescribeLogGroups", "logs:DescribeResourcePolicies", "logs:PutResourcePolicy"];

/// One action on one resource.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Access {
    pub action: String,
    /// `*` for an action that takes none.
    pub resource: String,
    /// The values of condition keys.
    pub context: BTreeMap<String, BTreeSet<String>>,
    /// Whether the role has the action, on whatever resource.
    pub is_granted: bool,
}

impl Access {
    /// As [`Call::alters_a_resource`].
    pub fn alters_a_resource(&self) -> bool {
        let (service, operation) = self.action.split_once(':').unwrap_or_default();
        api::is_write(operation) && !super::STATE_AND_NOTIFICATIONS.contains(&service)
    }
}

impl Aws {
    /// All that [`Caller::Undrift`] has asked for, whatever the answer was.
    pub fn accesses(&self) -> BTreeSet<Access> {
        let (state, mut accesses) = (self.state(), BTreeSet::new());
        let granted = state.granted.get(&Caller::Undrift);
        for call in state.calls.iter().filter(|call| call.caller == Caller::Undrift.name()) {
            for action in call.actions() {
                let is_granted = granted.is_none_or(|granted| granted.contains(&action));
                let access =
                    |resource| Access { action: action.clone(), resource, context: call.context(), is_granted };
                accesses.extend(resources::of(call, &action).into_iter().map(access));
            }
        }
        accesses
    }
}

impl Call {
    fn context(&self) -> BTreeMap<String, BTreeSet<String>> {
        if self.operation != "PutEvents" {
            return BTreeMap::new();
        }
        let entries = self.input["Entries"].as_array().into_iter().flatten();
        let sources = entries.filter_map(|entry| Some(entry["Source"].as_str()?.to_owned()));
        [("events:source".to_owned(), sources.collect())].into()
    }

    pub fn actions(&self) -> Vec<String> {
        let own = match (self.service.as_str(), self.operation.as_str()) {
            ("sts", "GetCallerIdentity") => return Vec::new(),
            ("vpc-lattice", "BatchUpdateRule") => "vpc-lattice:UpdateRule".to_owned(),
            ("tagging", operation) => format!("tag:{operation}"),
            (service, operation) => format!("{service}:{operation}"),
        };
        let has = |member: &str| self.input.get(member).is_some_and(|value| !value.is_null());
        let mut others = dependent_actions(&own).to_vec();
        if self.service == "vpc-lattice" {
            others.extend((self.operation.starts_with("Create") && has("tags")).then_some("vpc-lattice:TagResource"));
            others.extend(has("certificateArn").then_some("acm:DescribeCertificate"));
            others.extend(match self.input["destinationArn"].as_str().and_then(|arn| arn.split(':').nth(2)) {
                Some("logs") => LOG_GROUP,
                Some("s3") => &["s3:GetBucketPolicy", "s3:PutBucketPolicy"],
                Some("firehose") => &["firehose:TagDeliveryStream"],
                _ => &[],
            });
        }
        if self.operation.starts_with("Create") && self.operation != "CreateTags" {
            let mut members = self.input.as_object().into_iter().flatten();
            let is_tagged = members.any(|(name, _)| name.starts_with("Tag"));
            others.extend(
                (is_tagged && self.service == "elasticloadbalancing").then_some("elasticloadbalancing:AddTags"),
            );
            others.extend((is_tagged && self.service == "ec2").then_some("ec2:CreateTags"));
        }
        [own].into_iter().chain(others.into_iter().map(str::to_owned)).collect()
    }
}

fn dependent_actions(action: &str) -> &'static [&'static str] {
    match action {
        "vpc-lattice:CreateTargetGroup" | "vpc-lattice:UpdateTargetGroup" => &["ec2:DescribeVpcs"],
        "vpc-lattice:RegisterTargets" | "vpc-lattice:DeregisterTargets" => &["ec2:DescribeVpcs", "ec2:DescribeSubnets"],
        "vpc-lattice:CreateServiceNetworkVpcAssociation" | "vpc-lattice:UpdateServiceNetworkVpcAssociation" => {
            &["ec2:DescribeVpcs", "ec2:DescribeSecurityGroups"]
        }
        "vpc-lattice:GetAccessLogSubscription" => &["logs:GetLogDelivery"],
        "vpc-lattice:CreateAccessLogSubscription" => &["logs:CreateLogDelivery"],
        "vpc-lattice:UpdateAccessLogSubscription" => &["logs:UpdateLogDelivery"],
        "vpc-lattice:DeleteAccessLogSubscription" => &["logs:DeleteLogDelivery"],
        "globalaccelerator:AddEndpoints" | "globalaccelerator:RemoveEndpoints" => {
            &["globalaccelerator:UpdateEndpointGroup"]
        }
        // Unknown, and likely: RAM shares a resource by giving it a policy.
        "ram:AssociateResourceShare" => &["vpc-lattice:PutResourcePolicy"],
        _ => &[],
    }
}
