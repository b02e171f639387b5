//! The rules of a security group. A rule has one peer, and a permission is the rules that share a protocol and ports.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::collections::BTreeMap;

use super::filters::Listing;
use super::{Ec2, listed, refusal};
use crate::aws::api::{Context, Reply};
use crate::aws::input::Input;
use crate::aws::{ACCOUNT, ApiError, REGION};

/// In each direction.
const MOST_RULES: usize = 60;
const LISTING: Listing = Listing {
    member: "securityGroupRuleSet",
    ids: ("SecurityGroupRuleId", "securityGroupRuleId"),
    not_found: "InvalidSecurityGroupRuleId.NotFound",
    filters: &[("group-id", "groupId"), ("security-group-rule-id", "securityGroupRuleId")],
};

/// A kind of peer: its list in a permission, its member there, and its member in a single rule.
type PeerKind = (&'static str, &'static str, &'static str, fn(String) -> Peer);

const PEER_KINDS: [PeerKind; 4] = [
    ("IpRanges", "CidrIp", "CidrIpv4", Peer::Ipv4),
    ("Ipv6Ranges", "CidrIpv6", "CidrIpv6", Peer::Ipv6),
    ("PrefixListIds", "PrefixListId", "PrefixListId", Peer::PrefixList),
    ("Groups", "GroupId", "ReferencedGroupId", Peer::Group),
];

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Peer {
    Ipv4(String),
    Ipv6(String),
    PrefixList(String),
    Group(String),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Rule {
    pub is_egress: bool,
    protocol: String,
    /// For ICMP, the type and the code.
    ports: Option<(i32, i32)>,
    pub peer: Peer,
    description: Option<String>,
}

impl Rule {
    pub fn for_all_traffic(is_egress: bool, peer: Peer) -> Rule {
        Rule { is_egress, protocol: "-1".to_owned(), ports: None, peer, description: None }
    }

    fn read(traffic: Input, is_egress: bool, mut peer: Peer, description: Option<&str>) -> Result<Rule, ApiError> {
        let given = traffic.required::<&str>("IpProtocol")?.to_lowercase();
        let protocol = match given.as_str() {
            "6" => "tcp",
            "17" => "udp",
            "1" => "icmp",
            "58" => "icmpv6",
            "all" => "-1",
            named @ ("tcp" | "udp" | "icmp" | "icmpv6" | "-1") => named,
            number if number.parse::<u8>().is_ok() => number,
            _ => return Err(traffic.invalid("IpProtocol", "is not a protocol")),
        };
        let ports = match protocol {
            "tcp" | "udp" => {
                let (from, to): (u16, u16) = (traffic.required("FromPort")?, traffic.required("ToPort")?);
                traffic.ensure(from <= to, "ToPort", "must not be below FromPort")?;
                Some((from.into(), to.into()))
            }
            "icmp" | "icmpv6" => {
                Some((traffic.optional("FromPort")?.unwrap_or(-1), traffic.optional("ToPort")?.unwrap_or(-1)))
            }
            _ => None,
        };
        let is_ipv6 = matches!(peer, Peer::Ipv6(_));
        if let Peer::Ipv4(block) | Peer::Ipv6(block) = &mut peer {
            let range = block.parse::<ipnet::IpNet>().ok().filter(|it| it.addr().is_ipv6() == is_ipv6);
            // EC2 stores a range without its host bits.
            *block = range.ok_or_else(|| traffic.invalid("CidrIp", "is not a CIDR block"))?.trunc().to_string();
        }
        Ok(Rule { is_egress, protocol: protocol.to_owned(), ports, peer, description: description.map(str::to_owned) })
    }

    /// A description does not tell two rules apart.
    fn is(&self, other: &Rule) -> bool {
        (self.is_egress, &self.protocol, self.ports, &self.peer)
            == (other.is_egress, &other.protocol, other.ports, &other.peer)
    }

    fn render(&self, group: &str, id: &str) -> Value {
        let (from, to) = self.ports.unwrap_or((-1, -1));
        let (member, peer) = match &self.peer {
            Peer::Ipv4(block) => ("cidrIpv4", json!(block)),
            Peer::Ipv6(block) => ("cidrIpv6", json!(block)),
            Peer::PrefixList(id) => ("prefixListId", json!(id)),
            Peer::Group(id) => ("referencedGroupInfo", json!({"groupId": id, "userId": ACCOUNT})),
        };
        json!({
            "securityGroupRuleId": id,
            "securityGroupRuleArn": format!("arn:aws:ec2:{REGION}:{ACCOUNT}:security-group-rule/{id}"),
            "groupId": group,
            "groupOwnerId": ACCOUNT,
            "isEgress": self.is_egress,
            "ipProtocol": self.protocol,
            "fromPort": from,
            "toPort": to,
            "description": self.description,
            member: peer,
        })
    }
}

pub fn permissions<'a>(rules: impl Iterator<Item = &'a Rule>) -> Vec<Value> {
    let mut by_traffic = BTreeMap::new();
    for rule in rules {
        let permission = by_traffic.entry((&rule.protocol, rule.ports)).or_insert_with(|| {
            json!({
                "ipProtocol": rule.protocol,
                "fromPort": rule.ports.map(|(from, _)| from),
                "toPort": rule.ports.map(|(_, to)| to),
                "groups": [],
                "ipRanges": [],
                "ipv6Ranges": [],
                "prefixListIds": [],
            })
        });
        let (list, mut peer) = match &rule.peer {
            Peer::Ipv4(block) => ("ipRanges", json!({"cidrIp": block})),
            Peer::Ipv6(block) => ("ipv6Ranges", json!({"cidrIpv6": block})),
            Peer::PrefixList(id) => ("prefixListIds", json!({"prefixListId": id})),
            Peer::Group(id) => ("groups", json!({"groupId": id, "userId": ACCOUNT})),
        };
        peer["description"] = json!(rule.description);
        if let Value::Array(peers) = &mut permission[list] {
            peers.push(peer);
        }
    }
    by_traffic.into_values().collect()
}

impl Ec2 {
    pub(super) fn describe_rules(&self, context: &Context) -> Reply {
        let all = self.groups.iter().flat_map(|(group, it)| it.rules.iter().map(|(id, rule)| rule.render(group, id)));
        LISTING.describe(context, all)
    }

    pub(super) fn authorize(&mut self, input: Input, is_egress: bool) -> Reply {
        let (group, rules): (&str, _) = (input.required("GroupId")?, named_rules(input, is_egress)?);
        if rules.is_empty() {
            return Err(refusal("MissingParameter", "The request must contain a permission with a peer"));
        }
        let mut added = Vec::new();
        for rule in rules {
            let id = format!("sgr-0{}", self.mint.hex());
            added.push(rule.render(group, &id));
            self.put_rule(group, id, rule)?;
        }
        Ok(json!({"return": true, "securityGroupRuleSet": added}))
    }

    pub(super) fn revoke(&mut self, input: Input, is_egress: bool) -> Reply {
        let group: &str = input.required("GroupId")?;
        let (rules, mut ids) =
            (&mut self.group_mut(group)?.rules, input.or_default::<Vec<String>>("SecurityGroupRuleId")?);
        for named in named_rules(input, is_egress)? {
            let absent =
                || refusal("InvalidPermission.NotFound", "The specified rule does not exist in this security group.");
            ids.push(rules.iter().find(|(_, rule)| rule.is(&named)).ok_or_else(absent)?.0.clone());
        }
        if ids.is_empty() {
            return Err(refusal("MissingParameter", "The request must contain permissions or rule ids"));
        }
        let mut revoked = Vec::new();
        for id in ids {
            let rule = rules.remove(&id).filter(|rule| rule.is_egress == is_egress).ok_or_else(|| no_such_rule(&id))?;
            let mut rendered = rule.render(group, &id);
            // Here a group is named by its id alone.
            rendered["referencedGroupId"] = rendered["referencedGroupInfo"].take()["groupId"].take();
            revoked.push(rendered);
        }
        Ok(json!({"return": true, "revokedSecurityGroupRuleSet": revoked}))
    }

    pub(super) fn modify_rules(&mut self, input: Input) -> Reply {
        let group: &str = input.required("GroupId")?;
        for update in input.items("SecurityGroupRule", 1..=1000)? {
            let id: String = update.required("SecurityGroupRuleId")?;
            let old = self.group_mut(group)?.rules.remove(&id).ok_or_else(|| no_such_rule(&id))?;
            let new = update.present("SecurityGroupRule", update.nested("SecurityGroupRule")?)?;
            let mut peers = Vec::new();
            for (_, _, member, peer) in PEER_KINDS {
                peers.extend(new.optional(member)?.map(peer));
            }
            let is_same_kind = |peer: &Peer| std::mem::discriminant(peer) == std::mem::discriminant(&old.peer);
            let peer = peers.pop().filter(|peer| peers.is_empty() && is_same_kind(peer));
            let peer =
                peer.ok_or_else(|| new.invalid("SecurityGroupRule", "needs one peer, of the kind that it had"))?;
            self.put_rule(group, id, Rule::read(new, old.is_egress, peer, new.text("Description", 0..=255)?)?)?;
        }
        Ok(json!({"return": true}))
    }

    fn put_rule(&mut self, group: &str, id: String, rule: Rule) -> Result<(), ApiError> {
        if let Peer::Group(peer) = &rule.peer {
            self.group_mut(peer)?;
        }
        let rules = &mut self.group_mut(group)?.rules;
        if rules.values().any(|other| other.is(&rule)) {
            return Err(refusal("InvalidPermission.Duplicate", "the specified rule already exists"));
        }
        if rules.values().filter(|other| other.is_egress == rule.is_egress).count() >= MOST_RULES {
            return Err(refusal("RulesPerSecurityGroupLimitExceeded", "The group has as many rules as it can have"));
        }
        rules.insert(id, rule);
        Ok(())
    }
}

fn named_rules(input: Input, is_egress: bool) -> Result<Vec<Rule>, ApiError> {
    let mut rules = Vec::new();
    // One rule for ingress can be given without a list.
    if let Some(block) = input.optional("CidrIp")? {
        input.ensure(!is_egress && !input.has("IpPermissions"), "CidrIp", "must be in IpPermissions")?;
        rules.push(Rule::read(input, is_egress, Peer::Ipv4(block), None)?);
    }
    for permission in listed(input, "IpPermissions")? {
        for (list, member, _, peer) in PEER_KINDS {
            for item in listed(permission, list)? {
                let description = item.text("Description", 0..=255)?.filter(|text| !text.is_empty());
                rules.push(Rule::read(permission, is_egress, peer(item.required(member)?), description)?);
            }
        }
    }
    Ok(rules)
}

fn no_such_rule(id: &str) -> ApiError {
    refusal(LISTING.not_found, format!("The security group rule ID '{id}' does not exist"))
}
