//! Which release of a controller runs, and whether undrift's model of it has been tested.

use std::fmt;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Release {
    /// As the Deployment names it, with a note if other images may be running too. Empty if there is none.
    pub image: String,
    /// From the image's tag.
    pub version: Option<Version>,
    /// Why desired state may not be what this controller builds. `None` for a tested release.
    pub why_untested: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Version(pub u32, pub u32, pub u32);

impl Release {
    pub fn of_image(image: &str, is_tested: impl Fn(Version) -> bool) -> Self {
        let version = split_image(image).1.and_then(Version::parse);
        let why_untested = match version {
            Some(version) if is_tested(version) => None,
            Some(version) => Some(format!("undrift has not been tested beside {version} of the controller")),
            None => Some("the controller's image has no tag that names a release".to_owned()),
        };
        Self { image: image.to_owned(), version, why_untested }
    }

    /// Makes it untested, for one more reason.
    pub fn add_doubt(&mut self, why: String) {
        self.why_untested = Some(match self.why_untested.take() {
            Some(earlier) if earlier.contains(&why) => earlier,
            Some(earlier) => format!("{earlier}; {why}"),
            None => why,
        });
    }

    pub fn mark_as_rolling_out(&mut self) {
        // What the old pods wrote to AWS says nothing about what an untested image will write.
        if self.why_untested.is_some() {
            self.image += " (rolling out)";
        }
        self.add_doubt("the controller's rollout has not finished".to_owned());
    }

    /// Combines the releases of two Deployments that both run.
    pub fn beside(mut self, other: Self) -> Self {
        if self.image != other.image {
            // The same release from another registry builds the same.
            if self.version.is_none() || self.version != other.version {
                self.add_doubt("several Deployments of the controller run different images".to_owned());
            }
            self.image = format!("{} and {}", self.image, other.image);
            self.version = self.version.max(other.version);
        }
        other.why_untested.into_iter().for_each(|why| self.add_doubt(why));
        self
    }
}

/// With its registry, if it names one.
pub fn repository_of(image: &str) -> &str {
    split_image(image).0
}

/// The repository and the tag. A colon before the last slash is a registry's port.
fn split_image(image: &str) -> (&str, Option<&str>) {
    let image = image.split_once('@').map_or(image, |(before_digest, _)| before_digest);
    match image.rsplit_once(':') {
        Some((repository, tag)) if !tag.contains('/') => (repository, Some(tag)),
        _ => (image, None),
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

#[cfg(test)]
mod tests {
    use super::*;

    fn release(image: &str) -> Release {
        Release::of_image(image, |version| version.0 == 2)
    }

    #[test]
    fn only_a_plain_tag_names_a_release() {
        for (image, repository, version) in [
            ("registry.invalid/team/controller:v2.1.3", "registry.invalid/team/controller", Some(Version(2, 1, 3))),
            ("registry.invalid:5000/controller:2.17.1", "registry.invalid:5000/controller", Some(Version(2, 17, 1))),
            ("registry.invalid:5000/controller", "registry.invalid:5000/controller", None),
            ("controller:v2.1.3@sha256:0123", "controller", Some(Version(2, 1, 3))),
            ("controller@sha256:0123", "controller", None),
            ("controller:latest", "controller", None),
            ("controller:v2.1", "controller", None),
            ("controller:v2.1.3-rc.1", "controller", None),
            ("", "", None),
        ] {
            let Release { version: found, why_untested, .. } = release(image);
            assert_eq!((repository_of(image), found, why_untested.is_none()), (repository, version, version.is_some()));
        }
    }

    #[test]
    fn two_images_are_tested_only_if_they_are_one_tested_release() {
        for (first, second, is_tested) in [
            ("a:v2.1.3", "a:v2.1.3", true),
            ("a:v2.1.3", "mirror/a:v2.1.3", true),
            ("a:v2.1.3", "a:v2.0.1", false),
            ("a:v2.1.3", "a@sha256:0123", false),
            ("a:v3.0.0", "a:v3.0.0", false),
        ] {
            let both = release(first).beside(release(second));
            assert_eq!((both.why_untested.is_none(), both.image == first), (is_tested, first == second), "{both:?}");
        }
    }

    #[test]
    fn the_end_of_a_rollout_is_a_new_image_only_for_an_untested_release() {
        for (image, is_same_image) in [("a:v2.1.3", true), ("a:v3.0.0", false)] {
            let mut rolling = release(image);
            rolling.mark_as_rolling_out();
            assert_eq!(rolling.image == image, is_same_image);
            assert!(rolling.why_untested.unwrap().contains("rollout"));
        }
    }
}
