//! What each scenario asked of IAM. `tests/e2e/iam.rs` puts it to a simulator afterwards.

use std::{
    collections::{BTreeMap, BTreeSet},
    env,
    fs::{self, File},
    io::Write,
    path::Path,
};

use serde::{Deserialize, Serialize};
use undrift_sandbox::aws::{Access, Aws};

pub const VARIABLE: &str = "UNDRIFT_ACCESS_LOG";

/// One line of the log.
#[derive(Serialize, Deserialize)]
pub struct Entry {
    pub parameters: BTreeMap<String, String>,
    pub accesses: BTreeSet<Access>,
}

pub fn read(log: &Path) -> Vec<Entry> {
    fs::read_to_string(log).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Adds an entry when it is dropped.
pub struct Recorder(pub Aws);

impl Drop for Recorder {
    fn drop(&mut self) {
        // Other suites send junk, or give the role rights that the template does not.
        let Some(log) = env::var_os(VARIABLE).filter(|_| env!("CARGO_CRATE_NAME") == "scenarios") else { return };
        let entry = Entry { parameters: self.0.stack_parameters(), accesses: self.0.accesses() };
        let line = serde_json::to_string(&entry).unwrap() + "\n";
        let mut log = File::options().create(true).append(true).open(log).unwrap();
        log.lock().unwrap();
        log.write_all(line.as_bytes()).unwrap();
    }
}
