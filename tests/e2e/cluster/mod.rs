//! The built-in scheduler on several machines, each in its own network namespace, and its malleable jobs.

mod faults;
mod lab;
mod malleable;
mod operator;
mod parallel;
