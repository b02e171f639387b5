//! A load balancer.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::Pairs;
use super::listeners::Listener;
use crate::aws::clock::Time;
use crate::aws::ec2::{DEFAULT_SECURITY_GROUP, Subnet};
use crate::aws::{ACCOUNT, OTHER_ACCOUNT, VPC};

/// Its name, type and Region are those in its ARN.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct LoadBalancer {
    pub(super) arn: String,
    pub dns_name: String,
    pub internal: bool,
    pub dual_stack: bool,
    pub security_groups: Vec<String>,
    /// The protocol on each port.
    pub listeners: BTreeMap<u16, String>,
    /// The rest of each listener that a call has made or changed, by port.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) listener_settings: BTreeMap<u16, Listener>,
    #[serde(default, skip_serializing_if = "BTreeSet::is_empty")]
    pub(super) subnets: BTreeSet<String>,
    /// Those that have been set.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub(super) attributes: Pairs,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(super) rules_on_private_link: Option<String>,
    #[serde(skip)]
    pub(super) created: Time,
    #[serde(skip)]
    pub(super) active_at: Time,
}

#[derive(Default)]
pub struct Arn<'a> {
    pub region: &'a str,
    account: &'a str,
    is_application: bool,
    name: &'a str,
}

impl<'a> Arn<'a> {
    pub fn parse(text: &'a str) -> Option<Arn<'a>> {
        let fields: Vec<&str> = text.strip_prefix("arn:aws:elasticloadbalancing:")?.split([':', '/']).collect();
        let [region, account, "loadbalancer", kind @ ("app" | "net"), name, _] = fields[..] else { return None };
        (!fields.contains(&"")).then_some(Arn { region, account, is_application: kind == "app", name })
    }
}

impl LoadBalancer {
    /// One that any accelerator can use: active, internet-facing, dual-stack and with a security group.
    ///
    /// `None` unless `arn` is that of an Application or Network Load Balancer.
    pub fn new(arn: &str, dns_name: &str, listeners: &[(&str, u16)]) -> Option<LoadBalancer> {
        Arn::parse(arn).map(|_| LoadBalancer {
            arn: arn.to_owned(),
            dns_name: dns_name.to_owned(),
            internal: false,
            dual_stack: true,
            security_groups: vec![DEFAULT_SECURITY_GROUP.to_owned()],
            listeners: listeners.iter().map(|&(protocol, port)| (port, protocol.to_owned())).collect(),
            listener_settings: BTreeMap::new(),
            subnets: BTreeSet::new(),
            attributes: Pairs::new(),
            rules_on_private_link: None,
            created: Time::LONG_AGO,
            active_at: Time::LONG_AGO,
        })
    }

    /// The DNS name that AWS would give it. The two types have the Region in different places.
    pub fn usual_dns_name(&self) -> String {
        let (Arn { region, name, is_application, .. }, id) = (self.parts(), self.arn.rsplit('/').next());
        let (scheme, id) = (if self.internal { "internal-" } else { "" }, id.unwrap_or_default());
        if is_application {
            format!("{scheme}{name}-{id}.{region}.elb.amazonaws.com")
        } else {
            format!("{name}-{id}.elb.{region}.amazonaws.com")
        }
    }

    pub fn arn(&self) -> &str {
        &self.arn
    }

    pub fn name(&self) -> &str {
        self.parts().name
    }

    pub fn region(&self) -> &str {
        self.parts().region
    }

    pub fn is_application(&self) -> bool {
        self.parts().is_application
    }

    /// An account that the sandbox does not have counts as ours, so that published examples work as they are.
    pub(super) fn is_in(&self, account: &str, region: &str) -> bool {
        let arn = self.parts();
        arn.region == region && account == if arn.account == OTHER_ACCOUNT { OTHER_ACCOUNT } else { ACCOUNT }
    }

    pub(super) fn render(&self, now: Time) -> Value {
        let zone = |it: &Subnet| json!({"ZoneName": format!("{}{}", self.region(), it.zone), "SubnetId": it.id});
        json!({
            "LoadBalancerArn": self.arn,
            "LoadBalancerName": self.name(),
            "DNSName": self.dns_name,
            "Type": if self.is_application() { "application" } else { "network" },
            "Scheme": if self.internal { "internal" } else { "internet-facing" },
            "IpAddressType": if self.dual_stack { "dualstack" } else { "ipv4" },
            "SecurityGroups": (!self.security_groups.is_empty()).then_some(&self.security_groups),
            "State": {"Code": if now < self.active_at { "provisioning" } else { "active" }},
            "AvailabilityZones": Vec::from_iter(self.subnets.iter().filter_map(|id| Subnet::with_id(id)).map(zone)),
            "EnforceSecurityGroupInboundRulesOnPrivateLinkTraffic": self.rules_on_private_link,
            "EnablePrefixForIpv6SourceNat": (!self.is_application()).then_some("off"),
            "VpcId": VPC,
            "CreatedTime": self.created.iso(),
        })
    }

    fn parts(&self) -> Arn<'_> {
        Arn::parse(&self.arn).unwrap_or_default()
    }
}
