//! The kinds of object that the sandbox serves.

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use serde_json::{Value, json};

pub const GATEWAY_API: &str = "gateway.networking.k8s.io";
pub const LATTICE: &str = "application-networking.k8s.aws";
pub const ACCELERATOR: &str = "aga.k8s.aws";
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.');

#[derive(Debug)]
pub struct Kind {
    pub name: &'static str,
    pub plural: &'static str,
    pub short_names: &'static [&'static str],
    pub group: &'static str,
    /// Those that today's CRDs serve, the preferred one first. All have the same schema.
    pub versions: &'static [&'static str],
    pub namespaced: bool,
    /// Whether `status` is written apart from the rest, through a subresource.
    pub status_subresource: bool,
    /// Whether a CRD defines it.
    pub custom: bool,
}

/// In an order in which they can be created: what is referred to comes before what refers to it.
pub static KINDS: [Kind; 31] = [
    Kind::built_in("Namespace", "namespaces", "").short(&["ns"]).cluster_scoped(),
    Kind::built_in("ConfigMap", "configmaps", "").short(&["cm"]).without_status(),
    Kind::built_in("Secret", "secrets", "").without_status(),
    Kind::built_in("ServiceAccount", "serviceaccounts", "").short(&["sa"]).without_status(),
    Kind::built_in("Event", "events", "").short(&["ev"]).without_status(),
    Kind::built_in("Deployment", "deployments", "apps").short(&["deploy"]),
    Kind::built_in("Node", "nodes", "").short(&["no"]).cluster_scoped(),
    Kind::built_in("Pod", "pods", "").short(&["po"]),
    Kind::built_in("PodDisruptionBudget", "poddisruptionbudgets", "policy").short(&["pdb"]),
    Kind::built_in("Service", "services", "").short(&["svc"]),
    Kind::built_in("EndpointSlice", "endpointslices", "discovery.k8s.io").without_status(),
    Kind::built_in("IngressClass", "ingressclasses", "networking.k8s.io").cluster_scoped().without_status(),
    Kind::built_in("Ingress", "ingresses", "networking.k8s.io").short(&["ing"]),
    Kind::custom("GatewayClass", "gatewayclasses", GATEWAY_API, &["v1", "v1beta1"]).short(&["gc"]).cluster_scoped(),
    Kind::custom("Gateway", "gateways", GATEWAY_API, &["v1", "v1beta1"]).short(&["gtw"]),
    // Older releases of the Gateway API have no `v1` of this kind.
    Kind::custom("ReferenceGrant", "referencegrants", GATEWAY_API, &["v1beta1", "v1"]).without_status(),
    Kind::custom("ServiceNetwork", "servicenetworks", LATTICE, &["v1alpha1"]).cluster_scoped(),
    Kind::custom("ServiceExport", "serviceexports", LATTICE, &["v1alpha1"]).without_status(),
    Kind::custom("ServiceImport", "serviceimports", LATTICE, &["v1alpha1"]).without_status(),
    Kind::custom("HTTPRoute", "httproutes", GATEWAY_API, &["v1", "v1beta1"]),
    Kind::custom("GRPCRoute", "grpcroutes", GATEWAY_API, &["v1"]),
    Kind::custom("TLSRoute", "tlsroutes", GATEWAY_API, &["v1"]),
    Kind::custom("AccessLogPolicy", "accesslogpolicies", LATTICE, &["v1alpha1"]),
    Kind::custom("IAMAuthPolicy", "iamauthpolicies", LATTICE, &["v1alpha1"]),
    Kind::custom("TargetGroupPolicy", "targetgrouppolicies", LATTICE, &["v1alpha1"]),
    Kind::custom("VpcAssociationPolicy", "vpcassociationpolicies", LATTICE, &["v1alpha1"]),
    Kind::custom("DNSEndpoint", "dnsendpoints", "externaldns.k8s.io", &["v1alpha1"]),
    Kind::custom("GlobalAccelerator", "globalaccelerators", ACCELERATOR, &["v1beta1"]),
    Kind::custom("TargetGroupBinding", "targetgroupbindings", "elbv2.k8s.aws", &["v1beta1"]),
    Kind::custom("NodePool", "nodepools", "karpenter.sh", &["v1"]).cluster_scoped(),
    Kind::custom("NodeClaim", "nodeclaims", "karpenter.sh", &["v1"]).cluster_scoped(),
];

