//! Hand changes to a route's resources, which the controller may be in the middle of changing.

use serde_json::json;
use undrift_sandbox::Console;

use super::{
    rng::Rng,
    spec::{NAMESPACE, Spec},
};
use crate::support::{forward, respond, rule_for};

/// Makes one change and says which. Nothing else reaches AWS between its calls: the test has one thread.
///
/// If the event `is_lost`, the change is one that the controller can undo, since undrift may then only report it.
pub fn change(aws: &Console, spec: &Spec, rng: &mut Rng, is_lost: bool) -> &'static str {
    let name = format!("{}-{NAMESPACE}", spec.name);
    let (service, listener) = (aws.service(&name), aws.listener(&name, 80));
    let rule = rng.pick(&aws.rules(&listener)).cloned();
    let group = aws.groups(rng.pick(&spec.groups()).unwrap()).pop();
    let association = aws.list_under("ListServiceNetworkServiceAssociations", &service).pop();
    let far_priority = 50 + rng.below(50) as u16;

    match (rng.below(13), rule, group, association) {
        (0, Some(rule), Some(group), _) => {
            aws.edit("UpdateRule", &rule, json!({"action": forward(&[(&group, 999)])}));
            "redirect a rule"
        }
        (1, Some(rule), ..) => {
            aws.edit("DeleteRule", &rule, json!({}));
            "delete a rule"
        }
        (2, Some(rule), ..) => {
            aws.edit("UpdateRule", &rule, json!({"priority": far_priority}));
            "move a rule"
        }
        (3, ..) if !is_lost => {
            aws.edit("UpdateListener", &listener, json!({"defaultAction": respond(500)}));
            "change the default action"
        }
        (4, ..) => {
            aws.edit("DeleteListener", &listener, json!({}));
            "delete the listener"
        }
        (5, _, Some(group), _) if !aws.targets(&group).is_empty() => {
            aws.edit("DeregisterTargets", &group, json!({"targets": aws.targets(&group)}));
            "deregister the targets"
        }
        (6, _, Some(group), _) => {
            aws.edit("RegisterTargets", &group, json!({"targets": [{"id": "10.250.0.1", "port": 8080}]}));
            "register a target"
        }
        (7, _, Some(group), _) => {
            aws.edit("UpdateTargetGroup", &group, json!({"healthCheck": {"enabled": true, "path": "/by-hand"}}));
            "change a health check"
        }
        (8, _, Some(group), _) => {
            aws.edit("DeleteListener", &listener, json!({}));
            aws.delete_group(&group);
            "delete the listener and a group"
        }
        (9, .., Some(association)) if association["status"] == "ACTIVE" => {
            aws.edit("DeleteServiceNetworkServiceAssociation", &association, json!({}));
            "delete the association"
        }
        (10, .., association) if association.as_ref().is_none_or(|it| it["status"] == "ACTIVE") => {
            aws.delete_service(&name);
            "delete the service"
        }
        (11, ..) => {
            aws.edit("TagResource", &service, json!({"tags": {"team": "by-hand", "stray": "yes"}}));
            "retag the service"
        }
        _ => {
            aws.edit("CreateRule", &listener, rule_for("/by-hand", far_priority));
            "add a rule"
        }
    }
}
