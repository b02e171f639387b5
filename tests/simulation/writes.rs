//! What a call asks AWS or the cluster to change, whether or not it succeeds. Pure.

use serde_json::{Value, json};
use undrift_sandbox::aws::Call;

use super::{
    estate::{HOST, NAMESPACE, Owner},
    resources::{EXISTS, Fields, Key, Kind, ResourcePaths, entries, id_in, items, text},
};

/// The members that name a call's resource, or the parent of the one to create. The most specific comes first.
const IDENTIFIERS: [&str; 11] = [
    "ruleIdentifier",
    "listenerIdentifier",
    "serviceNetworkServiceAssociationIdentifier",
    "targetGroupIdentifier",
    "serviceIdentifier",
    "resourceIdentifier",
    "resourceArn",
    "ResourceArn",
    "EndpointGroupArn",
    "ListenerArn",
    "AcceleratorArn",
];
const ARN_ANNOTATION: &str = "application-networking.k8s.aws/lattice-service-arn";
const DNS_ANNOTATION: &str = "application-networking.k8s.aws/lattice-assigned-domain-name";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verb {
    Create,
    Update,
    Delete,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Write {
    pub verb: Verb,
    pub path: String,
    pub fields: Fields,
}

impl Write {
    pub fn could_change(&self, key: &Key) -> bool {
        match self.verb {
            Verb::Update => key.path == self.path && self.fields.contains_key(&key.field),
            Verb::Create | Verb::Delete => key.is_at_or_under(&self.path),
        }
    }
}

/// `None` for an operation that has no rule here, or a resource that has never been an owner's.
pub fn writes_of(call: &Call, paths: &ResourcePaths) -> Option<Vec<Write>> {
    let (operation, input) = (call.operation.as_str(), &call.input);
    let subject = |input: &Value| paths.of(IDENTIFIERS.iter().find_map(|member| input.get(member))?);
    let content = |input: &Value| {
        // Only a service is known by its name.
        let is_content = |member: &str| match member {
            "name" => operation == "CreateService",
            "clientToken" | "IdempotencyToken" => false,
            _ => !IDENTIFIERS.contains(&member),
        };
        paths.fields(entries(input).filter(|(member, _)| is_content(member)))
    };
    let one = |verb, path: &str, fields| Some(vec![Write { verb, path: path.to_owned(), fields }]);
    let update = |fields| one(Verb::Update, subject(input)?, fields);
    let create = |kind: Kind, parent: &str| {
        let mut fields = content(input);
        fields.insert(EXISTS.to_owned(), true.into());
        one(Verb::Create, &kind.path(parent, input), fields)
    };
    let only = |field: &str, value| Fields::from([(field.to_owned(), value)]);
    match operation {
        "CreateService" => create(Kind::Service, ""),
        "CreateTargetGroup" => create(Kind::TargetGroup, ""),
        "CreateServiceNetworkServiceAssociation" => create(Kind::Association, subject(input)?),
        "CreateListener" if call.service == "globalaccelerator" => create(Kind::AcceleratorListener, subject(input)?),
        "CreateListener" => create(Kind::Listener, subject(input)?),
        "CreateRule" => create(Kind::Rule, subject(input)?),
        "CreateEndpointGroup" => create(Kind::EndpointGroup, subject(input)?),
        "UpdateService"
        | "PutAuthPolicy"
        | "UpdateListener"
        | "UpdateRule"
        | "UpdateTargetGroup"
        | "RegisterTargets"
        | "TagResource"
        | "UntagResource"
        | "UpdateAccelerator"
        | "AddEndpoints"
        | "UpdateEndpointGroup" => update(content(input)),
        "BatchUpdateRule" => {
            let write = |it| Some(Write { verb: Verb::Update, path: subject(it)?.to_owned(), fields: content(it) });
            items(&input["rules"]).map(write).collect()
        }
        "DeregisterTargets" => update(content(input).into_keys().map(|target| (target, Value::Null)).collect()),
        "DeleteAuthPolicy" => update(only("authPolicy", Value::Null)),
        // An endpoint group has just one here.
        "RemoveEndpoints" => update(only("endpoints", json!([]))),
        "DeleteService"
        | "DeleteServiceNetworkServiceAssociation"
        | "DeleteListener"
        | "DeleteRule"
        | "DeleteTargetGroup"
        | "DeleteEndpointGroup" => one(Verb::Delete, subject(input)?, only(EXISTS, Value::Null)),
        _ => None,
    }
}

/// The id of the service that a patch points a route at.
pub fn service_named_by(call: &Call) -> Option<&str> {
    call.input["body"]["metadata"]["annotations"].get(ARN_ANNOTATION).map(id_in)
}

/// Whether a write to the cluster does nothing but point a route, or its DNS record, at the service with this ARN and
/// this DNS name.
pub fn only_points_at(call: &Call, owner: Owner, arn: &Value, dns_name: &Value) -> bool {
    let (path, body) = (text(&call.input["path"]), &call.input["body"]);
    let is_about = |resource: String| path.ends_with(&format!("/namespaces/{NAMESPACE}/{resource}"));
    let uid = &body["metadata"]["uid"];
    let is_pointer = |(name, value): (&String, &Value)| {
        !value.is_null() && [(ARN_ANNOTATION, arn), (DNS_ANNOTATION, dns_name)].contains(&(name, value))
    };
    let allowed = if is_about(format!("httproutes/{}", owner.name())) {
        let pointers = entries(&body["metadata"]["annotations"]).filter(|annotation| is_pointer(*annotation));
        let pointers = Value::from_iter(pointers.map(|(name, value)| (name, value.clone())));
        json!({"metadata": {"uid": uid, "annotations": pointers}})
    } else if is_about(format!("dnsendpoints/{}-dns", owner.name())) {
        let record = json!({"dnsName": HOST, "recordType": "CNAME", "recordTTL": 300, "targets": [dns_name]});
        json!({"metadata": {"uid": uid}, "spec": {"endpoints": [record]}})
    } else {
        return false;
    };
    call.operation == "patch" && uid.is_string() && *body == allowed
}

#[cfg(test)]
mod tests {
    use super::*;

    fn call(operation: &str, input: Value) -> Call {
        Call { operation: operation.to_owned(), input, ..Call::default() }
    }

    #[test]
    fn a_write_to_the_cluster_may_only_point_at_the_service() {
        let metadata = |annotations: Value| json!({"uid": "u", "annotations": annotations});
        let pointer = metadata(json!({ARN_ANNOTATION: "arn"}));
        let records =
            |to| json!({"endpoints": [{"dnsName": HOST, "recordType": "CNAME", "recordTTL": 300, "targets": [to]}]});
        let (route, dns) = ("httproutes/alpha", "dnsendpoints/alpha-dns");
        for (operation, resource, body, is_allowed) in [
            ("patch", route, json!({"metadata": pointer}), true),
            ("patch", dns, json!({"metadata": {"uid": "u"}, "spec": records("dns")}), true),
            ("patch", route, json!({"spec": {"rules": []}}), false),
            ("patch", route, json!({"metadata": pointer, "spec": {"rules": []}}), false),
            ("patch", route, json!([{"op": "remove", "path": "/spec/rules"}]), false),
            ("patch", route, json!({"metadata": {"uid": "u", "finalizers": ["undrift"]}}), false),
            ("patch", route, json!({"metadata": metadata(json!({ARN_ANNOTATION: "another"}))}), false),
            ("patch", route, json!({"metadata": metadata(json!({"note": "arn"}))}), false),
            ("patch", route, json!({"metadata": {"annotations": {ARN_ANNOTATION: "arn"}}}), false),
            ("patch", dns, json!({"metadata": {"uid": "u"}, "spec": records("another")}), false),
            ("patch", "iamauthpolicies/alpha", json!({"metadata": pointer}), false),
            ("put", route, json!({"metadata": pointer}), false),
        ] {
            let call = call(operation, json!({"path": format!("/apis/g/v1/namespaces/shop/{resource}"), "body": body}));
            assert_eq!(only_points_at(&call, Owner::Alpha, &json!("arn"), &json!("dns")), is_allowed, "{call:?}");
        }
    }

    #[test]
    fn every_member_of_a_request_is_a_field_and_an_operation_without_a_rule_is_refused() {
        let paths = [("svc-1", "service"), ("tg-1", "group alpha-old"), ("rule-1", "a rule")];
        let paths = ResourcePaths(paths.map(|(id, path)| (id.to_owned(), (Owner::Alpha, path.to_owned()))).into());
        let forward = json!({"forward": {"targetGroups": [{"targetGroupIdentifier": "tg-1", "weight": 7}]}});
        for (operation, input, expected) in [
            (
                "UpdateService",
                json!({"serviceIdentifier": "svc-1", "authType": "NONE", "novelty": 1}),
                json!(["service", {"authType": "NONE", "novelty": 1}]),
            ),
            (
                "UntagResource",
                json!({"resourceArn": "arn:service/svc-1", "tagKeys": ["team"]}),
                json!(["service", {"tag team": null}]),
            ),
            (
                "BatchUpdateRule",
                json!({"serviceIdentifier": "svc-1", "rules": [{"ruleIdentifier": "rule-1", "action": forward}]}),
                json!(["a rule", {"action": [["group alpha-old", 7]]}]),
            ),
            (
                "DeregisterTargets",
                json!({"targetGroupIdentifier": "tg-1", "targets": [{"id": "10.0.0.1", "port": 80}]}),
                json!(["group alpha-old", {"target 10.0.0.1": null}]),
            ),
            ("UpdateService", json!({"serviceIdentifier": "svc-2", "authType": "AWS_IAM"}), Value::Null),
            ("PutResourcePolicy", json!({"resourceArn": "arn:service/svc-1", "policy": "{}"}), Value::Null),
            ("CreateAccelerator", json!({"Name": "gamma"}), Value::Null),
        ] {
            let writes = writes_of(&call(operation, input), &paths);
            assert_eq!(json!(writes.map(|writes| json!([writes[0].path, writes[0].fields]))), expected, "{operation}");
        }
    }
}
