//! End-to-end tests: the real binary, real PostgreSQL and real batch systems, used as people use them.
//! They are one program because each more would be linked separately.

mod adapters;
mod arrays;
mod chaos;
mod cli;
mod cluster;
mod cluster_roles;
mod crashes;
mod dashboard;
mod deploy;
mod export;
mod failover;
mod files;
mod guides;
mod jobs;
mod peering;
mod placement;
mod sharing;
mod simulator;
mod slurm;
mod support;
mod tes;
mod trust;
mod workflows;
