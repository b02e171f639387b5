//! The console's helpers for load balancers and security groups. Resources are JSON, as the APIs describe them.
//!
//! A `stack` is the value of the controller's stack tag: `namespace/name`, or the name of an Ingress group.

use serde_json::{Value, json};

use super::accelerator::{all_pages, items};
use super::{Console, expect, only};
use crate::aws::{ApiError, without_nulls};

const ELB: &str = "elasticloadbalancing";
/// The member that holds a resource's own ARN, and the noun in its calls. A child has its parent's ARN too.
const KINDS: [(&str, &str); 4] = [
    ("RuleArn", "Rule"),
    ("ListenerArn", "Listener"),
    ("TargetGroupArn", "TargetGroup"),
    ("LoadBalancerArn", "LoadBalancer"),
];

impl Console {
    pub fn try_elb(&self, operation: &str, input: Value) -> Result<Value, ApiError> {
        self.aws.call(self.caller, ELB, operation, without_nulls(input))
    }

    #[track_caller]
    pub fn elb(&self, operation: &str, input: Value) -> Value {
        expect(operation, self.try_elb(operation, input))
    }

    /// Makes a call on `resource`, whose ARN is filled in.
    #[track_caller]
    pub fn elb_on(&self, operation: &str, resource: &Value, mut input: Value) -> Value {
        let (member, _) = kind_of(resource);
        input[member] = resource[member].clone();
        self.elb(operation, input)
    }

    /// Members have the names of the wire, such as `Filter` and `securityGroupInfo`.
    pub fn try_ec2(&self, operation: &str, input: Value) -> Result<Value, ApiError> {
        self.aws.call(self.caller, "ec2", operation, without_nulls(input))
    }

    #[track_caller]
    pub fn ec2(&self, operation: &str, input: Value) -> Value {
        expect(operation, self.try_ec2(operation, input))
    }

    /// The ARN of a new certificate.
    pub fn new_certificate(&self, domain: &str) -> Value {
        let reply = self.aws.call(self.caller, "acm", "RequestCertificate", json!({"DomainName": domain}));
        expect("RequestCertificate", reply)["CertificateArn"].take()
    }

    pub fn find_load_balancer(&self, stack: &str) -> Option<Value> {
        self.elb_list("LoadBalancers", json!({})).into_iter().find(|it| tracked(&self.elb_tags(it), "stack") == stack)
    }

    #[track_caller]
    pub fn load_balancer(&self, stack: &str) -> Value {
        self.find_load_balancer(stack).unwrap_or_else(|| panic!("expected a load balancer for {stack}"))
    }

    pub fn elb_listeners(&self, balancer: &Value) -> Vec<Value> {
        self.elb_list("Listeners", json!({"LoadBalancerArn": balancer["LoadBalancerArn"]}))
    }

    #[track_caller]
    pub fn elb_listener(&self, stack: &str, port: u16) -> Value {
        only(self.elb_listeners(&self.load_balancer(stack)), "Port", port)
    }

    /// In order of priority, without the default rule.
    pub fn elb_rules(&self, listener: &Value) -> Vec<Value> {
        let mut rules = self.elb_list("Rules", json!({"ListenerArn": listener["ListenerArn"]}));
        rules.retain(|rule| rule["IsDefault"] != true);
        rules
    }

    /// The first rule that has `path` among its patterns.
    #[track_caller]
    pub fn elb_rule(&self, stack: &str, port: u16, path: &str) -> Value {
        let has_path = |condition: &Value| items(&condition["PathPatternConfig"]["Values"]).any(|it| it == path);
        let mut rules = self.elb_rules(&self.elb_listener(stack, port)).into_iter();
        rules.find(|rule| items(&rule["Conditions"]).any(has_path)).unwrap_or_else(|| panic!("no rule for {path}"))
    }

    /// Those with the stack's tag, whether or not anything forwards to them, each with its resource tag.
    pub fn elb_target_groups(&self, stack: &str) -> Vec<(String, Value)> {
        let tagged = self.elb_list("TargetGroups", json!({})).into_iter().map(|group| (self.elb_tags(&group), group));
        let own = tagged.filter(|(tags, _)| tracked(tags, "stack") == stack);
        own.map(|(tags, group)| (tracked(&tags, "resource").to_owned(), group)).collect()
    }

