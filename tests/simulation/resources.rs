//! An owner's resources as the referee compares them: by path, which a rebuild keeps, and by field.

use std::collections::BTreeMap;

use serde_json::{Value, json};
use undrift_sandbox::{Console, console::backend_of};

use super::estate::{MANAGED_BY, NAMESPACE, Owner};

pub const SERVICE: &str = "service";
/// The field that is `true` for every resource.
pub const EXISTS: &str = "exists";
/// The suffix for the path of a resource whose own path is taken by another.
pub const DUPLICATE_SUFFIX: &str = " (again)";

/// A field that is absent is null.
pub type Fields = BTreeMap<String, Value>;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Key {
    /// Such as `service > listener 80 > rule /split`.
    pub path: String,
    pub field: String,
}

impl Key {
    pub fn new(path: &str, field: &str) -> Self {
        Self { path: path.to_owned(), field: field.to_owned() }
    }

    /// The tag that says which cluster a service belongs to.
    pub fn manager() -> Self {
        Self::new(SERVICE, &format!("tag {MANAGED_BY}"))
    }

    pub fn is_target(&self) -> bool {
        self.field.starts_with("target ")
    }

    /// Whether `value` says that a group lacks this target, or its one endpoint.
    pub fn is_absent_member(&self, value: &Value) -> bool {
        (self.is_target() || self.field == "endpoints") && (value.is_null() || *value == json!([]))
    }

    pub fn is_tag(&self) -> bool {
        self.field.starts_with("tag ")
    }

    /// No spec declares values that AWS generates, or an accelerator's health checks.
    pub fn can_be_declared(&self) -> bool {
        !["arn", "dnsEntry", "HealthCheck", "ThresholdCount"].iter().any(|start| self.field.starts_with(start))
    }

    pub fn is_at_or_under(&self, path: &str) -> bool {
        self.path.strip_prefix(path).is_some_and(|rest| rest.is_empty() || rest.starts_with(" > "))
    }
}

