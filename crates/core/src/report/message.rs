//! Formats a notification for each channel.

use serde_json::{Value, json};

use super::{Notification, commands, subject::subject};
use crate::{
    digest,
    domain::DomainInfo,
    model::{Difference, Finding, Origin, Outcome, OwnerKind, Rule},
    text::{bare, for_code_block, plain, shortened},
};

const DIFFERENCES_SHOWN: usize = 8;
const LINE_BYTES: usize = 1000;
/// The limits of Amazon Q Developer and Kubernetes.
const CHAT_DESCRIPTION_BYTES: usize = 7900;
const CHAT_STEP_BYTES: usize = 350;
const EVENT_NOTE_BYTES: usize = 1024;

const AFTER_A_REVERT: &str =
    "Nothing, unless the change was meant to stay. Then keep it, and make it in the Kubernetes manifest.";
const STEPS_BY_RULE: [(Rule, &str); 13] = [
    (
        Rule::KEPT_MOVE,
        "Decide where the traffic belongs: put the value in the Kubernetes manifest, or fail back with `undrift release`.",
    ),
    (
        Rule::KEPT_DEAD_END,
        "Mend the side that the traffic left, then fail back with `undrift release`. Or put the value in the Kubernetes manifest.",
    ),
    (Rule::KEPT_BY_REQUEST, "Put the change in the Kubernetes manifest before the controller overwrites it."),
    (Rule::UNCONFIRMED_WRITE, "undrift checks again in its next sweep. If the change was meant to stay, keep it."),
    (Rule::LATE_EVENT, AFTER_A_REVERT),
    (
        Rule::UNDECLARED,
        "If it was not meant, put it back by hand. An IAMAuthPolicy would let undrift do that for auth.",
    ),
    (Rule::BAD_POLICY, "Correct the ConfigMap undrift/policy. Until then undrift repairs nothing."),
    (Rule::EXPIRING_HOLD, "Set the hold again to extend it, or put the held changes in the Kubernetes manifest."),
    (
        Rule::EXPIRED_HOLD,
        "Decide where the traffic belongs: put the value in the Kubernetes manifest, or release the hold to fail back.",
    ),
    (Rule::OVERWRITTEN_HOLD, "If the held value is still needed, put it in the Kubernetes manifest now."),
    (Rule::ADOPTED_HOLD, "Nothing. undrift enforces the new manifest."),
    (
        Rule::BREAKER,
        "Find the other writer. Stop it, exempt it in the policy, or put its value in the Kubernetes manifest.",
    ),
    (Rule::MASS_DRIFT, "Run `undrift audit`. If it is right, `undrift repair` repairs the drift and clears the stop."),
];

/// One SNS message with a text for each protocol. A chat subscribes over HTTPS, and so gets `default`.
///
/// `domain` is the owner's, if it has one.
pub fn for_topic(
    notification: &Notification,
    domain: Option<&DomainInfo>,
    Origin { account, region, cluster }: &Origin,
    cli_flags: &str,
) -> Value {
    let restoring = domain.map(|domain| (domain.restore_commands)(&notification.findings, region));
    let subject = subject(notification, domain, cluster);
    let (body, steps) = (body(notification, domain), next_steps(notification, domain));
    let can_adopt = domain.is_none_or(|domain| domain.knows_what_specs_build);
    let commands::Offered { for_now, before_repeating, for_good } =
        commands::for_notification(notification, can_adopt, cli_flags);
    let offers = [
        ("To keep such a change for now:", for_now),
        ("To keep such a change for now, set a hold and then make the change again:", before_repeating),
        ("To keep it for good, make the manifest edit that this prints:", for_good),
        ("To put it back:", restoring.unwrap_or_default()),
    ];
    let offer = |before: &str, after: &str| -> String {
        let offers = offers.iter().filter(|(_, commands)| !commands.is_empty());
        offers.map(|(heading, commands)| format!("\n{heading}\n{before}{}{after}", commands.join("\n"))).collect()
    };
    let block = offer("```\n", "\n```");
    let room = CHAT_DESCRIPTION_BYTES.saturating_sub(block.len());
    let chat = json!({
        "version": "1.0",
        "source": "custom",
        "id": notification.id,
        "content": {
            "textType": "client-markdown",
            "title": subject,
            "description": format!("```\n{}\n```{block}", shortened(&for_code_block(&body), room)),
            "nextSteps": Vec::from_iter(steps.iter().map(|step| shortened(step, CHAT_STEP_BYTES))),
        },
        "metadata": {
            "summary": subject,
            "enableCustomActions": false,
            // For filter policies, since SNS sends no attributes with a text for each protocol.
            "additionalContext": {
                "account": account,
                "region": region,
                "cluster": cluster,
                "outcome": notification.headline(),
            },
        },
    });
    let steps: String = steps.iter().map(|step| format!("\n- {step}")).collect();
    let place = format!("Cluster {cluster}, account {account}, {region}");
    let email = format!("{place}, {:.0}\n\n{body}\n\nWhat to do next:{steps}\n{}", notification.at, offer("", "\n"));
    json!({"default": chat.to_string(), "email": email, "sms": subject})
}

