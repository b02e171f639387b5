//! An owner's own security group, of which only the ingress is kept right, and the one that a cluster's owners share.

use serde_json::{Value, json};

use super::blueprint::{Blueprint, name};
use super::writer::{CLUSTER_TAG, Writer, covers};
use super::{items, text};
use crate::aws::{ApiError, VPC};

const MANAGED: &str = "ManagedLBSecurityGroup";

impl Writer<'_> {
    /// Returns the ids of both.
    pub fn put_security_groups(&self, blueprint: &Blueprint) -> Result<Vec<Value>, ApiError> {
        let shared_tags = [(CLUSTER_TAG, self.cluster), ("elbv2.k8s.aws/resource", "backend-sg")]
            .map(|(key, value)| json!({"Key": key, "Value": value}));
        let shared = self.provide(&name(&format!("traffic/{}", self.cluster), self.cluster), &shared_tags)?;
        let own_name = name(&self.owner.stack, &format!("{} {:?}", self.cluster, self.owner));
        let own = self.provide(&own_name, &self.tags(MANAGED))?;
        self.put_ingress(&own, blueprint)?;
        Ok(vec![own, shared])
    }

    pub fn delete_security_group(&self) -> Result<(), ApiError> {
        let Some(id) = self.find(&self.tags(MANAGED))? else { return Ok(()) };
        self.aws.try_ec2("DeleteSecurityGroup", json!({"GroupId": id})).map(drop)
    }

    fn put_ingress(&self, group: &Value, blueprint: &Blueprint) -> Result<(), ApiError> {
        let filter = json!({"Filter": [{"Name": "group-id", "Value": [group]}]});
        let described = self.aws.try_ec2("DescribeSecurityGroupRules", filter)?;
        let mut spare =
            Vec::from_iter(items(&described["securityGroupRuleSet"]).iter().filter(|it| it["isEgress"] == false));
        let mut missing = Vec::new();
        for (port, listener) in &blueprint.listeners {
            let protocol = if listener.protocol == "UDP" { "udp" } else { "tcp" };
            for source in &blueprint.sources {
                let wanted = json!({"ipProtocol": protocol, "fromPort": port, "toPort": port, "cidrIpv4": source});
                if spare.extract_if(.., |rule| covers(rule, &wanted)).next().is_none() {
                    let ranges = json!([{"CidrIp": source}]);
                    missing.push(json!({"IpProtocol": protocol, "FromPort": port, "ToPort": port, "IpRanges": ranges}));
                }
            }
        }
        if !spare.is_empty() {
            let ids = Vec::from_iter(spare.iter().map(|rule| &rule["securityGroupRuleId"]));
            self.aws.try_ec2("RevokeSecurityGroupIngress", json!({"GroupId": group, "SecurityGroupRuleId": ids}))?;
        }
        if !missing.is_empty() {
            self.aws.try_ec2("AuthorizeSecurityGroupIngress", json!({"GroupId": group, "IpPermissions": missing}))?;
        }
        Ok(())
    }

    fn provide(&self, name: &str, tags: &[Value]) -> Result<Value, ApiError> {
        if let Some(id) = self.find(tags)? {
            return Ok(id);
        }
        let input = json!({
            "GroupName": name,
            "GroupDescription": "Made by the sandbox's stand-in for the Load Balancer Controller",
            "VpcId": VPC,
            "TagSpecification": [{"ResourceType": "security-group", "Tag": tags}],
        });
        Ok(self.aws.try_ec2("CreateSecurityGroup", input)?["groupId"].take())
    }

    fn find(&self, tags: &[Value]) -> Result<Option<Value>, ApiError> {
        let filters =
            tags.iter().map(|tag| json!({"Name": format!("tag:{}", text(&tag["Key"])), "Value": [tag["Value"]]}));
        let reply = self.aws.try_ec2("DescribeSecurityGroups", json!({"Filter": Vec::from_iter(filters)}))?;
        Ok(reply["securityGroupInfo"][0].get("groupId").cloned())
    }
}
