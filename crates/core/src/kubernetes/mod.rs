//! Kubernetes objects and their kinds, as plain data.

mod kind;
mod manifest;
mod object;
mod table;

pub use self::{
    kind::{GATEWAY_API, Kind},
    manifest::Manifest,
    object::{Condition, Ignored, Metadata, Object, is_name, null_as_default, of_kind},
    table::ObjectTable,
};
