//! The hand changes that the simulation makes. One is skipped if its resource does not exist at that moment.

use serde_json::{Value, json};

use super::estate::{Finder, MANAGED_BY, NEW_PATH, Owner};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum HandChange {
    ShiftWeights,
    BreakAction,
    ChangeMatch,
    MovePriority,
    DeleteRule,
    DeleteNewRule,
    BreakDefaultAction,
    AddRule,
    DeleteListener,
    AddListener,
    DeregisterPod,
    RegisterStranger,
    ChangeHealthCheck,
    DeleteGroup,
    DeleteAssociation,
    TurnAuthOff,
    DeleteAuthPolicy,
    AddTag,
    StripOwnership,
    DeleteService,
    TearDown,
    TurnDial,
    WeighEndpoint,
    RemoveEndpoint,
    MovePort,
    AddAcceleratorListener,
    DeleteEndpointGroup,
    Disable,
    WreckAccelerator,
}

use HandChange::*;

const TO_A_ROUTE: [HandChange; 21] = [
    TurnAuthOff,
    DeleteAuthPolicy,
    ShiftWeights,
    BreakAction,
    ChangeMatch,
    MovePriority,
    DeleteRule,
    DeleteNewRule,
    BreakDefaultAction,
    AddRule,
    DeleteListener,
    AddListener,
    DeregisterPod,
    RegisterStranger,
    ChangeHealthCheck,
    DeleteGroup,
    DeleteAssociation,
    AddTag,
    StripOwnership,
    DeleteService,
    TearDown,
];
const TO_AN_ACCELERATOR: [HandChange; 8] = [
    TurnDial,
    WeighEndpoint,
    RemoveEndpoint,
    MovePort,
    AddAcceleratorListener,
    DeleteEndpointGroup,
    Disable,
    WreckAccelerator,
];

