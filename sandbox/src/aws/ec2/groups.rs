//! Security groups.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::filters::Listing;
use super::rules::{self, Peer, Rule};
use super::tags::{self, Tags};
use super::{CLUSTER_SECURITY_GROUP, DEFAULT_SECURITY_GROUP, Ec2, listed, refusal};
use crate::aws::api::{Context, Reply};
use crate::aws::elb::Elb;
use crate::aws::input::Input;
use crate::aws::{ACCOUNT, ApiError, CLUSTER, REGION, VPC};

const LISTING: Listing = Listing {
    member: "securityGroupInfo",
    ids: ("GroupId", "groupId"),
    not_found: "InvalidGroup.NotFound",
    filters: &[
        ("group-id", "groupId"),
        ("group-name", "groupName"),
        ("description", "groupDescription"),
        ("owner-id", "ownerId"),
        ("vpc-id", "vpcId"),
        ("ip-permission.cidr", "ipPermissions.ipRanges.cidrIp"),
        ("ip-permission.from-port", "ipPermissions.fromPort"),
        ("ip-permission.to-port", "ipPermissions.toPort"),
        ("ip-permission.protocol", "ipPermissions.ipProtocol"),
        ("ip-permission.group-id", "ipPermissions.groups.groupId"),
    ],
};

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Group {
    name: String,
    description: String,
    pub tags: Tags,
    /// By id.
    pub rules: BTreeMap<String, Rule>,
}

impl Group {
    /// A new group lets everything out and nothing in.
    fn new(id: &str, name: &str, description: &str) -> Group {
        let egress = (id.replacen("sg-0", "sgr-e", 1), Rule::for_all_traffic(true, Peer::Ipv4("0.0.0.0/0".to_owned())));
        Group { name: name.to_owned(), description: description.to_owned(), tags: Tags::new(), rules: [egress].into() }
    }

    fn render(&self, id: &str) -> Value {
        json!({
            "groupId": id,
            "securityGroupArn": arn(id),
            "groupName": self.name,
            "groupDescription": self.description,
            "ownerId": ACCOUNT,
            "vpcId": VPC,
            "ipPermissions": rules::permissions(self.rules.values().filter(|rule| !rule.is_egress)),
            "ipPermissionsEgress": rules::permissions(self.rules.values().filter(|rule| rule.is_egress)),
            "tagSet": tags::render(&self.tags),
        })
    }
}

/// Those that come with a VPC and a cluster. Each lets in its own members.
pub fn initial() -> BTreeMap<String, Group> {
    let default = Group::new(DEFAULT_SECURITY_GROUP, "default", "default VPC security group");
    let mut cluster = Group::new(CLUSTER_SECURITY_GROUP, &format!("eks-cluster-sg-{CLUSTER}"), "Created by EKS");
    cluster.tags.insert(format!("kubernetes.io/cluster/{CLUSTER}"), "owned".to_owned());
    let opened = [(DEFAULT_SECURITY_GROUP, default), (CLUSTER_SECURITY_GROUP, cluster)].map(|(id, mut group)| {
        group.rules.insert(id.replacen("sg-0", "sgr-f", 1), Rule::for_all_traffic(false, Peer::Group(id.to_owned())));
        (id.to_owned(), group)
    });
    opened.into()
}

impl Ec2 {
    pub(super) fn group_mut(&mut self, id: &str) -> Result<&mut Group, ApiError> {
        if !id.starts_with("sg-") {
            return Err(refusal("InvalidGroupId.Malformed", format!("Invalid id: \"{id}\" (expecting \"sg-...\")")));
        }
        let absent = || refusal(LISTING.not_found, format!("The security group '{id}' does not exist"));
        self.groups.get_mut(id).ok_or_else(absent)
    }

    pub(super) fn describe_groups(&self, context: &Context) -> Reply {
        if context.input.has("GroupName") {
            return Err(refusal("VPCIdNotSpecified", "No default VPC for this user"));
        }
        LISTING.describe(context, self.groups.iter().map(|(id, group)| group.render(id)))
    }

    pub(super) fn create_group(&mut self, input: Input) -> Reply {
        let name = input.present("GroupName", input.text("GroupName", 1..=255)?)?;
        input.ensure(!name.starts_with("sg-"), "GroupName", "must not start with sg-")?;
        let description = input.present("GroupDescription", input.text("GroupDescription", 1..=255)?)?;
        match input.optional::<&str>("VpcId")? {
            Some(VPC) => {}
            Some(other) => {
                return Err(refusal("InvalidVpcID.NotFound", format!("The vpc ID '{other}' does not exist")));
            }
            None => return Err(refusal("VPCIdNotSpecified", "No default VPC for this user")),
        }
        if self.groups.values().any(|other| other.name.eq_ignore_ascii_case(name)) {
            let message = format!("The security group '{name}' already exists for VPC '{VPC}'");
            return Err(refusal("InvalidGroup.Duplicate", message));
        }
        let id = format!("sg-0{}", self.mint.hex());
        let mut group = Group::new(&id, name, description);
        for specification in listed(input, "TagSpecification")? {
            let is_for_group = specification.value["ResourceType"] == "security-group";
            specification.ensure(is_for_group, "ResourceType", "must be security-group")?;
            tags::add(&mut group.tags, specification)?;
        }
        let reply =
            json!({"return": true, "groupId": id, "securityGroupArn": arn(&id), "tagSet": tags::render(&group.tags)});
        self.groups.insert(id, group);
        Ok(reply)
    }

    pub(super) fn delete_group(&mut self, input: Input, elb: &Elb) -> Reply {
        let id: String = input.required("GroupId")?;
        self.group_mut(&id)?;
        if id == DEFAULT_SECURITY_GROUP {
            return Err(refusal("CannotDelete", "The default security group cannot be deleted by a user"));
        }
        self.groups.remove(&id);
        let peer = Peer::Group(id.clone());
        let is_named = self.groups.values().flat_map(|group| group.rules.values()).any(|rule| rule.peer == peer);
        if is_named || id == CLUSTER_SECURITY_GROUP || elb.all().any(|it| it.security_groups.contains(&id)) {
            return Err(refusal("DependencyViolation", format!("resource {id} has a dependent object")));
        }
        Ok(json!({"return": true, "groupId": id}))
    }
}

fn arn(id: &str) -> String {
    format!("arn:aws:ec2:{REGION}:{ACCOUNT}:security-group/{id}")
}
