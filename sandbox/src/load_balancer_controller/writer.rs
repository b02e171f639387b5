//! Makes an owner's load balancer and target groups match a blueprint. What the blueprint does not name is left alone.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::blueprint::{Blueprint, Group, Pairs};
use super::owners::Owner;
use super::{items, text};
use crate::aws::{ApiError, SUBNETS, VPC, without_nulls};
use crate::console::Console;

pub const CLUSTER_TAG: &str = "elbv2.k8s.aws/cluster";

pub struct Writer<'a> {
    pub aws: Console,
    pub cluster: &'a str,
    pub owner: &'a Owner,
}

impl Writer<'_> {
    /// Returns the load balancer's DNS name.
    pub fn build(&self, blueprint: &Blueprint) -> Result<Value, ApiError> {
        let security_groups = self.put_security_groups(blueprint)?;
        let mut stale = self.own("TargetGroups", "TargetGroupArn")?;
        let mut arns = BTreeMap::new();
        for (resource, group) in &blueprint.groups {
            let found = stale.extract_if(.., |it| it["TargetGroupName"] == group.identity["Name"]).next();
            arns.insert(resource.as_str(), self.put_group(resource, group, found)?);
        }
        let balancer = self.put_balancer(blueprint, security_groups)?;
        self.put_listeners(&balancer["LoadBalancerArn"], blueprint, &arns)?;
        self.delete("TargetGroup", &stale)?;
        Ok(balancer["DNSName"].clone())
    }

    pub fn remove(&self) -> Result<(), ApiError> {
        self.delete("LoadBalancer", &self.own("LoadBalancers", "LoadBalancerArn")?)?;
        self.delete("TargetGroup", &self.own("TargetGroups", "TargetGroupArn")?)?;
        self.delete_security_group()
    }

    fn put_group(&self, resource: &str, group: &Group, found: Option<Value>) -> Result<Value, ApiError> {
        let found = match found {
            Some(found) => found,
            None => {
                let more = json!({"VpcId": VPC, "Tags": self.tags(resource)});
                self.create("TargetGroup", joined(&joined(&group.identity, &group.health_check), &more))?
            }
        };
        let subject = json!({"TargetGroupArn": found["TargetGroupArn"]});
        self.put("ModifyTargetGroup", &subject, &found, &group.health_check)?;
        self.put_attributes("TargetGroup", &subject, &group.attributes)?;
        Ok(found["TargetGroupArn"].clone())
    }

    fn put_balancer(&self, blueprint: &Blueprint, security_groups: Vec<Value>) -> Result<Value, ApiError> {
        let mut others = self.own("LoadBalancers", "LoadBalancerArn")?;
        let found = others.extract_if(.., |it| it["LoadBalancerName"] == blueprint.name).next();
        self.delete("LoadBalancer", &others)?;
        let usual = SUBNETS.iter().filter(|subnet| subnet.is_public != blueprint.is_internal).map(|subnet| subnet.id);
        let input = json!({
            "Name": blueprint.name,
            "Type": if self.owner.is_ingress { "application" } else { "network" },
            "Scheme": if blueprint.is_internal { "internal" } else { "internet-facing" },
            "IpAddressType": blueprint.ip_address_type,
            "Subnets": if blueprint.subnets.is_empty() { usual.collect() } else { json!(blueprint.subnets) },
            "SecurityGroups": security_groups,
            "Tags": self.tags("LoadBalancer"),
        });
        let mut found = found.map_or_else(|| self.create("LoadBalancer", input.clone()), Ok)?;
        found["Subnets"] = items(&found["AvailabilityZones"]).iter().map(|zone| zone["SubnetId"].clone()).collect();

        let subject = json!({"LoadBalancerArn": found["LoadBalancerArn"]});
        let named_subnets = (!blueprint.subnets.is_empty()).then_some("Subnets");
        for member in ["SecurityGroups", "IpAddressType"].into_iter().chain(named_subnets) {
            self.put(&format!("Set{member}"), &subject, &found, &json!({member: input[member]}))?;
        }
        self.put_attributes("LoadBalancer", &subject, &blueprint.attributes)?;
        Ok(found)
    }

    /// Calls `operation` unless `found` has all that is `wanted`.
    pub fn put(&self, operation: &str, subject: &Value, found: &Value, wanted: &Value) -> Result<(), ApiError> {
        if covers(found, wanted) { Ok(()) } else { self.aws.try_elb(operation, joined(subject, wanted)).map(drop) }
    }

    pub fn put_attributes(&self, noun: &str, subject: &Value, wanted: &Pairs) -> Result<(), ApiError> {
        let found = self.aws.try_elb(&format!("Describe{noun}Attributes"), subject.clone())?;
        let wanted = wanted.iter().map(|(key, value)| json!({"Key": key, "Value": value}));
        let differing = Vec::from_iter(wanted.filter(|it| !items(&found["Attributes"]).contains(it)));
        if !differing.is_empty() {
            self.aws.try_elb(&format!("Modify{noun}Attributes"), joined(subject, &json!({"Attributes": differing})))?;
        }
        Ok(())
    }

    pub fn create(&self, noun: &str, input: Value) -> Result<Value, ApiError> {
        Ok(self.aws.try_elb(&format!("Create{noun}"), input)?[format!("{noun}s")][0].take())
    }

    pub fn delete(&self, noun: &str, resources: &[Value]) -> Result<(), ApiError> {
        let (operation, member) = (format!("Delete{noun}"), format!("{noun}Arn"));
        resources.iter().try_for_each(|it| self.aws.try_elb(&operation, json!({&member: it[&member]})).map(drop))
    }

    /// The first two say whose it is.
    pub fn tags(&self, resource: &str) -> [Value; 3] {
        let prefix = self.owner.prefix();
        [
            json!({"Key": CLUSTER_TAG, "Value": self.cluster}),
            json!({"Key": format!("{prefix}/stack"), "Value": self.owner.stack}),
            json!({"Key": format!("{prefix}/resource"), "Value": resource}),
        ]
    }

    pub fn list(&self, operation: &str, member: &str, mut input: Value) -> Result<Vec<Value>, ApiError> {
        let mut all = Vec::new();
        loop {
            let mut page = self.aws.try_elb(operation, input.clone())?;
            all.extend_from_slice(items(&page[member]));
            match page["NextMarker"].take() {
                Value::Null => return Ok(all),
                marker => input["Marker"] = marker,
            }
        }
    }

    fn own(&self, plural: &str, arn: &str) -> Result<Vec<Value>, ApiError> {
        let (mut own, tags) = (Vec::new(), self.tags(""));
        for batch in self.list(&format!("Describe{plural}"), plural, json!({}))?.chunks(20) {
            let arns = Vec::from_iter(batch.iter().map(|it| text(&it[arn])));
            let reply = self.aws.try_elb("DescribeTags", json!({"ResourceArns": arns}))?;
            let tagged = items(&reply["TagDescriptions"]).iter();
            for described in tagged.filter(|it| tags[..2].iter().all(|tag| items(&it["Tags"]).contains(tag))) {
                own.extend(batch.iter().find(|it| it[arn] == described["ResourceArn"]).cloned());
            }
        }
        Ok(own)
    }
}

/// Whether `found` has each member that is `wanted` and not null. Lists must have the same items, in any order.
pub fn covers(found: &Value, wanted: &Value) -> bool {
    match wanted {
        Value::Null => true,
        Value::Object(members) => members.iter().all(|(name, member)| covers(&found[name], member)),
        Value::Array(wanted) => {
            let found = items(found);
            found.len() == wanted.len() && wanted.iter().all(|item| found.iter().any(|it| covers(it, item)))
        }
        scalar => found == scalar,
    }
}

pub fn joined(base: &Value, more: &Value) -> Value {
    let mut joined = base.clone();
    json_patch::merge(&mut joined, &without_nulls(more.clone()));
    joined
}
