//! The published JSON Schemas are those of the types.

use schemars::{Schema, generate::SchemaSettings};
use undrift_core::{policy::Policy, report::Report};

fn assert_is_published(schema: Schema, file: &str) {
    let (path, schema) = (format!("{}/infra/{file}", env!("CARGO_MANIFEST_DIR")), format!("{:#}\n", schema.to_value()));
    if std::env::var_os("WRITE_SCHEMA").is_some() {
        std::fs::write(&path, &schema).unwrap();
    }
    assert!(std::fs::read_to_string(path).unwrap() == schema, "run this test with WRITE_SCHEMA=1");
}

#[test]
fn of_the_policy() {
    assert_is_published(schemars::schema_for!(Policy), "policy.schema.json");
}

#[test]
fn of_the_report() {
    let generator = SchemaSettings::default().for_serialize().into_generator();
    assert_is_published(generator.into_root_schema_for::<Report>(), "report.schema.json");
}
