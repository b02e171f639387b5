//! The releases of the AWS Gateway API Controller that undrift knows, and how they differ.
//! See `docs/internals/releases.md`.

use std::ops::RangeInclusive;

use undrift_core::model::{Release, Version};

/// Each was compared in source with the next, and the interop suite has run at least one release of each range.
const TESTED: [RangeInclusive<Version>; 4] = [
    Version(1, 0, 4)..=Version(1, 0, 7),
    Version(1, 1, 0)..=Version(1, 1, 7),
    Version(2, 0, 0)..=Version(2, 0, 2),
    Version(2, 1, 0)..=Version(2, 1, 3),
];

pub fn is_tested(version: Version) -> bool {
    TESTED.iter().any(|range| range.contains(&version))
}

/// Something that the controller does from some release on.
#[derive(Clone, Copy, Debug)]
pub enum Behavior {
    TlsRoutes,
    /// Before, the first parentRef had to be its Gateway, and every parentRef named a network.
    SkipsOtherParents,
    PriorityAnnotations,
    ExportedPorts,
    /// Before, an exported port's `ProtocolVersion` tag held its route type.
    TagsExportedPortWithVersion,
    ExportHealthCheckFromService,
    Standalone,
    ServiceArnAnnotation,
    /// Before, it neither added a tag that an annotation lists nor removed one.
    AdditionalTags,
    Takeover,
    /// Before, a parentRef got the listener that it named or else the first, whatever its port or `allowedRoutes`.
    AllowedRoutes,
    NameOverride,
    ExportedPortProtocolFromPolicy,
    /// Before, an IAMAuthPolicy applied in its own namespace, whichever its targetRef named.
    AuthPolicyTargetNamespace,
    ListenerHostnames,
    CertificateDiscovery,
    /// Before, such a rule answered 404.
    Answers500WithoutBackend,
    ServiceNetworkObjects,
    /// The `service-name` annotation of an export, and `export-name` of an import.
    ExportAliases,
    ImportByArn,
    /// Before, a backendRef of another kind failed the route.
    DropsUnknownBackendKinds,
    OverrideNeedsImports,
    /// Before, only a parentRef's `sectionName` led to a certificate.
    CertificateOfAnyListener,
}

impl Behavior {
    fn since(self) -> Version {
        use Behavior::*;
        match self {
            TlsRoutes => Version(1, 0, 6),
            SkipsOtherParents | PriorityAnnotations => Version(1, 1, 1),
            ExportedPorts => Version(1, 1, 2),
            TagsExportedPortWithVersion | ExportHealthCheckFromService => Version(1, 1, 4),
            Standalone | ServiceArnAnnotation => Version(1, 1, 5),
            AdditionalTags => Version(1, 1, 6),
            Takeover => Version(1, 1, 7),
            AllowedRoutes | NameOverride | ExportedPortProtocolFromPolicy | AuthPolicyTargetNamespace => {
                Version(2, 0, 0)
            }
            ListenerHostnames | CertificateDiscovery | Answers500WithoutBackend => Version(2, 0, 2),
            ServiceNetworkObjects | ExportAliases => Version(2, 1, 0),
            ImportByArn | DropsUnknownBackendKinds | OverrideNeedsImports => Version(2, 1, 2),
            CertificateOfAnyListener => Version(2, 1, 3),
        }
    }
}

/// What a release is taken to do. One that is not known goes by the nearest, and one without a version by the newest.
#[derive(Clone, Copy, Debug, Default)]
pub struct ReleaseModel(Option<Version>);

impl ReleaseModel {
    pub fn of(release: &Release) -> Self {
        Self(release.version)
    }

    pub fn has(self, behavior: Behavior) -> bool {
        self.0.is_none_or(|version| version >= behavior.since())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_that_came_later_or_much_earlier_is_untested() {
        for (version, expected) in [
            (Version(0, 0, 18), false),
            (Version(1, 0, 3), false),
            (Version(1, 0, 4), true),
            (Version(1, 0, 8), false),
            (Version(1, 1, 7), true),
            (Version(1, 2, 0), false),
            (Version(2, 0, 3), false),
            (Version(2, 1, 3), true),
            (Version(2, 1, 4), false),
            (Version(3, 0, 0), false),
        ] {
            assert_eq!(is_tested(version), expected, "{version}");
        }
    }
}
