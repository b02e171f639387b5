//! The resources on which IAM checks each action, as AWS's Service Authorization Reference lists them.

use serde_json::Value;

use crate::aws::accelerator::arn::Arn;
use crate::aws::lattice::identifier::{self, Kind};
use crate::aws::{ACCOUNT, Call, api, query};

/// Stands for the id of what a call creates, which IAM cannot know.
const NEW: &str = "new";

/// A malformed identifier names no resource.
pub fn of(call: &Call, action: &str) -> Vec<String> {
    let input = &call.input;
    let named = |service: &str, kind: &str, name: &str| match name.starts_with("arn:") {
        true => name.to_owned(),
        false => format!("arn:aws:{service}:{}:{ACCOUNT}:{kind}/{name}", call.region),
    };
    let arn_in = |member: &str| input[member].as_str().filter(|it| it.starts_with("arn:")).map(str::to_owned);
    let one = match action.split_once(':').unwrap_or_default() {
        ("vpc-lattice", "PutResourcePolicy") if call.service == "ram" => {
            return items(&input["resourceArns"]).filter_map(lattice_arn).collect();
        }
        ("vpc-lattice", operation) => return in_lattice(call, operation),
        ("globalaccelerator", "ListAccelerators" | "ListCrossAccountResources") => Some("*".to_owned()),
        ("globalaccelerator", _) => ["EndpointGroupArn", "ListenerArn", "AcceleratorArn", "ResourceArn"]
            .into_iter()
            .find_map(arn_in)
            .filter(|arn| Arn::parse(arn).is_some()),
        ("elasticloadbalancing", operation) if api::is_write(operation) => return in_load_balancing(call),
        ("ec2", operation) if api::is_write(operation) => {
            let input = query::structure(input);
            let mut ids =
                Vec::from_iter(items(&input["ResourceId"]).chain([&input["GroupId"]]).filter_map(Value::as_str));
            ids.extend((call.operation == "CreateSecurityGroup").then_some(NEW));
            return ids.into_iter().map(|id| named("ec2", "security-group", id)).collect();
        }
        ("events", "PutEvents") => {
            let bus = |entry: &Value| named("events", "event-bus", entry["EventBusName"].as_str().unwrap_or("default"));
            return items(&input["Entries"]).map(bus).collect();
        }
        ("dynamodb", _) => input["TableName"].as_str().map(|name| named("dynamodb", "table", name)),
        ("eks", "DescribeCluster") => input["name"].as_str().map(|name| named("eks", "cluster", name)),
        ("cloudformation", _) => Some(match input["StackName"].as_str() {
            Some(id) if id.starts_with("arn:") => id.to_owned(),
            Some(name) => named("cloudformation", "stack", &format!("{name}/*")),
            None => "*".to_owned(),
        }),
        ("sqs", _) => {
            let name = input["QueueUrl"].as_str().and_then(|url| url.rsplit('/').next());
            name.map(|name| format!("arn:aws:sqs:{}:{ACCOUNT}:{name}", call.region))
        }
        ("sns", "Publish") => arn_in("TopicArn"),
        ("ram", "AssociateResourceShare") => arn_in("resourceShareArn"),
        ("acm", "DescribeCertificate") => arn_in("certificateArn"),
        ("firehose", _) => arn_in("destinationArn"),
        ("s3", _) => arn_in("destinationArn").and_then(|arn| arn.split('/').next().map(str::to_owned)),
        _ => Some("*".to_owned()),
    };
    Vec::from_iter(one)
}

/// A listener or a rule is created on its parent.
fn in_load_balancing(call: &Call) -> Vec<String> {
    let input = query::structure(&call.input);
    let created = match call.operation.as_str() {
        "CreateLoadBalancer" if input["Type"] == "network" => Some("loadbalancer/net"),
        "CreateLoadBalancer" => Some("loadbalancer/app"),
        "CreateTargetGroup" => Some("targetgroup"),
        _ => None,
    };
    if let Some((kind, name)) = created.zip(input["Name"].as_str()) {
        return vec![format!("arn:aws:elasticloadbalancing:{}:{ACCOUNT}:{kind}/{name}/{NEW}", call.region)];
    }
    let single = ["LoadBalancerArn", "ListenerArn", "RuleArn", "TargetGroupArn"].map(|member| &input[member]);
    let listed = items(&input["ResourceArns"]).chain(items(&input["RulePriorities"]).map(|pair| &pair["RuleArn"]));
    single.into_iter().chain(listed).filter_map(Value::as_str).map(str::to_owned).collect()
}

fn in_lattice(call: &Call, operation: &str) -> Vec<String> {
    if operation.starts_with("List") && operation != "ListTargets" {
        return vec!["*".to_owned()];
    }
    let input = &call.input;
    let arn_in = |member: &str| lattice_arn(&input[member]);
    let child = |parent: Option<String>, child: &Value| Some(identifier::child_arn(&parent?, lattice_id(child)?));
    let listener = || child(arn_in("serviceIdentifier"), &input["listenerIdentifier"]);

    if let Some(noun) = call.operation.strip_prefix("Create") {
        let kind = noun.to_lowercase();
        let created = match noun {
            "Listener" => arn_in("serviceIdentifier").map(|service| format!("{service}/{kind}/{NEW}")),
            "Rule" => listener().map(|listener| format!("{listener}/{kind}/{NEW}")),
            _ => Some(format!("arn:aws:vpc-lattice:{}:{ACCOUNT}:{kind}/{NEW}", call.region)),
        };
        // An association or a subscription also needs the action on what it joins. Its tags do not.
        let joins = operation != "TagResource" && !matches!(noun, "Listener" | "Rule");
        let joined = ["serviceIdentifier", "serviceNetworkIdentifier", "resourceIdentifier"].map(arn_in);
        return created.into_iter().chain(joined.into_iter().flatten().filter(|_| joins)).collect();
    }
    if call.operation == "BatchUpdateRule" {
        return items(&input["rules"]).filter_map(|rule| child(listener(), &rule["ruleIdentifier"])).collect();
    }
    Vec::from_iter(if operation.ends_with("Rule") {
        child(listener(), &input["ruleIdentifier"])
    } else if operation.ends_with("Listener") {
        listener()
    } else {
        let mut members = input.as_object().into_iter().flatten();
        let subject = members.find(|(name, _)| name.ends_with("Identifier") || *name == "resourceArn");
        subject.and_then(|(_, identifier)| lattice_arn(identifier))
    })
}

/// Lattice takes an id or an ARN.
fn lattice_arn(identifier: &Value) -> Option<String> {
    let text = identifier.as_str()?;
    identifier::ids_in_arn(text).map(|_| text.to_owned()).or_else(|| Kind::of(text).map(|_| identifier::arn(text)))
}

fn lattice_id(identifier: &Value) -> Option<&str> {
    identifier.as_str()?.rsplit('/').next().filter(|id| Kind::of(id).is_some())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}
