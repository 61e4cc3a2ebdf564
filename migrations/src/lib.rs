//! The SQL of Gridmoot's two schemas, embedded. Migrations only go forward.

use diesel_migrations::{EmbeddedMigrations, embed_migrations};

/// The meta-broker's schema.
pub const META: EmbeddedMigrations = embed_migrations!("meta");

/// A site broker's schema.
pub const SITE: EmbeddedMigrations = embed_migrations!("site");
