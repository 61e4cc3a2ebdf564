//! The built-in scheduler on several machines, each in its own network namespace, and its malleable jobs.

mod faults;
mod gpus;
mod lab;
pub mod malleable;
mod operator;
mod parallel;
