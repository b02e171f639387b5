//! Policy and event files, as people save them.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, anyhow, ensure};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;
use serde_json::Value;
use undrift_core::{cloudtrail::EventSource, policy::Policy, text::plain};
use undrift_engine::POLICY_KEY;

use super::{Exit, saved_events, terminal};

/// Above CloudTrail's largest log.
const MAX_BYTES: u64 = 64 << 20;

pub fn check_policy(path: &Path) -> Result<Exit> {
    let text = read(path)?;
    let documents: Vec<Value> = serde_saphyr::from_multiple(&text).unwrap_or_default();
    let config_maps = || documents.iter().filter(|it| it["kind"] == "ConfigMap");
    // What it leaves out may come from kubectl's flags or from Kustomize.
    let may_be = |it: &Value, key: &str, wanted: &str| it["metadata"][key].as_str().is_none_or(|it| it == wanted);
    let checked = match config_maps().find(|it| may_be(it, "namespace", "undrift") && may_be(it, "name", "policy")) {
        None if config_maps().next().is_some() => {
            Err("undrift reads only the ConfigMap named policy in the namespace undrift".to_owned())
        }
        None => Policy::parse(&text),
        Some(config_map) => match config_map["data"][POLICY_KEY].as_str() {
            Some(inner) => Policy::parse(inner).map_err(|error| format!("within {POLICY_KEY}, {error}")),
            None => Err(format!("the ConfigMap has no key {POLICY_KEY}")),
        },
    };
    match &checked {
        Ok(policy) => {
            terminal::print(&format!("{} is valid, with {}.\n", plain(&path.to_string_lossy()), policy.summary()))?
        }
        Err(error) => terminal::error(&format!("{} is invalid: {error}", path.display())),
    }
    Ok(Exit::found_if(checked.is_err()))
}

pub fn payloads(path: &Path) -> Result<Vec<Value>> {
    // The default budget is less than a CloudTrail log takes.
    let options = serde_saphyr::options! { budget: None, strict_booleans: true };
    let documents = serde_saphyr::from_multiple_with_options(&read(path)?, options);
    let payloads = (documents.map_err(|error| anyhow!(error.without_snippet().to_string())))
        .and_then(|it| saved_events::payloads(Value::Array(it)))
        .with_context(|| format!("cannot read {} as JSON or YAML", path.display()))?;
    let services = EventSource::titles(&saved_events::event_sources());
    ensure!(!payloads.is_empty(), "{} has no event of {services}", path.display());
    Ok(payloads)
}

fn read(path: &Path) -> Result<String> {
    let cannot_read = || format!("cannot read {}", path.display());
    let open = || File::open(path).with_context(cannot_read);
    let bytes: Box<dyn Read> = match path.extension() {
        _ if path == "-" => Box::new(std::io::stdin()),
        Some(extension) if extension == "gz" => Box::new(MultiGzDecoder::new(open()?)),
        _ => Box::new(open()?),
    };
    let mut text = String::new();
    let length = DecodeReaderBytes::new(bytes).take(MAX_BYTES + 1).read_to_string(&mut text);
    let length = length.with_context(|| format!("{} as text in UTF-8 or UTF-16", cannot_read()))?;
    ensure!(length as u64 <= MAX_BYTES, "{} has over {} MiB; split it", path.display(), MAX_BYTES >> 20);
    Ok(text)
}
