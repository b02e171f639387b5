//! Reads a file, or standard input, as people save text.

use std::{fs::File, io::Read, path::Path};

use anyhow::{Context, Result, ensure};
use encoding_rs_io::DecodeReaderBytes;
use flate2::read::MultiGzDecoder;

/// Above CloudTrail's largest log.
const MAX_BYTES: u64 = 64 << 20;

pub fn read(path: &Path) -> Result<String> {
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

pub fn name_of(path: &Path) -> String {
    if path == "-" { "standard input".to_owned() } else { path.display().to_string() }
}
