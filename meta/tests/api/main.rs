//! The meta-broker through its API, on real PostgreSQL, with scripted sites that speak the sync protocol.

mod admin;
mod dashboard;
#[path = "../../../tests/e2e/support/expect.rs"]
mod expect;
mod failover;
mod jobs;
mod logs;
mod oidc;
mod overload;
mod peering;
mod roles;
mod site;
mod support;
mod sync;
mod workflows;