    /// `backend` is `service:port`.
    #[track_caller]
    pub fn elb_target_group(&self, stack: &str, backend: &str) -> Value {
        let mut groups = self.elb_target_groups(stack);
        groups.retain(|(resource, _)| resource.ends_with(backend));
        assert_eq!(groups.len(), 1, "expected one target group for {backend} in {stack}");
        groups.remove(0).1
    }

    /// The sorted ids of the targets that are not draining.
    pub fn elb_targets(&self, group: &Value) -> Vec<String> {
        let reply = self.elb_on("DescribeTargetHealth", group, json!({}));
        let staying = items(&reply["TargetHealthDescriptions"]).filter(|it| it["TargetHealth"]["State"] != "draining");
        let mut ids = Vec::from_iter(staying.filter_map(|it| it["Target"]["Id"].as_str().map(str::to_owned)));
        ids.sort();
        ids
    }

    /// As a map.
    pub fn elb_tags(&self, resource: &Value) -> Value {
        let reply = self.elb("DescribeTags", json!({"ResourceArns": [resource[kind_of(resource).0]]}));
        as_map(&reply["TagDescriptions"][0]["Tags"], ["Key", "Value"])
    }

    /// Of a load balancer, a listener or a target group, as a map.
    pub fn elb_attributes(&self, resource: &Value) -> Value {
        let reply = self.elb_on(&format!("Describe{}Attributes", kind_of(resource).1), resource, json!({}));
        as_map(&reply["Attributes"], ["Key", "Value"])
    }

    #[track_caller]
    pub fn set_elb_attribute(&self, resource: &Value, key: &str, value: &str) {
        let operation = format!("Modify{}Attributes", kind_of(resource).1);
        self.elb_on(&operation, resource, json!({"Attributes": [{"Key": key, "Value": value}]}));
    }

    /// Those that have all these tags.
    pub fn security_groups_tagged(&self, tags: &[(&str, &str)]) -> Vec<Value> {
        let filters = tags.iter().map(|(key, value)| json!({"Name": format!("tag:{key}"), "Value": [value]}));
        let reply = self.ec2("DescribeSecurityGroups", json!({"Filter": Vec::from_iter(filters)}));
        items(&reply["securityGroupInfo"]).cloned().collect()
    }

    /// The one that the controller made for this stack alone.
    #[track_caller]
    pub fn managed_security_group(&self, stack: &str) -> Value {
        let mut all = self.security_groups_tagged(&[]).into_iter();
        let found = all.find(|group| tracked(&as_map(&group["tagSet"], ["key", "value"]), "stack") == stack);
        found.unwrap_or_else(|| panic!("expected a security group for {stack}"))
    }

    /// The one that all of a cluster's load balancers share.
    #[track_caller]
    pub fn backend_security_group(&self) -> Value {
        let found = self.security_groups_tagged(&[("elbv2.k8s.aws/resource", "backend-sg")]).pop();
        found.unwrap_or_else(|| panic!("expected a backend security group"))
    }

    /// `operation` authorizes or revokes, ingress or egress. `port` is of TCP, and `None` is all traffic.
    #[track_caller]
    pub fn edit_security_group(&self, operation: &str, group: &Value, port: Option<u16>, block: &str) -> Value {
        let protocol = if port.is_some() { "tcp" } else { "-1" };
        let rule = json!({"IpProtocol": protocol, "FromPort": port, "ToPort": port, "IpRanges": [{"CidrIp": block}]});
        self.ec2(operation, json!({"GroupId": group["groupId"], "IpPermissions": [rule]}))
    }

    pub(crate) fn elb_list(&self, plural: &str, input: Value) -> Vec<Value> {
        all_pages(plural, ["Marker", "NextMarker"], input, |input| self.try_elb(&format!("Describe{plural}"), input))
    }
}

fn kind_of(resource: &Value) -> (&'static str, &'static str) {
    KINDS.into_iter().find(|(member, _)| resource[member].is_string()).unwrap_or(KINDS[3])
}

fn as_map(pairs: &Value, [key, value]: [&str; 2]) -> Value {
    items(pairs).map(|pair| (pair[key].as_str().unwrap_or_default(), pair[value].clone())).collect()
}

/// The value of the controller's `stack` or `resource` tag, whichever kind of owner it is for.
fn tracked<'a>(tags: &'a Value, name: &str) -> &'a str {
    let prefixes = ["ingress.k8s.aws", "service.k8s.aws", "gateway.k8s.aws.alb", "gateway.k8s.aws.nlb"];
    prefixes.into_iter().find_map(|prefix| tags[format!("{prefix}/{name}")].as_str()).unwrap_or_default()
}
