//! Creates each owner's resources, through the same API as everyone else.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::{Value, json};

use super::{Key, PREFIX, items, key_of_owner, shapes, text};
use crate::aws::{ApiError, Aws, Caller, VPC, without_nulls};
use crate::console::Console;

type Result<T> = std::result::Result<T, ApiError>;

pub struct Builder<'a> {
    aws: &'a Aws,
    /// Ids by name.
    networks: BTreeMap<String, String>,
    service_names: BTreeSet<String>,
    /// Every target group, with its tags.
    groups: Vec<Value>,
    /// The service of each route, and the subscription of each AccessLogPolicy.
    built: BTreeMap<Key, Value>,
}

impl<'a> Builder<'a> {
    pub fn new(aws: &'a Aws) -> Builder<'a> {
        let console = Console::new(aws, Caller::Controller);
        let all = |operation| console.list(operation, json!({})).into_iter();
        let name = |item: &Value| text(&item["name"]).to_owned();
        let with_tags = |mut group: Value| {
            group["tags"] = console.tags(&group);
            group
        };
        Builder {
            aws,
            networks: all("ListServiceNetworks").map(|item| (name(&item), text(&item["id"]).to_owned())).collect(),
            service_names: all("ListServices").map(|item| name(&item)).collect(),
            groups: all("ListTargetGroups").map(with_tags).collect(),
            built: BTreeMap::new(),
        }
    }

    /// What Lattice refuses is left unbuilt, as the controller would leave it.
    pub fn build(mut self, owners: &[Value]) -> BTreeMap<Key, Value> {
        for owner in owners {
            let desired = &owner["desired"];
            let built = match text(&owner["kind"]) {
                _ if desired.is_null() => continue,
                "ServiceNetwork" | "Gateway" => self.network(desired),
                "ServiceExport" => self.export(desired),
                _ => self
                    .route(desired)
                    .map(|service| self.built.extend(service.map(|service| (key_of_owner(owner), service)))),
            };
            if let Err(error) = built {
                let (kind, namespace, name) = key_of_owner(owner);
                eprintln!("note: Lattice refused part of the {kind} {namespace}/{name}: {error}");
            }
        }
        self.built
    }

    fn network(&mut self, desired: &Value) -> Result<()> {
        let (identity, network) = (&desired["identity"], &desired["network"]);
        let tags = network["role"].get("declares").map(|role| shapes::tags(identity, &[&role["extraTags"]]));
        let id = self.network_called(text(&network["name"]), tags)?;
        self.policies(identity, &id, &network["policies"], "UpdateServiceNetwork", "serviceNetworkIdentifier")?;

        let Some(wanted) = network["vpcAssociation"].get("wanted") else { return Ok(()) };
        let input = json!({
            "serviceNetworkIdentifier": id,
            "vpcIdentifier": identity["vpc"],
            "securityGroupIds": wanted.get("securityGroups").filter(|groups| !items(groups).is_empty()),
            "tags": shapes::tags(identity, &[&wanted["extraTags"]]),
        });
        ignore_conflict(self.call("CreateServiceNetworkVpcAssociation", input)).map(drop)
    }

    /// Without `tags` it is the network that a platform team makes before it installs anything.
    fn network_called(&mut self, name: &str, tags: Option<Value>) -> Result<String> {
        if !self.networks.contains_key(name) {
            let caller = if tags.is_some() { Caller::Controller } else { Caller::CloudFormation };
            let created = self.call_as(caller, "CreateServiceNetwork", json!({"name": name, "tags": tags}))?;
            self.networks.insert(name.to_owned(), text(&created["id"]).to_owned());
        }
        Ok(self.networks[name].clone())
    }

    fn policies(&mut self, identity: &Value, id: &str, policies: &Value, update: &str, identifier: &str) -> Result<()> {
        if let Some(policy) = policies["auth"].as_str() {
            self.call("PutAuthPolicy", json!({"resourceIdentifier": id, "policy": policy}))?;
            self.call(update, json!({identifier: id, "authType": "AWS_IAM"}))?;
        }
        for log in items(&policies["logs"]) {
            let tags = shapes::tags(
                identity,
                &[&json!({format!("{PREFIX}AccessLogPolicy"): log["policy"]}), &log["extraTags"]],
            );
            let input = json!({"resourceIdentifier": id, "destinationArn": log["destination"], "tags": tags});
            let (namespace, name) = text(&log["policy"]).split_once('/').unwrap_or_default();
            let key = ("AccessLogPolicy".to_owned(), namespace.to_owned(), name.to_owned());
            self.built.extend(
                ignore_conflict(self.call("CreateAccessLogSubscription", input))?.map(|created| (key, created)),
            );
        }
        Ok(())
    }

    fn export(&mut self, desired: &Value) -> Result<()> {
        for group in items(&desired["groups"]) {
            let is_it =
                |live: &Value| has_tags(live, &group["identityTags"]) && live["port"] == group["config"]["port"];
            if !self.groups.iter().any(is_it) {
                self.group(Caller::Controller, &desired["identity"], group)?;
            }
        }
        Ok(())
    }

    fn group(&mut self, caller: Caller, identity: &Value, group: &Value) -> Result<String> {
        let count = self.groups.len();
        let letters: String =
            (0..10).map(|place| char::from(b'a' + (count / 26_usize.pow(place) % 26) as u8)).collect();
        let tags = shapes::tags(identity, &[&group["identityTags"], &group["extraTags"]]);
        let name = format!("{}{letters}", text(&group["namePrefix"]));
        let input = json!({"name": name, "type": "IP", "config": shapes::group_config(group), "tags": tags});
        let id = self.call_as(caller, "CreateTargetGroup", input)?["id"].take();
        self.groups.push(
            json!({"id": id, "port": group["config"]["port"], "vpcIdentifier": group["config"]["vpc"], "tags": tags}),
        );
        for targets in items(&group["targets"]).chunks(100) {
            let targets: Vec<Value> =
                targets.iter().map(|target| json!({"id": target["address"], "port": target["port"]})).collect();
            self.call_as(caller, "RegisterTargets", json!({"targetGroupIdentifier": id, "targets": targets}))?;
        }
        Ok(text(&id).to_owned())
    }

    fn route(&mut self, desired: &Value) -> Result<Option<Value>> {
        let (identity, wanted) = (&desired["identity"], &desired["service"]);
        if !self.service_names.insert(text(&wanted["name"]).to_owned()) {
            return Ok(None);
        }
        let mut own = BTreeMap::new();
        for group in items(&desired["groups"]) {
            own.insert(text(&group["label"]), self.group(Caller::Controller, identity, group)?);
        }
        let certificate =
            match wanted["certificate"].get("discover") {
                Some(host) => self.aws.call(
                    Caller::Operator,
                    "acm",
                    "RequestCertificate",
                    json!({"DomainName": host}),
                )?["CertificateArn"]
                    .take(),
                None => wanted["certificate"]["arn"].clone(),
            };
        let tags = shapes::tags(identity, &[&wanted["routeTags"], &wanted["extraTags"]]);
        let input = json!({
            "name": wanted["name"],
            "customDomainName": wanted["customDomain"],
            "certificateArn": certificate,
            "tags": tags,
        });
        let service = self.call("CreateService", input)?;
        let id = text(&service["id"]);

        let tags = shapes::tags(identity, &[&wanted["extraTags"]]);
        self.policies(identity, id, &wanted["policies"], "UpdateService", "serviceIdentifier")?;
        for network in items(&wanted["networks"]) {
            let network = self.network_called(text(network), None)?;
            self.call(
                "CreateServiceNetworkServiceAssociation",
                json!({"serviceIdentifier": id, "serviceNetworkIdentifier": network, "tags": tags}),
            )?;
        }
        for listener in items(&wanted["listeners"]) {
            self.listener(id, listener, &own, &tags)?;
        }
        Ok(Some(service))
    }

    fn listener(&mut self, service: &str, wanted: &Value, own: &BTreeMap<&str, String>, tags: &Value) -> Result<()> {
        let is_passthrough = wanted["protocol"] == "TLS_PASSTHROUGH";
        let default_action =
            shapes::action(&wanted["defaultAction"], |backend| self.backend(backend, own, is_passthrough))?;
        let input = json!({
            "serviceIdentifier": service,
            "name": wanted["name"],
            "port": wanted["port"],
            "protocol": wanted["protocol"],
            "defaultAction": default_action,
            "tags": tags,
        });
        let listener = self.call("CreateListener", input)?;
        for rule in items(&wanted["rules"]) {
            let input = json!({
                "serviceIdentifier": service,
                "listenerIdentifier": listener["id"],
                "name": format!("k8s-1700000000-rule-{}", rule["priority"]),
                "priority": rule["priority"],
                "match": shapes::rule_match(&rule["match"]),
                "action": shapes::action(&rule["action"], |backend| self.backend(backend, own, false))?,
                "tags": tags,
            });
            self.call("CreateRule", input)?;
        }
        Ok(())
    }

    /// An import that nothing here exports is given a group, as if another cluster did.
    fn backend(&mut self, backend: &Value, own: &BTreeMap<&str, String>, is_tcp: bool) -> Result<String> {
        let Some(import) = backend.get("import") else {
            return Ok(own.get(text(&backend["own"])).map_or(text(&backend["external"]), String::as_str).to_owned());
        };
        let is_it = |live: &&Value| {
            has_tags(live, &import["tags"]) && (import["vpc"].is_null() || live["vpcIdentifier"] == import["vpc"])
        };
        if let Some(exported) = self.groups.iter().find(is_it) {
            return Ok(text(&exported["id"]).to_owned());
        }
        let cluster_tag = format!("{PREFIX}ClusterName");
        let cluster = import["tags"][&cluster_tag].as_str().unwrap_or("other");
        let vpc = import["vpc"].as_str().unwrap_or(VPC);
        let group = json!({
            "namePrefix": import["namePrefix"],
            "identityTags": import["tags"],
            "extraTags": {cluster_tag: cluster},
            "config": {"port": 80, "protocol": if is_tcp { "TCP" } else { "HTTP" }, "vpc": vpc},
            "healthCheck": {"enabled": false},
        });
        self.group(
            Caller::OtherController,
            &json!({"account": Caller::OtherController.account(), "cluster": cluster, "vpc": vpc}),
            &group,
        )
    }

    fn call(&self, operation: &str, input: Value) -> Result<Value> {
        self.call_as(Caller::Controller, operation, input)
    }

    fn call_as(&self, caller: Caller, operation: &str, input: Value) -> Result<Value> {
        let reply = self.aws.lattice(caller, operation, without_nulls(input));
        self.aws.settle();
        reply
    }
}

fn has_tags(group: &Value, wanted: &Value) -> bool {
    wanted.as_object().into_iter().flatten().all(|(key, value)| group["tags"][key] == *value)
}

/// The resource may already have been built for an earlier batch of objects.
fn ignore_conflict(reply: Result<Value>) -> Result<Option<Value>> {
    reply.map(Some).or_else(|error| if error.status == 409 { Ok(None) } else { Err(error) })
}
