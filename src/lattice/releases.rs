//! The releases of the AWS Gateway API Controller that undrift knows.

use crate::release::Version;

pub fn is_tested(version: Version) -> bool {
    version == Version(2, 1, 3)
}
