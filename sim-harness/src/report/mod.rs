//! Results as files: CSV for spreadsheets, and one HTML page with plots.

mod sheets;

pub use sheets::{JobRow, write_jobs};
