//! The IAM actions that a call needs, including those that the service performs on the caller's behalf.

use super::Call;

const LOG_GROUP: &[&str] = &["logs:DescribeLogGroups", "logs:DescribeResourcePolicies", "logs:PutResourcePolicy"];

impl Call {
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
