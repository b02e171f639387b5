//! A load balancer and its listeners.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::aws::clock::Time;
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
            security_groups: vec!["sg-0a1b2c3d4e5f60718".to_owned()],
            listeners: listeners.iter().map(|&(protocol, port)| (port, protocol.to_owned())).collect(),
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
        json!({
            "LoadBalancerArn": self.arn,
            "LoadBalancerName": self.name(),
            "DNSName": self.dns_name,
            "Type": if self.is_application() { "application" } else { "network" },
            "Scheme": if self.internal { "internal" } else { "internet-facing" },
            "IpAddressType": if self.dual_stack { "dualstack" } else { "ipv4" },
            "SecurityGroups": (!self.security_groups.is_empty()).then_some(&self.security_groups),
            "State": {"Code": if now < self.active_at { "provisioning" } else { "active" }},
            "VpcId": VPC,
            "CreatedTime": self.created.iso(),
        })
    }

    /// By the listener's ARN.
    pub(super) fn render_listeners(&self) -> BTreeMap<String, Value> {
        let render = |(port, protocol): (&u16, &String)| {
            let arn = format!("{}/{port:016x}", self.arn.replacen(":loadbalancer/", ":listener/", 1));
            (arn.clone(), json!({"ListenerArn": arn, "LoadBalancerArn": self.arn, "Port": port, "Protocol": protocol}))
        };
        self.listeners.iter().map(render).collect()
    }

    fn parts(&self) -> Arn<'_> {
        Arn::parse(&self.arn).unwrap_or_default()
    }
}
