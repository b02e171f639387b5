//! Creating and deleting. As in AWS, repeating either is not an error.

use serde_json::json;

use super::{Elb, LoadBalancer, refusal};
use crate::aws::ApiError;
use crate::aws::api::{Context, Reply};
use crate::aws::input::Input;

const APPLICATION_PROTOCOLS: &[&str] = &["HTTP", "HTTPS"];
const NETWORK_PROTOCOLS: &[&str] = &["TCP", "TLS", "UDP", "TCP_UDP", "QUIC", "TCP_QUIC"];

impl Elb {
    pub(super) fn create_load_balancer(&mut self, context: &Context) -> Reply {
        let input = context.input;
        let name = input.present("Name", input.text("Name", 1..=32)?)?;
        let well_formed = name.chars().all(|it| it.is_ascii_alphanumeric() || it == '-')
            && name.trim_matches('-') == name
            && !name.starts_with("internal-");
        input.ensure(well_formed, "Name", "must be letters, digits and inner hyphens, and not start with internal-")?;
        let kind = if choice(input, "Type", &["application", "network"])? == "network" { "net" } else { "app" };

        let mut mint = self.mint.clone();
        let (region, account, id) = (context.region, context.caller.account(), mint.hex());
        let arn = format!("arn:aws:elasticloadbalancing:{region}:{account}:loadbalancer/{kind}/{name}/{id}");
        let mut new = LoadBalancer::new(&arn, "", &[]).ok_or_else(|| input.invalid("Region", "is not a Region"))?;
        new.internal = choice(input, "Scheme", &["internet-facing", "internal"])? == "internal";
        new.dual_stack = choice(input, "IpAddressType", &["ipv4", "dualstack"])? == "dualstack";
        let security_groups: Vec<String> = input.or_default("SecurityGroups")?;
        // An Application Load Balancer that is given none gets the VPC's default group.
        if !security_groups.is_empty() || !new.is_application() {
            new.security_groups = security_groups;
        }
        (new.dns_name, new.created, new.active_at) = (new.usual_dns_name(), context.now, context.transition_end());

        let settings =
            |it: &LoadBalancer| (it.is_application(), it.internal, it.dual_stack, it.security_groups.clone());
        let namesake = self.visible(context).find(|other| other.name() == name).cloned();
        let rendered = match namesake {
            Some(other) if settings(&other) == settings(&new) => other.render(context.now),
            Some(_) => {
                return Err(refusal("DuplicateLoadBalancerName", format!("'{name}' exists with other settings")));
            }
            None => {
                let rendered = new.render(context.now);
                self.mint = mint;
                self.put(new);
                rendered
            }
        };
        Ok(json!({"LoadBalancers": [rendered]}))
    }

    pub(super) fn create_listener(&mut self, context: &Context) -> Reply {
        let input = context.input;
        let mut balancer = self.find(context, input.required("LoadBalancerArn")?)?.clone();
        let port = input.present("Port", input.number("Port", 1..=u16::MAX)?)?;
        let protocol: &str = input.required("Protocol")?;
        let allowed = if balancer.is_application() { APPLICATION_PROTOCOLS } else { NETWORK_PROTOCOLS };
        if !allowed.contains(&protocol) {
            return Err(refusal("UnsupportedProtocol", format!("The protocol must be one of {}", allowed.join(", "))));
        }
        if balancer.listeners.entry(port).or_insert_with(|| protocol.to_owned()) != protocol {
            return Err(refusal("DuplicateListener", format!("A listener already exists on port {port}")));
        }
        let created = balancer.render_listeners().into_values().filter(|listener| listener["Port"] == port);
        self.put(balancer);
        Ok(json!({"Listeners": Vec::from_iter(created)}))
    }

    /// As in AWS, it can be deleted while an accelerator uses it.
    pub(super) fn delete_load_balancer(&mut self, context: &Context) -> Reply {
        let arn: &str = context.input.required("LoadBalancerArn")?;
        match self.find(context, arn) {
            Ok(_) => drop(self.load_balancers.remove(arn)),
            Err(error) if error.code == "LoadBalancerNotFound" => {}
            Err(error) => return Err(error),
        }
        Ok(json!({}))
    }
}

/// The first value is the default.
fn choice<'a>(input: Input<'a>, member: &str, values: &[&'a str]) -> Result<&'a str, ApiError> {
    let value = input.optional(member)?.unwrap_or(values[0]);
    input.ensure(values.contains(&value), member, format_args!("must be one of {}", values.join(", ")))?;
    Ok(value)
}