/// The `detail` of an EventBridge event.
pub fn for_bus(finding: &Finding, notification: &Notification, origin: &Origin) -> Value {
    // The id is the same if the event has to be sent again.
    let id = digest::text(&(notification.at, finding));
    let (Origin { account, region, cluster }, origin) = (origin, Some(origin.clone().into()));
    let finding = Finding { origin, ..finding.clone() };
    json!({"version": 1, "id": id, "account": account, "region": region, "cluster": cluster, "finding": finding})
}

/// A Kubernetes Event. It is named after the notification, so sending it twice creates one.
pub fn for_cluster(notification: &Notification, api_version: &str, uid: &str) -> Value {
    let Notification { owner, at, findings, .. } = notification;
    let outcome = notification.headline().to_string();
    let notes = findings.iter().map(|finding| {
        let fields = Vec::from_iter(finding.shown_differences().into_iter().map(|it| it.field)).join(", ");
        let fields = if fields.is_empty() { fields } else { format!(" ({})", shortened(&fields, 200)) };
        let actor = finding.resource.as_ref().map(|_| format!(", by {}", finding.blame.actor)).unwrap_or_default();
        format!("{}{fields}{actor}: {}", heading(finding), finding.reason)
    });
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("undrift.{}", notification.id)},
        "involvedObject": {
            "apiVersion": api_version,
            "kind": owner.kind.0.object_name,
            "namespace": owner.namespace,
            "name": owner.name,
            "uid": uid,
        },
        "type": if notification.headline() == Outcome::Repaired { "Normal" } else { "Warning" },
        "reason": format!("Drift{}{}", outcome[..1].to_uppercase(), &outcome[1..]),
        "message": shortened(&plain(&Vec::from_iter(notes).join("; ")), EVENT_NOTE_BYTES),
        "source": {"component": "undrift"},
        "firstTimestamp": format!("{at:.0}"),
        "lastTimestamp": format!("{at:.0}"),
        "count": 1,
    })
}

fn heading(finding: &Finding) -> String {
    match (&finding.resource, finding.drift) {
        (Some(resource), Some(state)) => format!("{resource} was {state}"),
        _ => finding.owner.to_string(),
    }
}

fn body(notification: &Notification, domain: Option<&DomainInfo>) -> String {
    let mut parts: Vec<String> = notification.findings.iter().map(describe).collect();
    if notification.findings.iter().any(|finding| !finding.differences.is_empty()) {
        let is_declared = domain.is_none_or(|domain| domain.knows_what_specs_build);
        let expected = if is_declared { "Kubernetes declares" } else { "the controller had set" };
        parts.push(format!("Lines with - are what {expected}, and lines with + what undrift found in AWS."));
    }
    if notification.omitted > 0 {
        parts.push(format!("{} more findings are in the function's log.", notification.omitted));
    }
    parts.join("\n\n")
}

