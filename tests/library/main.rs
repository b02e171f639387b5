//! What needs the whole list of domains, and no server.

mod schemas;
mod settings;
mod stored_format;
mod triggers;
