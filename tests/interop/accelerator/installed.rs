//! The release of the Load Balancer Controller that the suite was given.

use std::path::PathBuf;

use tempfile::TempDir;

use crate::harness::shared;

pub type Version = [u32; 3];

pub const NEWEST: Version = [3, 5, 0];
pub const WITHOUT_REFERENCE_GRANTS: Version = [3, 0, 0];

pub fn version() -> Version {
    let Ok(text) = std::env::var("LOAD_BALANCER_CONTROLLER_VERSION") else { return NEWEST };
    let numbers: Option<Vec<u32>> = text.trim_start_matches('v').split('.').map(|it| it.parse().ok()).collect();
    let version = numbers.and_then(|numbers| numbers.try_into().ok());
    version.unwrap_or_else(|| panic!("LOAD_BALANCER_CONTROLLER_VERSION is {text:?}; give a release, such as v2.17.1"))
}

pub fn honours_reference_grants() -> bool {
    version() > WITHOUT_REFERENCE_GRANTS
}

pub fn image([major, minor, patch]: Version) -> String {
    format!("sandbox.invalid/aws-load-balancer-controller:v{major}.{minor}.{patch}")
}

/// The shared CRDs, those in `more`, and the release's own. A later file replaces that of the same name.
pub fn crds_with(more: Option<PathBuf>) -> TempDir {
    let own = std::env::var_os("LOAD_BALANCER_CONTROLLER_CRDS").map(PathBuf::from);
    let gathered = TempDir::with_prefix("undrift-crds-").unwrap();
    for folder in [Some(shared().join("crds")), more, own].into_iter().flatten() {
        let entries = folder.read_dir().unwrap_or_else(|error| panic!("cannot read {}: {error}", folder.display()));
        for entry in entries.map(Result::unwrap) {
            std::fs::copy(entry.path(), gathered.path().join(entry.file_name())).unwrap();
        }
    }
    gathered
}