fn describe(finding: &Finding) -> String {
    let (Finding { owner, blame, .. }, shown) = (finding, finding.shown());
    let mut lines = vec![owner.to_string()];
    if finding.resource.is_some() {
        lines.push(format!("  {}", heading(finding)));
        lines.push(match (&blame.operation, blame.changed_at) {
            (Some(operation), Some(at)) => format!("  by:       {}, with {operation} at {at:.0}", blame.actor),
            _ => "  by:       unknown (no CloudTrail event explains it)".to_owned(),
        });
    }
    let values = shown.differences.iter().take(DIFFERENCES_SHOWN).flat_map(Difference::signed_lines);
    lines.extend(values.map(|(sign, line)| format!("  {sign} {line}")));
    let before = shown.undeclared_previous().take(DIFFERENCES_SHOWN);
    lines.extend(before.map(|(field, value)| format!("  before:   {field}: {}", bare(value))));
    let more = shown.differences.len().saturating_sub(DIFFERENCES_SHOWN) + finding.omitted_differences.unwrap_or(0);
    lines.extend((more > 0).then(|| format!("  and {more} more fields")));
    lines.push(format!("  outcome:  {}: {}", finding.outcome, finding.reason));
    lines.push(format!("  rule:     {}", finding.rule));
    if let Some(new) = &finding.replacement {
        lines.push(format!("  ARN:      {} is now {}", new.old_arn, new.new_arn));
        let names = new.old_dns_name.as_ref().zip(new.new_dns_name.as_ref());
        lines.extend(names.map(|(old, new)| format!("  DNS name: {old} is now {new}")));
        if !new.old_addresses.is_empty() {
            let (before, after) = (new.old_addresses.join(", "), new.new_addresses.join(", "));
            lines.push(format!("  IPs:      {before} are now {after}"));
        }
        lines.extend(new.left_to_do.iter().take(DIFFERENCES_SHOWN).map(|task| format!("  to do:    {task}")));
    }
    Vec::from_iter(lines.iter().map(|line| shortened(&plain(line), LINE_BYTES))).join("\n")
}

/// These are all our own text, so they need no escaping.
fn next_steps(notification: &Notification, domain: Option<&DomainInfo>) -> Vec<&'static str> {
    let mut steps = Vec::new();
    for step in notification.findings.iter().map(|finding| next_step(notification, domain, finding)) {
        if !steps.contains(&step) {
            steps.push(step);
        }
    }
    steps
}

fn next_step(notification: &Notification, domain: Option<&DomainInfo>, finding: &Finding) -> &'static str {
    if let Some((_, step)) = STEPS_BY_RULE.iter().find(|(rule, _)| *rule == finding.rule) {
        return step;
    }
    if let Some(step) = domain.and_then(|domain| (domain.advice)(finding)) {
        return step;
    }
    match finding.outcome {
        Outcome::Repaired | Outcome::Requested if notification.owner.kind.is_report_only() => "Nothing.",
        _ if finding.rule.is_budget() => "Wait, or change the budget in the ConfigMap undrift/policy.",
        Outcome::Held => {
            "To keep the change, put it in the Kubernetes manifest. To have it reverted, release the hold."
        }
        Outcome::Repaired if finding.rule.person().is_some() => {
            "Nothing. The person who is named in the rule ran `undrift repair`, so ask them before you keep the change."
        }
        Outcome::Repaired if finding.was_held => {
            "Nothing. Its hold was released or has expired. `undrift history` says which, so look before you keep it again."
        }
        Outcome::Repaired => AFTER_A_REVERT,
        Outcome::Replaced => "It is back under a new ARN. Work through the lines marked 'to do'.",
        Outcome::Requested => "Expect a second message once the controller has put it back.",
        Outcome::Reported if finding.resource.is_none() => "undrift leaves this alone until the cause above is gone.",
        Outcome::Reported if notification.owner.kind == OwnerKind::CLUSTER => {
            "No Kubernetes object wants these resources. Delete them by hand if nothing uses them."
        }
        Outcome::Reported => {
            "undrift has not changed it. Put it back with `undrift repair`, or change the Kubernetes manifest to match."
        }
        Outcome::Deferred | Outcome::Unknown => "undrift checks again in its next sweep.",
        Outcome::Failed => "The drift is still there. Remove the cause above, or put the resource right by hand.",
    }
}
