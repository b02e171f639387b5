//! Lattice ids.

use std::sync::LazyLock;

use percent_encoding::percent_decode_str;
use regex::Regex;

pub const SERVICE: &str = "svc-";
pub const LISTENER: &str = "listener-";
pub const RULE: &str = "rule-";
pub const GROUP: &str = "tg-";
pub const NETWORK: &str = "sn-";
pub const ASSOCIATION: &str = "snsa-";
pub const VPC_ASSOCIATION: &str = "snva-";
pub const LOG: &str = "als-";

static ID: LazyLock<Regex> = LazyLock::new(|| {
    let prefixes = [SERVICE, LISTENER, RULE, GROUP, NETWORK, ASSOCIATION, VPC_ASSOCIATION, LOG].join("|");
    Regex::new(&format!("^({prefixes})[0-9a-z]{{17}}$")).expect("the pattern is valid")
});

/// The ids in an id, an ARN or a percent-encoded ARN, parents first.
pub fn ids_in(text: &str) -> Vec<String> {
    percent_decode_str(text)
        .decode_utf8_lossy()
        .split('/')
        .filter(|part| ID.is_match(part))
        .map(str::to_owned)
        .collect()
}
