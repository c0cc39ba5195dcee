//! The schema, as numbered SQL files. A crate of its own embeds them, so that they survive `cargo package`.

refinery::embed_migrations!("sql");

pub use migrations::runner;
