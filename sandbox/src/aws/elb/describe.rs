//! The reads. Naming one thing that does not exist fails the whole call.

use std::collections::BTreeMap;

use serde_json::Value;

use super::{Elb, LoadBalancer, not_found, refusal};
use crate::aws::api::{Context, Reply};
use crate::aws::paging::Cursor;

impl Elb {
    pub(super) fn describe_load_balancers(&self, context: &Context) -> Reply {
        let input = context.input;
        let arns: Vec<&str> = input.list("LoadBalancerArns", 0..=20)?.unwrap_or_default();
        let names: Vec<&str> = input.or_default("Names")?;
        input.ensure(arns.is_empty() || names.is_empty(), "Names", "cannot be combined with LoadBalancerArns")?;
        let named = |name: &str| self.visible(context).find(|it| it.name() == name).ok_or_else(|| not_found(name));
        let asked = arns.into_iter().map(|arn| self.find(context, arn)).chain(names.into_iter().map(named));
        let mut found: Vec<&LoadBalancer> = asked.collect::<Result<_, _>>()?;
        if found.is_empty() {
            found.extend(self.visible(context));
        }
        let found = found.into_iter().map(|balancer| (balancer.arn.clone(), balancer.render(context.now)));
        page(context, "LoadBalancers", &found.collect())
    }

    pub(super) fn describe_listeners(&self, context: &Context) -> Reply {
        let input = context.input;
        let arns: Vec<&str> = input.or_default("ListenerArns")?;
        let found = match (input.optional("LoadBalancerArn")?, arns.is_empty()) {
            (Some(parent), true) => self.find(context, parent)?.render_listeners(),
            (None, false) => {
                let mut all: BTreeMap<_, _> = self.visible(context).flat_map(LoadBalancer::render_listeners).collect();
                if let Some(arn) = arns.iter().find(|arn| !all.contains_key(**arn)) {
                    return Err(refusal("ListenerNotFound", format!("Listener '{arn}' not found")));
                }
                all.retain(|arn, _| arns.contains(&arn.as_str()));
                all
            }
            _ => return Err(input.invalid("LoadBalancerArn", "must be given, or else ListenerArns")),
        };
        page(context, "Listeners", &found)
    }
}

fn page(context: &Context, member: &str, items: &BTreeMap<String, Value>) -> Reply {
    let cursor = Cursor::read(context, "Marker", "PageSize", 400)?;
    Ok(cursor.page(cursor.entries(items), |_, item| item.clone()).into_reply(member, "NextMarker"))
}
