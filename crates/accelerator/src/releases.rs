//! The releases of the AWS Load Balancer Controller that undrift knows, and how they differ.
//! See `docs/internals/releases.md`.

use std::ops::RangeInclusive;

use undrift_core::model::{Release, Version};

/// The releases of each minor version, since the first with Global Accelerator.
const TESTED: [RangeInclusive<Version>; 7] = [
    Version(2, 17, 0)..=Version(2, 17, 1),
    Version(3, 0, 0)..=Version(3, 0, 0),
    Version(3, 1, 0)..=Version(3, 1, 0),
    Version(3, 2, 0)..=Version(3, 2, 2),
    Version(3, 3, 0)..=Version(3, 3, 0),
    Version(3, 4, 0)..=Version(3, 4, 3),
    Version(3, 5, 0)..=Version(3, 5, 0),
];

/// The one difference in what they build. Before it, a reference into another namespace never resolves.
const REFERENCE_GRANTS_SINCE: Version = Version(3, 1, 0);

pub fn is_tested(version: Version) -> bool {
    TESTED.iter().any(|range| range.contains(&version))
}

/// An image without a version goes by the newest release.
pub fn honours_reference_grants(release: &Release) -> bool {
    release.version.is_none_or(|version| version >= REFERENCE_GRANTS_SINCE)
}
