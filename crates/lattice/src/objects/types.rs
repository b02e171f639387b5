//! The fields that we read. An optional one stays optional here, and gets its CRD default where it is used.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::Value;
use undrift_core::{
    kubernetes::{Condition, Ignored, Metadata, Object, null_as_default},
    lenient,
};
use undrift_platform::cluster::Selector;

use crate::model::HealthCheck;

pub const SERVICE_LABEL: &str = "kubernetes.io/service-name";
pub const EXPORT_FINALIZER: &str = "serviceexport.k8s.aws/resources";

/// For what a sweep holds by the thousand. A `Vec` read from JSON keeps room for at least four.
type List<T> = Box<[T]>;

pub type Bare = Object<Ignored>;
pub type GatewayClass = Object<ClassSpec>;
pub type Gateway = Object<GatewaySpec>;
// The three kinds of route have one shape, as far as we read them.
undrift_core::object!(Route, RouteSpec, RouteStatus);
pub type Service = Object<ServiceSpec>;
undrift_core::object!(ServiceExport, ExportSpec, Ignored);
pub type ServiceNetwork = Object<Ignored, Conditions>;
pub type DnsEndpoint = Object<DnsSpec>;
pub type Policy<Body> = Object<PolicySpec<Body>, Conditions>;
pub type TargetGroupPolicy = Policy<GroupSettings>;
pub type AuthPolicy = Policy<AuthSettings>;
pub type AccessLogPolicy = Policy<LogSettings>;
pub type VpcAssociationPolicy = Policy<VpcSettings>;

lenient! {
    pub struct Conditions {
        pub conditions: Vec<Condition>,
    }

    pub struct ClassSpec {
        pub controller_name: String,
    }

    pub struct GatewaySpec {
        pub gateway_class_name: String,
        pub listeners: Vec<GatewayListener>,
    }

    pub struct GatewayListener {
        pub name: String,
        pub port: i32,
        pub protocol: String,
        pub hostname: Option<String>,
        pub tls: Option<Tls>,
        pub allowed_routes: AllowedRoutes,
    }

    pub struct Tls {
        pub mode: Option<String>,
        pub options: BTreeMap<String, String>,
    }

    pub struct AllowedRoutes {
        pub kinds: Vec<RouteKind>,
        pub namespaces: RouteNamespaces,
    }

    pub struct RouteKind {
        pub kind: String,
    }

    pub struct RouteNamespaces {
        pub from: String,
        pub selector: Option<Selector>,
    }

    pub struct RouteSpec {
        pub parent_refs: List<ParentRef>,
        pub hostnames: List<String>,
        pub rules: Option<List<RouteRule>>,
    }

    pub struct ParentRef {
        pub namespace: Option<String>,
        pub name: String,
        pub section_name: Option<String>,
        pub port: Option<i32>,
    }

    pub struct RouteRule {
        pub matches: List<RouteMatch>,
        pub backend_refs: List<BackendRef>,
    }

    pub struct RouteMatch {
        pub path: Option<ValueMatch>,
        pub method: Option<Method>,
        pub headers: List<ValueMatch>,
        pub query_params: Option<Vec<Ignored>>,
    }

    pub struct ValueMatch {
        pub r#type: Option<String>,
        pub name: String,
        pub value: Option<String>,
    }

    pub struct GrpcMethod {
        pub r#type: Option<String>,
        pub service: Option<String>,
        pub method: Option<String>,
    }

    pub struct BackendRef {
        pub kind: Option<String>,
        pub namespace: Option<String>,
        pub name: String,
        pub port: Option<i32>,
        pub weight: Option<i32>,
    }

    pub struct RouteStatus {
        #[serde(deserialize_with = "null_as_default")]
        pub parents: List<ParentStatus>,
    }

    pub struct ParentStatus {
        pub controller_name: String,
        pub conditions: List<Condition>,
    }

    pub struct ServiceSpec {
        pub ports: List<Port>,
        pub ip_families: List<String>,
    }

    pub struct Port {
        pub name: Option<String>,
        pub port: Option<i32>,
    }

    pub struct EndpointSlice {
        pub metadata: Option<Box<Metadata>>,
        #[serde(deserialize_with = "null_as_default")]
        pub ports: List<Port>,
        #[serde(deserialize_with = "null_as_default")]
        pub endpoints: List<Endpoint>,
    }

    pub struct Endpoint {
        pub addresses: List<String>,
        pub conditions: EndpointConditions,
        pub node_name: Option<Box<str>>,
    }

    pub struct EndpointConditions {
        pub terminating: Option<bool>,
    }

    pub struct ExportSpec {
        pub exported_ports: Vec<ExportedPort>,
    }

    pub struct ExportedPort {
        pub port: i32,
        pub route_type: String,
    }

    pub struct DnsSpec {
        pub endpoints: Vec<Value>,
    }

    pub struct PolicySpec<Body: Default> {
        pub target_ref: TargetRef,
        #[serde(flatten)]
        pub body: Body,
    }

    pub struct TargetRef {
        pub group: String,
        pub kind: String,
        pub name: String,
        pub namespace: Option<String>,
    }

    pub struct GroupSettings {
        pub protocol: Option<String>,
        pub protocol_version: Option<String>,
        pub health_check: Option<HealthCheck>,
    }

    pub struct AuthSettings {
        pub policy: String,
    }

    pub struct LogSettings {
        pub destination_arn: String,
    }

    pub struct VpcSettings {
        pub security_group_ids: Vec<String>,
        pub associate_with_vpc: Option<bool>,
    }
}

#[derive(Debug, Deserialize)]
#[serde(untagged)]
pub enum Method {
    Http(String),
    Grpc(GrpcMethod),
}

impl Conditions {
    pub fn get(&self, r#type: &str) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == r#type)
    }
}

impl BackendRef {
    pub fn kind(&self) -> &str {
        self.kind.as_deref().unwrap_or("Service")
    }

    pub fn namespace<'a>(&'a self, route: &'a Route) -> &'a str {
        self.namespace.as_deref().unwrap_or(&route.metadata.namespace)
    }
}

impl GatewayListener {
    pub fn tls_mode(&self) -> Option<&str> {
        self.tls.as_ref().map(|tls| tls.mode.as_deref().unwrap_or("Terminate"))
    }
}

impl Route {
    pub fn backend_refs(&self) -> impl Iterator<Item = &BackendRef> {
        self.spec.rules.iter().flatten().flat_map(|rule| &rule.backend_refs)
    }

    /// The Gateway that each parentRef is first looked up as: one without a namespace inherits the last one given.
    pub fn sticky_parents(&self) -> impl Iterator<Item = (&str, &str)> {
        self.spec.parent_refs.iter().scan(self.metadata.namespace.as_str(), |namespace, parent| {
            *namespace = parent.namespace.as_deref().unwrap_or(namespace);
            Some((*namespace, parent.name.as_str()))
        })
    }

    pub fn dns_endpoint_name(&self) -> String {
        format!("{}-dns", self.metadata.name)
    }
}

impl ParentRef {
    pub fn gateway<'a>(&'a self, route: &'a Route) -> (&'a str, &'a str) {
        (self.namespace.as_deref().unwrap_or(&route.metadata.namespace), &self.name)
    }
}

impl ServiceExport {
    pub fn service_name(&self) -> &str {
        let named = self.metadata.annotation(crate::model::key::EXPORTED_SERVICE).map(str::trim);
        named.filter(|name| !name.is_empty()).unwrap_or(&self.metadata.name)
    }
}
