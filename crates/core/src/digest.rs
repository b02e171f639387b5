//! Digests that stay the same across processes and releases.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use serde::Serialize;
use sha2::{Digest, Sha256};

pub fn bytes(value: &impl Serialize) -> [u8; 32] {
    let json = serde_json::to_vec(value).expect("our own types serialize");
    Sha256::digest(json).into()
}

pub fn text(value: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&bytes(value)[..18])
}

/// For telling apart the few thousand fields and values of one owner.
pub fn short(value: &impl Serialize) -> String {
    BASE64_URL_SAFE_NO_PAD.encode(&bytes(value)[..6])
}

/// A digest that people can type.
pub fn hex(value: &impl Serialize) -> String {
    bytes(value)[..10].iter().map(|byte| format!("{byte:02x}")).collect()
}
