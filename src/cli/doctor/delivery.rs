//! Checks how an event reaches the function: trails, rules, the forwarder and the dead-letter queues.

use anyhow::Result;
use aws_sdk_eventbridge::{operation::describe_rule::DescribeRuleOutput as Rule, types::RuleState};
use serde_json::Value;
use undrift_audits::stacks;
use undrift_core::{
    cloudtrail::{EventSource, Forwarding},
    failure::{FailureKind, Tolerate},
    text::counted,
};
use undrift_platform::aws::{During, in_region};

use super::{CheckResult, Deployment, broken};
use crate::cli::{
    deployment::{Stack, count_messages},
    preflight::trail::Trail,
};

impl Deployment<'_> {
    pub(super) async fn trail(&self, region: &str) -> Result<CheckResult> {
        let how_to_create = format!("{} PARAMETERS=CreateTrail=true", self.redeploy());
        Ok(Trail::find(&self.session.config, region).await?.check(&how_to_create))
    }

    /// The sources whose events come from another Region.
    pub(super) fn forwarded_sources(&self) -> impl Iterator<Item = (&'static EventSource, Forwarding)> {
        let sources = self.session.runtime.event_sources().into_iter();
        sources.filter_map(|source| Some((source, source.forwarding.filter(|it| it.region != self.session.region)?)))
    }

    /// Why `make deploy` adds none. The source's Region may then be closed to the account.
    pub(super) async fn reason_for_no_forwarder(&self, source: &EventSource) -> Option<CheckResult> {
        let title = source.title;
        match self.stack.0.parameters.get("AcceleratorForwarder")?.as_str() {
            "false" => Some(CheckResult::note(format!("switched off, so repairs in {title} wait for a tick"))),
            "auto" => {
                let domain = self.session.runtime.domains().find(|domain| domain.info().watches(source.service))?;
                let is_unused = domain.list().await.ok()?.0.is_empty();
                is_unused.then(|| CheckResult::ok(format!("not needed, since the cluster does not use {title}")))
            }
            _ => None,
        }
    }

    pub(super) async fn forwarder(&self, source: &EventSource, forwarding: Forwarding) -> Result<CheckResult> {
        let Forwarding { region, bus_output } = forwarding;
        let (bus, name, title) = (self.stack.output(bus_output)?, self.forwarder_name(), source.title);
        let Some(rule) = self.rule(region, "default", bus, Some(source)).await? else {
            let delete = format!("aws cloudformation delete-stack --stack-name {name} --region {region}");
            let fix = format!("{delete}, then {}", self.redeploy());
            return broken(format!("no rule in {region} sends {title}'s events here"), fix);
        };
        unless_disabled(&rule, region, format!("sends {title}'s events from {region}"))
    }

    pub(super) async fn event_rule(&self, source: &EventSource) -> Result<CheckResult> {
        let bus = source.forwarding.and_then(|it| self.stack.output(it.bus_output).ok());
        self.rule_to_function(bus.unwrap_or("default"), Some(source)).await
    }

    pub(super) async fn sweep_rule(&self) -> Result<CheckResult> {
        self.rule_to_function("default", None).await
    }

    /// With several clusters, each gets its ticks through the queue.
    pub(super) async fn tick_mapping(&self) -> Result<CheckResult> {
        let queue = self.session.settings.tick_queue.as_deref().and_then(|url| url.rsplit('/').next());
        let listing = aws_sdk_lambda::Client::new(&self.session.config).list_event_source_mappings();
        let reply = listing.function_name(&self.function.arn).send().await.during("lambda:ListEventSourceMappings")?;
        let mut mappings = reply.event_source_mappings().iter();
        let Some(mapping) = mappings.find(|it| it.event_source_arn().and_then(|arn| arn.rsplit(':').next()) == queue)
        else {
            return broken("no event source mapping takes its messages to the function", self.recreate());
        };
        match (mapping.state().unwrap_or_default(), mapping.uuid().unwrap_or_default(), &self.session.region) {
            ("Enabled" | "Updating", ..) => Ok(CheckResult::ok("its messages reach the function")),
            (state, id, region) => broken(
                format!("its event source mapping is {state}, so no cluster is swept"),
                format!("aws lambda update-event-source-mapping --uuid {id} --enabled --region {region}"),
            ),
        }
    }

    pub(super) async fn dead_letters(&self) -> Result<CheckResult> {
        let (session, mut forwarders) = (self.session, Vec::new());
        for (source, Forwarding { region, .. }) in self.forwarded_sources() {
            let stack = stacks::Api::new(&in_region(&session.config, region)).stack(&self.forwarder_name()).await;
            if stack.is_err() && self.reason_for_no_forwarder(source).await.is_some() {
                continue;
            }
            let stack = stack?;
            forwarders.extend(stack.map(|stack| (Stack(stack), region)));
        }
        let forwarders = forwarders.iter().map(|(stack, region)| (stack, *region));
        let stacks = [(&self.stack, &*session.region)].into_iter().chain(forwarders);
        for (stack, region) in stacks {
            let url = stack.output("DeadLetterQueueUrl")?;
            if let Some(count @ 1..) = count_messages(&in_region(&session.config, region), url).await? {
                let receive =
                    format!("aws sqs receive-message --queue-url {url} --region {region} --max-number-of-messages 10");
                let all = if session.settings.has_several_clusters() { " --all-clusters" } else { "" };
                let flags = session.cli_flags();
                let fix =
                    format!("{receive} | undrift replay - --apply {flags}{all}  # until all are sent; then purge");
                return broken(format!("{} in {region} could not be delivered", counted(count as usize, "event")), fix);
            }
        }
        Ok(CheckResult::ok("none"))
    }

    fn forwarder_name(&self) -> String {
        format!("{}-forwarder-{}", self.session.stack_name, self.session.region)
    }

    async fn rule_to_function(&self, bus: &str, source: Option<&EventSource>) -> Result<CheckResult> {
        let (region, function) = (&self.session.region, &self.function.arn);
        let Some(rule) = self.rule(region, bus, function, source).await? else {
            return broken("no such rule has the function as its target", self.recreate());
        };
        let arn = rule.arn().unwrap_or_default();
        if !self.function.invokers().await?.iter().any(|invoker| invoker == arn) {
            let fix = format!(
                "aws lambda add-permission --function-name {function} --statement-id {} --action lambda:InvokeFunction \
                 --principal events.amazonaws.com --source-arn {arn} --region {region}",
                rule.name().unwrap_or_default()
            );
            return broken("the rule may not invoke the function", fix);
        }
        unless_disabled(&rule, region, "is enabled, and may invoke the function".to_owned())
    }

    /// The rule that sends the events of `source`, or else a schedule, to `target`. An enabled one if there is one.
    async fn rule(&self, region: &str, bus: &str, target: &str, source: Option<&EventSource>) -> Result<Option<Rule>> {
        let client = aws_sdk_eventbridge::Client::new(&in_region(&self.session.config, region));
        let names = client.list_rule_names_by_target().event_bus_name(bus).target_arn(target).send().await;
        let names = names.during("events:ListRuleNamesByTarget").tolerate(FailureKind::NotFound)?;
        let mut fitting = Vec::new();
        for name in names.iter().flat_map(|reply| reply.rule_names()) {
            let rule =
                client.describe_rule().event_bus_name(bus).name(name).send().await.during("events:DescribeRule")?;
            let pattern: Value = serde_json::from_str(rule.event_pattern().unwrap_or_default()).unwrap_or_default();
            let takes = |source: &EventSource| {
                pattern["source"].as_array().is_some_and(|it| it.contains(&format!("aws.{}", source.service).into()))
            };
            fitting.extend(source.map_or(rule.schedule_expression().is_some(), takes).then_some(rule));
        }
        Ok(fitting.into_iter().min_by_key(|rule| rule.state() == Some(&RuleState::Disabled)))
    }
}

fn unless_disabled(rule: &Rule, region: &str, ok_message: String) -> Result<CheckResult> {
    let (name, bus) = (rule.name().unwrap_or_default(), rule.event_bus_name().unwrap_or("default"));
    let fix = format!("aws events enable-rule --name {name} --event-bus-name {bus} --region {region}");
    match rule.state() {
        Some(RuleState::Disabled) => broken("the rule is disabled", fix),
        _ => Ok(CheckResult::ok(ok_message)),
    }
}
