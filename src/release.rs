//! Which release of a controller runs, and whether undrift's model of it has been tested.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release {
    /// As the Deployment names it. Empty if there is none.
    pub image: String,
    /// From the image's tag.
    pub version: Option<Version>,
    /// Why desired state may not be what this controller builds. `None` for a tested release.
    pub why_untested: Option<String>,
}

/// Major, minor and patch.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Release {
    pub fn of_image(image: &str, is_tested: impl Fn(Version) -> bool) -> Self {
        let name = image.split('@').next().and_then(|image| image.rsplit('/').next());
        let version = name.and_then(|name| Version::parse(name.split_once(':')?.1));
        let why_untested = match version {
            Some(version) if is_tested(version) => None,
            Some(version) => Some(format!("undrift has not been tested beside {version} of the controller")),
            None => Some("the controller's image has no tag that names a release".to_owned()),
        };
        Self { image: image.to_owned(), version, why_untested }
    }
}

impl Version {
    /// A tag with a suffix, such as `v2.1.3-rc.1`, is some other build.
    fn parse(tag: &str) -> Option<Self> {
        let numbers = tag.strip_prefix('v').unwrap_or(tag).split('.').map(|number| number.parse().ok());
        match numbers.collect::<Option<Vec<u32>>>()?[..] {
            [major, minor, patch] => Some(Self(major, minor, patch)),
            _ => None,
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "v{}.{}.{}", self.0, self.1, self.2)
    }
}
