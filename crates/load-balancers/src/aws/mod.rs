//! The reads from Elastic Load Balancing and EC2. There is no write.

mod query;

use std::collections::BTreeMap;

use futures::{future::try_join_all, try_join};
use serde_json::Value;
use undrift_core::failure::{FailureKind, Result, Tolerate};
use undrift_platform::aws::SdkConfig;

use self::query::Client;
use crate::{
    fields::{self, EGRESS, INGRESS, items, text},
    objects::tag,
    part::{Fields, Part, PartKind},
};

pub type Tags = BTreeMap<String, String>;

/// The most that DescribeTags takes.
const ARNS_IN_A_CALL: usize = 20;

/// Of a target group.
#[derive(Clone, Copy, PartialEq)]
pub enum Health {
    MayServe,
    NoHealthyTarget,
    Gone,
}

pub struct Api {
    balancing: Client,
    ec2: Client,
}

fn one(name: &str, value: &str) -> Vec<(String, String)> {
    vec![(name.to_owned(), value.to_owned())]
}

fn numbered<'a>(name: &str, values: impl IntoIterator<Item = &'a str>) -> Vec<(String, String)> {
    (1..).zip(values).map(|(number, value)| (format!("{name}.{number}"), value.to_owned())).collect()
}

fn tags_in(list: &Value) -> Tags {
    items(list).map(|it| (text(&it["key"]).to_owned(), text(&it["value"]).to_owned())).collect()
}

impl Api {
    pub fn new(config: &SdkConfig) -> Self {
        let balancing = Client::new(config, "elasticloadbalancing", "2015-12-01");
        Self { balancing, ec2: Client::new(config, "ec2", "2016-11-15") }
    }

    /// Every page of the list that the reply has as `member`.
    async fn list(&self, action: &'static str, member: &str, given: Vec<(String, String)>) -> Result<Vec<Value>> {
        let (mut all, mut parameters) = (Vec::new(), given.clone());
        loop {
            let page = self.balancing.call(action, &parameters).await?;
            all.extend(items(&page[member]).cloned());
            let Some(marker) = page["nextMarker"].as_str() else { return Ok(all) };
            parameters = [given.clone(), one("Marker", marker)].concat();
        }
    }

    pub async fn load_balancers(&self) -> Result<Vec<Value>> {
        self.list("DescribeLoadBalancers", "loadBalancers", Vec::new()).await
    }

    /// `None` if it does not exist.
    pub async fn load_balancer(&self, arn: &str) -> Result<Option<Value>> {
        let found = self.list("DescribeLoadBalancers", "loadBalancers", numbered("LoadBalancerArns.member", [arn]));
        Ok(found.await.tolerate(FailureKind::NotFound)?.and_then(|mut all| all.pop()))
    }

    /// Of a load balancer, a target group or a security group. `None` if it does not exist.
    pub async fn tags(&self, id: &str) -> Result<Option<Tags>> {
        match id.starts_with("arn:") {
            true => Ok(self.tags_by_arn(&[id]).await.tolerate(FailureKind::NotFound)?.and_then(|mut it| it.remove(id))),
            false => Ok(self.describe_security_groups(&[id]).await?.first().map(|group| tags_in(&group["tagSet"]))),
        }
    }

    async fn tags_by_arn(&self, arns: &[&str]) -> Result<BTreeMap<String, Tags>> {
        let read = |arns: &[&str]| {
            self.list("DescribeTags", "tagDescriptions", numbered("ResourceArns.member", arns.to_vec()))
        };
        let all = try_join_all(arns.chunks(ARNS_IN_A_CALL).map(read)).await?.concat();
        Ok(all.iter().map(|it| (text(&it["resourceArn"]).to_owned(), tags_in(&it["tags"]))).collect())
    }

    async fn attributes(&self, action: &'static str, member: &str, arn: &str) -> Result<Fields> {
        Ok(fields::attributes(&self.balancing.call(action, &one(member, arn)).await?))
    }

    /// The whole of a load balancer that Describe has given as `item`, and its tags. Groups of others are left out.
    pub async fn parts(&self, item: &Value) -> Result<(Part, Tags)> {
        let arn = text(&item["loadBalancerArn"]);
        let ids = Vec::from_iter(items(&item["securityGroups"]).map(text));
        let (attributes, listeners, (target_groups, tags), security_groups) = try_join!(
            self.attributes("DescribeLoadBalancerAttributes", "LoadBalancerArn", arn),
            self.listeners(arn),
            self.target_groups(arn),
            self.security_groups(&ids),
        )?;
        let mut part = Part::new(PartKind::LoadBalancer, arn, fields::of(PartKind::LoadBalancer, item));
        part.fields.extend(attributes);
        (part.name, part.children) =
            (text(&item["dNSName"]).to_owned(), [listeners, target_groups, security_groups].concat());
        // AWS lists in no fixed order, and the stored tree must not change with it.
        part.children.sort_by_key(Part::label);
        Ok((part, tags))
    }

    async fn listeners(&self, load_balancer: &str) -> Result<Vec<Part>> {
        let all = self.list("DescribeListeners", "listeners", one("LoadBalancerArn", load_balancer)).await?;
        try_join_all(all.iter().map(|item| self.listener(item))).await
    }