impl HandChange {
    pub fn possible_for(owner: Owner) -> &'static [Self] {
        match owner {
            Owner::Alpha => &TO_A_ROUTE,
            Owner::Beta => &TO_A_ROUTE[2..],
            Owner::Gamma => &TO_AN_ACCELERATOR,
        }
    }

    /// Returns the last reply.
    pub fn make(self, find: &Finder) -> Option<Value> {
        if TO_AN_ACCELERATOR.contains(&self) { self.to_accelerator(find) } else { self.to_route(find) }
    }

    /// Whether undrift can still tell whose the service is, if it has never seen it before.
    pub fn leaves_proof_of_ownership(self) -> bool {
        ![StripOwnership, DeleteService, TearDown].contains(&self)
    }

    fn to_route(self, find: &Finder) -> Option<Value> {
        let aws = find.0;
        let edit = |operation, resource: &Value, input| aws.try_edit(operation, resource, input).ok();
        let delete = |operation, resource: &Value| edit(operation, resource, json!({}));
        let (fail, elsewhere) = (
            json!({"fixedResponse": {"statusCode": 500}}),
            json!({"httpMatch": {"pathMatch": {"match": {"prefix": "/elsewhere"}, "caseSensitive": true}}}),
        );
        let delete_group = |group: Value| {
            edit("DeregisterTargets", &group, json!({"targets": aws.targets(&group)}));
            delete("DeleteTargetGroup", &group)
        };
        match self {
            ShiftWeights => edit("UpdateRule", &find.split_rule()?, find.split(1)?),
            BreakAction => edit("UpdateRule", &find.split_rule()?, json!({"action": fail})),
            ChangeMatch => edit("UpdateRule", &find.split_rule()?, json!({"match": elsewhere})),
            MovePriority => edit("UpdateRule", &find.split_rule()?, json!({"priority": 70})),
            DeleteRule => delete("DeleteRule", &find.split_rule()?),
            DeleteNewRule => delete("DeleteRule", &find.rule(NEW_PATH)?),
            BreakDefaultAction => edit("UpdateListener", &find.listener()?, json!({"defaultAction": fail})),
            AddRule => {
                let rule = json!({"name": "by-hand", "priority": 50, "match": elsewhere, "action": fail});
                edit("CreateRule", &find.listener()?, rule)
            }
            DeleteListener => delete("DeleteListener", &find.listener()?),
            AddListener => {
                let listener = json!({"name": "by-hand", "protocol": "HTTP", "port": 81, "defaultAction": fail});
                edit("CreateListener", &find.service()?, listener)
            }
            DeregisterPod => {
                let group = find.group(0)?;
                edit("DeregisterTargets", &group, json!({"targets": [aws.targets(&group).first()?]}))
            }
            RegisterStranger => edit("RegisterTargets", &find.group(0)?, json!({"targets": [{"id": "10.9.9.9"}]})),
            ChangeHealthCheck => {
                edit("UpdateTargetGroup", &find.group(1)?, json!({"healthCheck": {"enabled": true, "path": "/nope"}}))
            }
            DeleteGroup => DeleteRule.make(find).and_then(|_| delete_group(find.group(1)?)),
            DeleteAssociation => {
                let association = aws.list_under("ListServiceNetworkServiceAssociations", &find.service()?).pop()?;
                delete("DeleteServiceNetworkServiceAssociation", &association)
            }
            TurnAuthOff => edit("UpdateService", &find.service()?, json!({"authType": "NONE"})),
            DeleteAuthPolicy => TurnAuthOff.make(find).and_then(|service| delete("DeleteAuthPolicy", &service)),
            AddTag => edit("TagResource", &find.service()?, json!({"tags": {"stray": "yes"}})),
            StripOwnership => edit("UntagResource", &find.service()?, json!({"tagKeys": [MANAGED_BY]})),
            DeleteService => {
                DeleteAssociation.make(find);
                delete("DeleteService", &find.service()?)
            }
            _ => {
                DeleteService.make(find)?;
                let [first, second] = [0, 1].map(|it| delete_group(find.group(it)?));
                second.or(first)
            }
        }
    }

    fn to_accelerator(self, find: &Finder) -> Option<Value> {
        let edit = |operation, member: &str, resource: &Value, mut input: Value| {
            input[member] = resource[member].clone();
            find.0.try_ga(operation, input).ok()
        };
        let of_group = |operation, input| edit(operation, "EndpointGroupArn", &find.endpoint_group()?, input);
        let endpoint = || Some(find.endpoint_group()?["EndpointDescriptions"].get(0)?["EndpointId"].clone());
        let port = |port: u16| json!([{"FromPort": port, "ToPort": port}]);
        match self {
            TurnDial => find.set_dial(1),
            WeighEndpoint => of_group(
                "UpdateEndpointGroup",
                json!({"EndpointConfigurations": [{"EndpointId": endpoint()?, "Weight": 1}]}),
            ),
            RemoveEndpoint => {
                of_group("RemoveEndpoints", json!({"EndpointIdentifiers": [{"EndpointId": endpoint()?}]}))
            }
            MovePort => edit("UpdateListener", "ListenerArn", &find.ga_listener()?, json!({"PortRanges": port(444)})),
            AddAcceleratorListener => edit(
                "CreateListener",
                "AcceleratorArn",
                &find.accelerator(),
                json!({"Protocol": "UDP", "PortRanges": port(53)}),
            ),
            DeleteEndpointGroup => of_group("DeleteEndpointGroup", json!({})),
            Disable => edit("UpdateAccelerator", "AcceleratorArn", &find.accelerator(), json!({"Enabled": false})),
            _ => {
                let arn = &find.accelerator()["AcceleratorArn"];
                find.0
                    .try_ga("TagResource", json!({"ResourceArn": arn, "Tags": [{"Key": "stray", "Value": "yes"}]}))
                    .ok();
                Disable.make(find);
                DeleteEndpointGroup.make(find);
                edit("DeleteListener", "ListenerArn", &find.ga_listener()?, json!({}))
            }
        }
    }
}