impl std::fmt::Display for Key {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{}: {}", self.path, self.field)
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resource {
    pub id: String,
    pub fields: Fields,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Resources(pub BTreeMap<String, Resource>);

impl Resources {
    pub fn value(&self, key: &Key) -> &Value {
        self.0.get(&key.path).and_then(|resource| resource.fields.get(&key.field)).unwrap_or(&Value::Null)
    }

    pub fn id(&self, path: &str) -> Option<&str> {
        self.0.get(path).map(|resource| resource.id.as_str())
    }

    pub fn keys_at(&self, path: &str) -> Vec<Key> {
        let fields = self.0.get(path).into_iter().flat_map(|resource| resource.fields.keys());
        fields.map(|field| Key::new(path, field)).filter(Key::can_be_declared).collect()
    }

    pub fn has_parent_of(&self, path: &str) -> bool {
        path.rsplit_once(" > ").is_none_or(|(parent, _)| self.0.contains_key(parent))
    }

    /// A resource that only one side has is one difference, whatever is in it or under it.
    pub fn differences(&self, other: &Self) -> Vec<Key> {
        let mut keys = Vec::new();
        for path in self.0.keys().chain(other.0.keys()) {
            if self.0.contains_key(path) && other.0.contains_key(path) {
                keys.extend(self.keys_at(path).into_iter().chain(other.keys_at(path)));
            } else if self.has_parent_of(path) && other.has_parent_of(path) {
                keys.push(Key::new(path, EXISTS));
            }
        }
        keys.retain(|key| self.value(key) != other.value(key));
        keys.sort();
        keys.dedup();
        keys
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Service,
    Association,
    Listener,
    Rule,
    TargetGroup,
    Accelerator,
    AcceleratorListener,
    EndpointGroup,
}

impl Kind {
    /// `members` are those of a request to create one, or of a reply that describes one.
    pub fn path(self, parent: &str, members: &Value) -> String {
        match self {
            Self::Service => SERVICE.to_owned(),
            Self::Association => format!("{parent} > association"),
            Self::Listener => format!("{parent} > listener {}", members["port"]),
            Self::Rule => {
                format!("{parent} > rule {}", text(&members["match"]["httpMatch"]["pathMatch"]["match"]["prefix"]))
            }
            Self::TargetGroup => format!("group {}", backend_of(members).trim_start_matches(&format!("{NAMESPACE}-"))),
            Self::Accelerator => "accelerator".to_owned(),
            Self::AcceleratorListener => format!("{parent} > listener {}", text(&members["Protocol"])),
            Self::EndpointGroup => format!("{parent} > group"),
        }
    }

    /// The member of a reply that identifies one, and those that are its content.
    fn members(self) -> (&'static str, &'static str) {
        match self {
            Self::Service => {
                ("id", "name arn dnsEntry authType policy customDomainName certificateArn idleTimeoutSeconds tags")
            }
            Self::Association => ("id", "serviceNetworkId tags"),
            Self::Listener => ("id", "protocol port defaultAction tags"),
            Self::Rule => ("id", "priority match action tags"),
            Self::TargetGroup => ("id", "type config targets tags"),
            Self::Accelerator => ("AcceleratorArn", "Name IpAddressType Enabled tags"),
            Self::AcceleratorListener => ("ListenerArn", "Protocol PortRanges ClientAffinity"),
            Self::EndpointGroup => (
                "EndpointGroupArn",
                "EndpointGroupRegion TrafficDialPercentage PortOverrides EndpointDescriptions HealthCheckPort \
                 HealthCheckProtocol HealthCheckPath HealthCheckIntervalSeconds ThresholdCount",
            ),
        }
    }
}

/// The owner and the path of every id that has existed. A resource keeps the path that it first had.
#[derive(Default)]
pub struct ResourcePaths(pub BTreeMap<String, (Owner, String)>);

impl ResourcePaths {
    pub fn of(&self, id_or_arn: &Value) -> Option<&str> {
        self.0.get(id_in(id_or_arn)).map(|(_, path)| path.as_str())
    }

    /// Normalizes members, so that equivalent requests and replies give equal fields. Unknown members are kept.
    pub fn fields<'a>(&self, members: impl IntoIterator<Item = (&'a String, &'a Value)>) -> Fields {
        let mut fields = Fields::new();
        for (member, value) in members {
            let tag = |key: &str, value: &Value| (format!("tag {key}"), value.clone());
            let one = |field: &str, value: Value| vec![(field.to_owned(), value)];
            fields.extend(match member.as_str() {
                "config" => Vec::from_iter(self.fields(entries(value))),
                "tags" => entries(value).map(|(key, value)| tag(key, value)).collect(),
                "Tags" => items(value).map(|it| tag(text(&it["Key"]), &it["Value"])).collect(),
                "tagKeys" | "TagKeys" => items(value).map(|key| tag(text(key), &Value::Null)).collect(),
                "targets" => {
                    items(value).map(|it| (format!("target {}", text(&it["id"])), it["port"].clone())).collect()
                }
                "healthCheck" => one(member, health_check(value)),
                "action" | "defaultAction" => one(member, self.action(value)),
                "policy" => one("authPolicy", serde_json::from_str(text(value)).unwrap_or_else(|_| value.clone())),
                "serviceNetworkIdentifier" => one("serviceNetworkId", value.clone()),
                "TrafficDialPercentage" => one(member, json!(value.as_f64())),
                "PortOverrides" if items(value).next().is_none() => one(member, Value::Null),
                "EndpointConfigurations" | "EndpointDescriptions" => {
                    let endpoint =
                        |it: &Value| json!([it["EndpointId"], it["Weight"], it["ClientIPPreservationEnabled"]]);
                    one("endpoints", items(value).map(endpoint).collect())
                }
                _ => one(member, value.clone()),
            });
        }
        fields
    }

    fn action(&self, action: &Value) -> Value {
        let share = |it: &Value| json!([self.of(&it["targetGroupIdentifier"]), it["weight"]]);
        action.get("forward").map_or_else(|| action.clone(), |it| items(&it["targetGroups"]).map(share).collect())
    }

    /// What AWS holds, without waiting for any transition. What is being deleted counts as gone.
    pub fn read(&mut self, aws: &Console, owner: Owner) -> Resources {
        let mut reader = Reader { paths: self, aws, owner, found: Resources::default() };
        match owner {
            Owner::Gamma => reader.accelerators(),
            Owner::Alpha | Owner::Beta => reader.route(),
        }
        reader.found
    }
}

struct Reader<'a> {
    paths: &'a mut ResourcePaths,
    aws: &'a Console,
    owner: Owner,
    found: Resources,
}

impl Reader<'_> {
    fn route(&mut self) {
        let (aws, owner) = (self.aws, self.owner);
        let is_staying = |it: &Value| it["status"] != "DELETE_IN_PROGRESS";
        for backend in owner.backends() {
            for mut group in aws.groups(&format!("{NAMESPACE}-{backend}")) {
                group["targets"] = aws.targets(&group).into();
                self.add_with_tags(Kind::TargetGroup, "", group);
            }
        }
        for listed in
            aws.list("ListServices", json!({})).iter().filter(|it| it["name"] == owner.service() && is_staying(it))
        {
            let mut service = aws.read("GetService", listed);
            service["policy"] = aws.read("GetAuthPolicy", listed)["policy"].take();
            let path = self.add_with_tags(Kind::Service, "", service);
            for association in
                aws.list_under("ListServiceNetworkServiceAssociations", listed).into_iter().filter(is_staying)
            {
                self.add_with_tags(Kind::Association, &path, association);
            }
            for listener in aws.list_under("ListListeners", listed) {
                let path = self.add_with_tags(Kind::Listener, &path, aws.read("GetListener", &listener));
                for rule in aws.rules(&listener) {
                    self.add_with_tags(Kind::Rule, &path, rule);
                }
            }
        }
    }

