//! Makes a load balancer's listeners, certificates and rules match a blueprint.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::blueprint::Blueprint;
use super::text;
use super::writer::{Writer, covers, joined};
use crate::aws::ApiError;

/// By resource tag.
type GroupArns<'a> = BTreeMap<&'a str, Value>;

impl Writer<'_> {
    pub fn put_listeners(&self, balancer: &Value, blueprint: &Blueprint, arns: &GroupArns) -> Result<(), ApiError> {
        let mut present = self.list("DescribeListeners", "Listeners", json!({"LoadBalancerArn": balancer}))?;
        let is_stray = |it: &mut Value| blueprint.listeners.keys().all(|port| it["Port"] != *port);
        self.delete("Listener", &Vec::from_iter(present.extract_if(.., is_stray)))?;
        for (&port, listener) in &blueprint.listeners {
            let wanted = json!({
                "Port": port,
                "Protocol": listener.protocol,
                "SslPolicy": listener.policy,
                "Certificates": listener.certificates.first().map(|arn| json!([{"CertificateArn": arn}])),
                "DefaultActions": [resolved(&listener.default_action, arns)],
            });
            let found = match present.iter().find(|it| it["Port"] == port) {
                Some(found) => found.clone(),
                None => {
                    let more = json!({"LoadBalancerArn": balancer, "Tags": self.tags(&port.to_string())});
                    self.create("Listener", joined(&wanted, &more))?
                }
            };
            let subject = json!({"ListenerArn": found["ListenerArn"]});
            self.put("ModifyListener", &subject, &found, &wanted)?;
            self.put_certificates(&subject, &listener.certificates)?;
            self.put_attributes("Listener", &subject, &listener.attributes)?;
            self.put_rules(&subject, port, listener.rules.iter().map(|rule| resolved(rule, arns)).collect())?;
        }
        Ok(())
    }

    /// As with v3.5.0, the list has the default certificate too.
    fn put_certificates(&self, subject: &Value, wanted: &[String]) -> Result<(), ApiError> {
        let found = self.list("DescribeListenerCertificates", "Certificates", subject.clone())?;
        let found =
            Vec::from_iter(found.iter().filter(|it| it["IsDefault"] != true).map(|it| text(&it["CertificateArn"])));
        let wanted = Vec::from_iter(wanted.iter().map(String::as_str));
        for (verb, these, those) in [("Remove", &found, &wanted), ("Add", &wanted, &found)] {
            for arn in these.iter().filter(|arn| !those.contains(arn)) {
                let input = joined(subject, &json!({"Certificates": [{"CertificateArn": arn}]}));
                self.aws.try_elb(&format!("{verb}ListenerCertificates"), input)?;
            }
        }
        Ok(())
    }

    /// A rule that has only moved is moved back, and one that has changed in its place is changed back.
    fn put_rules(&self, subject: &Value, port: u16, wanted: Vec<Value>) -> Result<(), ApiError> {
        let mut spare = self.list("DescribeRules", "Rules", subject.clone())?;
        spare.retain(|rule| rule["IsDefault"] != true);
        let is_at = |rule: &Value, priority: u16| text(&rule["Priority"]).parse() == Ok(priority);
        let (mut moves, mut unmatched, mut missing) = (Vec::new(), Vec::new(), Vec::new());
        for (priority, rule) in (1..).zip(wanted) {
            let found = spare.extract_if(.., |it| covers(it, &rule)).next();
            match found {
                Some(found) if is_at(&found, priority) => {}
                Some(found) => moves.push(json!({"RuleArn": found["RuleArn"], "Priority": priority})),
                None => unmatched.push((priority, rule)),
            }
        }
        for (priority, rule) in unmatched {
            let found = spare.extract_if(.., |it| is_at(it, priority)).next();
            match found {
                Some(found) => self.put("ModifyRule", &json!({"RuleArn": found["RuleArn"]}), &found, &rule)?,
                None => missing.push((priority, rule)),
            }
        }
        self.delete("Rule", &spare)?;
        if !moves.is_empty() {
            self.aws.try_elb("SetRulePriorities", json!({"RulePriorities": moves}))?;
        }
        for (priority, rule) in missing {
            let more = json!({"Priority": priority, "Tags": self.tags(&format!("{port}:{priority}"))});
            self.create("Rule", joined(&joined(subject, &rule), &more))?;
        }
        Ok(())
    }
}

/// With each target group's ARN in place of its resource tag.
fn resolved(value: &Value, arns: &GroupArns) -> Value {
    let member = |(name, member): (&String, &Value)| {
        let arn = arns.get(text(member)).filter(|_| name == "TargetGroupArn");
        (name.clone(), arn.map_or_else(|| resolved(member, arns), Value::clone))
    };
    match value {
        Value::Object(members) => members.iter().map(member).collect(),
        Value::Array(items) => items.iter().map(|item| resolved(item, arns)).collect(),
        scalar => scalar.clone(),
    }
}
