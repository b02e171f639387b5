//! Where each kind of object lives in the Kubernetes API.

pub const GATEWAY_API: &str = "gateway.networking.k8s.io/v1";

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kind {
    /// The one that is tried first.
    api_version: &'static str,
    /// Versions of the same group in which the fields that we read are the same.
    other_versions: &'static [&'static str],
    pub plural: &'static str,
    /// Defined by a CRD, which may not be installed.
    pub custom: bool,
    pub has_namespaces: bool,
    /// As kubectl takes it.
    pub short_name: Option<&'static str>,
}

impl Kind {
    pub const SERVICE: Self = Self::built_in("v1", "services");
    pub const CONFIG_MAP: Self = Self::built_in("v1", "configmaps");
    pub const DEPLOYMENT: Self = Self::built_in("apps/v1", "deployments");
    pub const EVENT: Self = Self::built_in("v1", "events");
    pub const GATEWAY: Self =
        Self::custom(GATEWAY_API, "gateways").also_in(&["v1beta1", "v1alpha2"]).shortened_to("gtw");
    pub const GRANT: Self =
        Self::custom("gateway.networking.k8s.io/v1beta1", "referencegrants").also_in(&["v1", "v1alpha2"]);

    pub const fn built_in(api_version: &'static str, plural: &'static str) -> Self {
        Self { api_version, other_versions: &[], plural, custom: false, has_namespaces: true, short_name: None }
    }

    pub const fn custom(api_version: &'static str, plural: &'static str) -> Self {
        Self { custom: true, ..Self::built_in(api_version, plural) }
    }

    pub const fn also_in(self, other_versions: &'static [&'static str]) -> Self {
        Self { other_versions, ..self }
    }

    pub const fn cluster_wide(self) -> Self {
        Self { has_namespaces: false, ..self }
    }

    pub const fn shortened_to(self, short_name: &'static str) -> Self {
        Self { short_name: Some(short_name), ..self }
    }

    pub fn group(&self) -> &'static str {
        self.api_version.split_once('/').map_or("", |(group, _)| group)
    }

    pub fn preferred_version(&self) -> &'static str {
        self.api_version.split_once('/').map_or(self.api_version, |(_, version)| version)
    }

    /// All that we can read, the preferred one first.
    pub fn versions(&self) -> impl Iterator<Item = &'static str> {
        std::iter::once(self.preferred_version()).chain(self.other_versions.iter().copied())
    }

    pub fn api_version(&self, version: &str) -> String {
        format!("{}/{version}", self.group()).trim_start_matches('/').to_owned()
    }

    pub fn path(&self, version: &str, namespace: &str) -> String {
        let root = if self.group().is_empty() { "api" } else { "apis" };
        let (api_version, plural) = (self.api_version(version), self.plural);
        match namespace {
            "" => format!("/{root}/{api_version}/{plural}"),
            _ => format!("/{root}/{api_version}/namespaces/{namespace}/{plural}"),
        }
    }
}
