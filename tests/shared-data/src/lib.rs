//! Third-party data, which tests read in place from `$UNDRIFT_SHARED`.

pub mod recordings;

use std::{env, fs::OpenOptions, io::Write, path::PathBuf};

/// `None` without the variable. The test is then listed in the file `$UNDRIFT_SKIP_LOG`, which `make test` counts.
pub fn folder(name: &str) -> Option<PathBuf> {
    let shared = env::var_os("UNDRIFT_SHARED");
    if let (None, Some(log)) = (&shared, env::var_os("UNDRIFT_SKIP_LOG")) {
        let line = format!("{} (without {name})\n", std::thread::current().name().unwrap_or("a test"));
        OpenOptions::new().append(true).open(log).unwrap().write_all(line.as_bytes()).unwrap();
    }
    Some(PathBuf::from(shared?).join(name))
}
