//! The objects that the controller has built a load balancer for. Pure.
//!
//! Its finalizers say exactly which those are, and which group an Ingress is in, so no class has to be resolved.

use std::collections::BTreeMap;

use jiff::Timestamp;
use serde::Deserialize;
use serde_json::Value;
use undrift_accelerator::flags::Flags;
use undrift_core::{
    digest,
    domain::{Declared, DesiredState, Refusal},
    kubernetes::{Condition, Kind, Metadata},
    model::{KindInfo, Owner, OwnerKind, Release, parsed},
};
use undrift_platform::cluster::ControllerDeployment;

use crate::fields::{items, text};

pub const WAKE_ANNOTATION: &str = "undrift/reconcile-requested-at";
const GROUP_FINALIZER: &str = "group.ingress.k8s.aws/";
const INGRESSES: Kind = Kind::built_in("networking.k8s.io/v1", "ingresses").shortened_to("ing");
pub const BINDINGS: Kind = Kind::custom("elbv2.k8s.aws/v1beta1", "targetgroupbindings");

undrift_core::owner_kinds! {
    pub const INGRESS = KindInfo::repaired(16, "Ingress", INGRESSES);
    pub const INGRESS_GROUP = KindInfo { is_repaired: true, ..KindInfo::reported(17, "IngressGroup", None) };
    pub const SERVICE = KindInfo::repaired(18, "Service", Kind::SERVICE.shortened_to("svc"));
    pub const GATEWAY = KindInfo { object_name: "Gateway", ..KindInfo::repaired(19, "ELBGateway", Kind::GATEWAY) };
}

pub mod tag {
    use undrift_core::model::Owner;

    use super::{GATEWAY, INGRESS, INGRESS_GROUP, SERVICE};
    use crate::aws::Tags;

    pub const CLUSTER: &str = "elbv2.k8s.aws/cluster";

    /// The one that the controller's stack tag names.
    pub fn owner(tags: &Tags) -> Option<Owner> {
        let prefixes = [
            ("ingress.k8s.aws", INGRESS),
            ("service.k8s.aws", SERVICE),
            ("gateway.k8s.aws.alb", GATEWAY),
            ("gateway.k8s.aws.nlb", GATEWAY),
        ];
        let (stack, kind) = prefixes.iter().find_map(|(it, kind)| Some((tags.get(&format!("{it}/stack"))?, *kind)))?;
        Some(match stack.split_once('/') {
            Some((namespace, name)) => Owner::new(kind, namespace, name),
            None => Owner::new(INGRESS_GROUP, "", stack),
        })
    }
}

/// An Ingress, a Service or a Gateway.
#[derive(Deserialize)]
#[serde(from = "Value")]
pub struct Object {
    pub metadata: Metadata,
    spec_digest: String,
    hostname: Option<String>,
    /// When its spec or its annotations were last set, other than by undrift.
    edited_at: Option<Timestamp>,
    /// Only a Gateway has these.
    conditions: Vec<Condition>,
}

impl From<Value> for Object {
    fn from(object: Value) -> Self {
        let mut metadata: Metadata = parsed(&object["metadata"]).unwrap_or_default();
        metadata.annotations.remove(WAKE_ANNOTATION);
        let status = &object["status"];
        let hostname =
            status["loadBalancer"]["ingress"][0]["hostname"].as_str().or(status["addresses"][0]["value"].as_str());
        let is_an_edit = |it: &&Value| {
            let fields = &it["fieldsV1"];
            it["manager"] != "undrift"
                && (fields["f:spec"].is_object() || fields["f:metadata"]["f:annotations"].is_object())
        };
        let edits = items(&object["metadata"]["managedFields"]).filter(is_an_edit);
        Self {
            metadata,
            spec_digest: digest::short(&object["spec"]),
            hostname: hostname.map(str::to_lowercase),
            edited_at: edits.filter_map(|it| text(&it["time"]).parse().ok()).max(),
            conditions: parsed(&status["conditions"]).filter(|_| status["addresses"].is_array()).unwrap_or_default(),
        }
    }
}

impl Object {
    /// `kind` is the object's own. An Ingress that is changing groups has two for a moment.
    pub fn owners(&self, kind: OwnerKind) -> impl Iterator<Item = Owner> {
        let Metadata { namespace, name, finalizers, .. } = &self.metadata;
        finalizers.iter().filter_map(move |finalizer| match (kind, finalizer.as_str()) {
            (INGRESS, "ingress.k8s.aws/resources")
            | (SERVICE, "service.k8s.aws/resources")
            | (GATEWAY, "gateway.k8s.aws/alb" | "gateway.k8s.aws/nlb") => Some(Owner::new(kind, namespace, name)),
            (INGRESS, other) => Some(Owner::new(INGRESS_GROUP, "", other.strip_prefix(GROUP_FINALIZER)?)),
            _ => None,
        })
    }
}

