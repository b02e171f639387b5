//! What to measure, from the variables that `scripts/bench.sh` describes.

use std::{env, num::NonZeroUsize, path::PathBuf};

use anyhow::{Context, ensure};

use crate::parts;

pub struct Build {
    pub name: String,
    pub binary: PathBuf,
}

pub struct Settings {
    /// The baseline, then the present code.
    pub builds: [Build; 2],
    parts: Vec<String>,
    most_routes: usize,
}

impl Settings {
    pub fn from_env() -> anyhow::Result<Self> {
        let chosen = variable("FIGURES").unwrap_or_else(|| parts::NAMES.join(","));
        let parts = Vec::from_iter(chosen.split(',').map(str::to_owned));
        for part in &parts {
            ensure!(parts::NAMES.contains(&&**part), "FIGURES has {part:?}; the parts are {}", parts::NAMES.join(", "));
        }
        let most_routes = variable("MOST_ROUTES").map_or(Ok(NonZeroUsize::MAX), |it| it.parse());
        let most_routes = most_routes.context("MOST_ROUTES must be a whole number above 0")?.get();
        let baseline = variable("BASELINE").unwrap_or_else(|| "Baseline".to_owned());
        let builds = [build(baseline, "BASELINE_LAMBDA")?, build("This build".to_owned(), "UNDRIFT_LAMBDA")?];
        Ok(Self { builds, parts, most_routes })
    }

    pub fn includes(&self, part: &str) -> bool {
        self.parts.iter().any(|chosen| chosen == part)
    }

    /// The size of an estate that is meant to have `routes`.
    pub fn routes(&self, routes: usize) -> usize {
        routes.min(self.most_routes)
    }
}

pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn build(name: String, path_variable: &str) -> anyhow::Result<Build> {
    let path = variable(path_variable).with_context(|| format!("{path_variable} is not set; run `make bench`"))?;
    let binary = std::path::absolute(&path)?;
    ensure!(binary.is_file(), "{path_variable} is {path}, which is not a file");
    Ok(Build { name, binary })
}