    async fn listener(&self, item: &Value) -> Result<Part> {
        let (arn, protocol) = (text(&item["listenerArn"]), text(&item["protocol"]));
        let list_if = async |is_possible: bool, action, member| match is_possible {
            true => self.list(action, member, one("ListenerArn", arn)).await,
            false => Ok(Vec::new()),
        };
        // As the controller has it, a TLS listener has no attributes.
        let attributes = async {
            match protocol != "TLS" {
                true => self.attributes("DescribeListenerAttributes", "ListenerArn", arn).await,
                false => Ok(Fields::new()),
            }
        };
        let (attributes, rules, certificates) = try_join!(
            attributes,
            list_if(protocol.starts_with("HTTP"), "DescribeRules", "rules"),
            list_if(["HTTPS", "TLS"].contains(&protocol), "DescribeListenerCertificates", "certificates"),
        )?;
        let mut part = Part::new(PartKind::Listener, arn, fields::of(PartKind::Listener, item));
        part.fields.extend(attributes);
        part.fields.extend(fields::certificates(&serde_json::json!({"certificates": certificates})));
        let rule = |it: &Value| Part::new(PartKind::Rule, text(&it["ruleArn"]), fields::of(PartKind::Rule, it));
        part.children = rules.iter().filter(|it| it["isDefault"] != "true").map(rule).collect();
        part.children.sort_by_key(Part::label);
        Ok(part)
    }

    /// Also gives the load balancer's tags, which the same call can read.
    async fn target_groups(&self, load_balancer: &str) -> Result<(Vec<Part>, Tags)> {
        let all = self.list("DescribeTargetGroups", "targetGroups", one("LoadBalancerArn", load_balancer)).await?;
        let arns = Vec::from_iter(all.iter().map(|it| text(&it["targetGroupArn"])).chain([load_balancer]));
        let mut tags = self.tags_by_arn(&arns).await?;
        let is_the_controllers =
            |item: &&Value| tags.get(text(&item["targetGroupArn"])).is_some_and(|it| it.contains_key(tag::CLUSTER));
        let groups = try_join_all(all.iter().filter(is_the_controllers).map(|item| self.target_group(item))).await?;
        Ok((groups, tags.remove(load_balancer).unwrap_or_default()))
    }

    async fn target_group(&self, item: &Value) -> Result<Part> {
        let (arn, name) = (text(&item["targetGroupArn"]), text(&item["targetGroupName"]).to_owned());
        let mut fields = self.attributes("DescribeTargetGroupAttributes", "TargetGroupArn", arn).await?;
        fields.extend(fields::of(PartKind::TargetGroup, item));
        Ok(Part { name, ..Part::new(PartKind::TargetGroup, arn, fields) })
    }

    /// A group that no longer belongs to its load balancer, as it is now. `None` if it does not exist.
    pub async fn detached(&self, group: &Part) -> Result<Option<Part>> {
        if group.kind != PartKind::TargetGroup {
            return Ok(self.security_groups(&[&group.id]).await?.pop());
        }
        let read = async {
            let own = numbered("TargetGroupArns.member", [group.id.as_str()]);
            let all = self.list("DescribeTargetGroups", "targetGroups", own).await?;
            try_join_all(all.iter().map(|item| self.target_group(item))).await
        };
        Ok(read.await.tolerate(FailureKind::NotFound)?.and_then(|mut all| all.pop()))
    }

    /// A filter, unlike a list of ids, does not fail for a group that is gone.
    async fn describe_security_groups(&self, ids: &[&str]) -> Result<Vec<Value>> {
        if ids.is_empty() {
            return Ok(Vec::new());
        }
        let filter = [one("Filter.1.Name", "group-id"), numbered("Filter.1.Value", ids.to_vec())].concat();
        Ok(items(&self.ec2.call("DescribeSecurityGroups", &filter).await?["securityGroupInfo"]).cloned().collect())
    }

    async fn security_groups(&self, ids: &[&str]) -> Result<Vec<Part>> {
        let part = |item: &Value| {
            let tags = Some(tags_in(&item["tagSet"])).filter(|tags| tags.contains_key(tag::CLUSTER))?;
            let kind =
                if tag::owner(&tags).is_some() { PartKind::SecurityGroup } else { PartKind::SharedSecurityGroup };
            let mut fields = fields::permissions(INGRESS, &item["ipPermissions"]);
            fields.extend(fields::permissions(EGRESS, &item["ipPermissionsEgress"]));
            Some(Part { name: text(&item["groupName"]).to_owned(), ..Part::new(kind, text(&item["groupId"]), fields) })
        };
        Ok(self.describe_security_groups(ids).await?.iter().filter_map(part).collect())
    }

    pub async fn health(&self, group: &str) -> Result<Health> {
        let reading = self.list("DescribeTargetHealth", "targetHealthDescriptions", one("TargetGroupArn", group));
        // The targets of a group that no rule uses are not checked, and may well be healthy.
        let is_out = |it: &Value| {
            let health = &it["targetHealth"];
            ["unhealthy", "draining", "unhealthy.draining"].contains(&text(&health["state"]))
                || health["reason"] == "Target.InvalidState"
        };
        Ok(match reading.await.tolerate(FailureKind::NotFound)? {
            None => Health::Gone,
            Some(targets) if targets.iter().all(is_out) => Health::NoHealthyTarget,
            Some(_) => Health::MayServe,
        })
    }
}
