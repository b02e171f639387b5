//! Links the function that ships without its unwind tables, which are an eighth of its size.
//!
//! It is stripped and aborts on a panic, so nothing reads them. `-C force-unwind-tables=no` does not remove them.

use std::{env, fs, io, path::PathBuf};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let variable = |name| env::var(name).unwrap_or_default();
    // Only the release profile optimises for size.
    if variable("OPT_LEVEL") == "z" && variable("CARGO_CFG_TARGET_OS") == "linux" {
        let script = PathBuf::from(variable("OUT_DIR")).join("no-unwind-tables.ld");
        fs::write(&script, "SECTIONS { /DISCARD/ : { *(.eh_frame) } } INSERT AFTER .text;\n")?;
        println!("cargo::rustc-link-arg-bin=undrift-lambda=-Wl,-T,{}", script.display());
    }
    Ok(())
}