impl Kind {
    const fn custom(
        name: &'static str,
        plural: &'static str,
        group: &'static str,
        versions: &'static [&'static str],
    ) -> Kind {
        Kind {
            name,
            plural,
            short_names: &[],
            group,
            versions,
            namespaced: true,
            status_subresource: true,
            custom: true,
        }
    }

    const fn built_in(name: &'static str, plural: &'static str, group: &'static str) -> Kind {
        Kind { custom: false, ..Kind::custom(name, plural, group, &["v1"]) }
    }

    const fn short(self, short_names: &'static [&'static str]) -> Kind {
        Kind { short_names, ..self }
    }

    const fn cluster_scoped(self) -> Kind {
        Kind { namespaced: false, ..self }
    }

    const fn without_status(self) -> Kind {
        Kind { status_subresource: false, ..self }
    }

    pub fn named(name: &str) -> Option<&'static Kind> {
        KINDS.iter().find(|kind| kind.name == name)
    }

    /// Any version will do, but not any group: other projects have a `Gateway` or a `ServiceExport` too.
    pub fn of(object: &Value) -> Option<&'static Kind> {
        let kind = Kind::named(object["kind"].as_str()?)?;
        let group = object["apiVersion"].as_str().map(|it| it.split_once('/').map_or("", |(group, _)| group));
        group.is_none_or(|group| group == kind.group).then_some(kind)
    }

    /// As the API server names it in messages: `httproutes.gateway.networking.k8s.io`.
    pub fn qualified(&self) -> String {
        format!("{}.{}", self.plural, self.group).trim_end_matches('.').to_owned()
    }

    /// An empty `namespace` means all of them.
    pub fn collection_path(&self, version: &str, namespace: &str) -> String {
        let root = root_path(self.group, version);
        if self.namespaced && !namespace.is_empty() {
            format!("/{root}/namespaces/{}/{}", utf8_percent_encode(namespace, ESCAPED), self.plural)
        } else {
            format!("/{root}/{}", self.plural)
        }
    }

    pub fn object_path(&self, version: &str, namespace: &str, name: &str) -> String {
        format!("{}/{}", self.collection_path(version, namespace), utf8_percent_encode(name, ESCAPED))
    }

    /// Moves an object of this kind to the preferred version, and to a namespace only if the kind has one.
    pub fn normalize(&self, object: &mut Value) {
        object["apiVersion"] = group_version(self.group, self.versions[0]).into();
        let Some(metadata) = object["metadata"].as_object_mut() else { return };
        let namespace = metadata.remove("namespace").filter(|it| !it.is_null() && it != "");
        if self.namespaced {
            metadata.insert("namespace".to_owned(), namespace.unwrap_or_else(|| "default".into()));
        }
    }

    /// A CRD that accepts any content.
    pub fn schemaless_crd(&self, versions: &[String]) -> Value {
        let version = |version: &String| {
            json!({
                "name": version,
                "served": true,
                "storage": *version == versions[0],
                "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}},
                "subresources": if self.status_subresource { json!({"status": {}}) } else { json!({}) },
            })
        };
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            // The server demands the annotation of any group under k8s.io.
            "metadata": {"name": self.qualified(), "annotations": {"api-approved.kubernetes.io": "unapproved"}},
            "spec": {
                "group": self.group,
                "scope": if self.namespaced { "Namespaced" } else { "Cluster" },
                "names": {"kind": self.name, "plural": self.plural, "shortNames": self.short_names},
                "versions": versions.iter().map(version).collect::<Vec<_>>(),
            },
        })
    }
}

pub fn group_version(group: &str, version: &str) -> String {
    if group.is_empty() { version.to_owned() } else { format!("{group}/{version}") }
}

pub fn root_path(group: &str, version: &str) -> String {
    if group.is_empty() { format!("api/{version}") } else { format!("apis/{group}/{version}") }
}