/// A TargetGroupBinding.
#[derive(Deserialize)]
pub struct Binding {
    pub metadata: Metadata,
    #[serde(default)]
    spec: Value,
}

impl Binding {
    /// Whether the controller has made it for an Ingress or a Gateway that forwards to the Service.
    pub fn makes_a_backend_of(&self, service: &str) -> bool {
        let is_theirs = |label: &String| ["ingress.k8s.aws/", "gateway.k8s.aws"].iter().any(|it| label.starts_with(it));
        self.spec["serviceRef"]["name"] == service && self.metadata.labels.keys().any(is_theirs)
    }
}

/// What the cluster says of a load balancer. It says nothing of its settings.
#[derive(Debug, Default)]
pub struct Declaration {
    /// The objects, each with its UID. Annotating any of them starts a pass over the whole load balancer.
    pub members: Vec<(Owner, String)>,
    /// From the status, in lower case.
    pub hostname: String,
    /// The values that the cluster's tag may have.
    pub cluster_names: Vec<String>,
    /// Changes whenever the members or the controller's Deployment ask for something else.
    pub version: String,
    pub edited_at: Option<Timestamp>,
    /// A Gateway's status is of an earlier generation.
    pub is_status_behind: bool,
    /// The values of the members' annotations.
    pub annotations: String,
}

pub fn cluster_names(deployments: &[ControllerDeployment], default: &str) -> Vec<String> {
    let stated = deployments.iter().filter_map(|it| Flags::of(it).last("cluster-name").map(str::to_owned));
    let names = Vec::from_iter(stated);
    if names.is_empty() { vec![default.to_owned()] } else { names }
}

/// The kind of the owner's objects.
pub fn member_kind(owner: &Owner) -> OwnerKind {
    if owner.kind == INGRESS_GROUP { INGRESS } else { owner.kind }
}

pub fn declared(
    owner: &Owner,
    members: &[&Object],
    deployments: &[ControllerDeployment],
    cluster: &str,
) -> Declared<Declaration> {
    let staying = Vec::from_iter(members.iter().copied().filter(|it| !it.metadata.is_deleting()));
    let refusal = match (members, staying.iter().find_map(|it| it.hostname.clone())) {
        ([], _) => Refusal::NotOurs,
        _ if staying.is_empty() => Refusal::Pending("it is being deleted".to_owned()),
        (_, None) => Refusal::Pending("its status names no load balancer yet".to_owned()),
        (_, Some(hostname)) => {
            return Declared::Desired(desired_state(owner, &staying, hostname, deployments, cluster));
        }
    };
    Err(refusal).into()
}

fn desired_state(
    owner: &Owner,
    members: &[&Object],
    hostname: String,
    deployments: &[ControllerDeployment],
    cluster: &str,
) -> DesiredState<Declaration> {
    let as_owner = |it: &Metadata| Owner::new(member_kind(owner), &it.namespace, &it.name);
    let metadata = || members.iter().map(|it| &it.metadata);
    let specs = Vec::from_iter(members.iter().map(|it| (&it.metadata.uid, &it.spec_digest, &it.metadata.annotations)));
    let controllers = Vec::from_iter(deployments.iter().map(|it| (&it.container().image, &it.container().args)));
    let version = digest::text(&(specs, controllers));
    let declaration = Declaration {
        members: metadata().map(|it| (as_owner(it), it.uid.clone())).collect(),
        hostname,
        cluster_names: cluster_names(deployments, cluster),
        version: version.clone(),
        edited_at: members.iter().filter_map(|it| it.edited_at).max(),
        is_status_behind: members.iter().any(|it| it.conditions.iter().any(|own| !own.is_current(&it.metadata))),
        annotations: Vec::from_iter(metadata().flat_map(|it| it.annotations.values().cloned())).join("\n"),
    };
    let labels = BTreeMap::from_iter(metadata().flat_map(|it| it.labels.clone()));
    // A group outlives each of its members.
    let uid = if owner.kind == INGRESS_GROUP { owner.to_string() } else { members[0].metadata.uid.clone() };
    let running = deployments.iter().find(|it| it.is_running());
    DesiredState {
        sharers: metadata().map(as_owner).filter(|it| it != owner).collect(),
        report_only: running.is_none().then(|| "the controller is not running, so undrift only reports".to_owned()),
        // No release is in doubt, since nothing here depends on what it builds.
        release: Release {
            image: running.map(|it| it.container().image.clone()).unwrap_or_default(),
            ..Release::default()
        },
        ..DesiredState::without_controller(uid, labels, version, declaration)
    }
}