    fn accelerators(&mut self) {
        let aws = self.aws;
        for mut accelerator in aws.accelerators() {
            accelerator["tags"] = aws.ga_tags(&accelerator);
            let path = self.add(Kind::Accelerator, "", &accelerator);
            for listener in aws.ga_listeners(&accelerator) {
                let path = self.add(Kind::AcceleratorListener, &path, &listener);
                for group in aws.endpoint_groups(&listener) {
                    self.add(Kind::EndpointGroup, &path, &group);
                }
            }
        }
    }

    fn add_with_tags(&mut self, kind: Kind, parent: &str, mut reply: Value) -> String {
        reply["tags"] = self.aws.tags(&reply);
        self.add(kind, parent, &reply)
    }

    /// Returns the resource's path.
    fn add(&mut self, kind: Kind, parent: &str, reply: &Value) -> String {
        let (identifier, content) = kind.members();
        let id = id_in(&reply[identifier]).to_owned();
        let mut path = self.paths.0.entry(id.clone()).or_insert((self.owner, kind.path(parent, reply))).1.clone();
        while self.found.0.contains_key(&path) {
            path.push_str(DUPLICATE_SUFFIX);
        }
        let mut fields = self.paths.fields(entries(reply).filter(|(name, _)| content.split(' ').any(|it| it == *name)));
        fields.retain(|_, value| !value.is_null());
        fields.insert(EXISTS.to_owned(), true.into());
        self.found.0.insert(path.clone(), Resource { id, fields });
        path
    }
}

/// The settings of a check that is off have no effect, and port 0 stands for none.
fn health_check(check: &Value) -> Value {
    let settings = entries(check).filter(|(name, value)| *name != "port" || **value != 0);
    if check["enabled"] == true { settings.map(|(name, value)| (name, value.clone())).collect() } else { "off".into() }
}

pub fn id_in(id_or_arn: &Value) -> &str {
    text(id_or_arn).rsplit('/').next().unwrap_or_default()
}

pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}
