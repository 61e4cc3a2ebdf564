//! Results as files: CSV for spreadsheets, and one HTML page with plots.

mod comparison;
mod flows;
mod page;
mod sheets;
pub mod workflows;

pub use comparison::{comparison_page, telling_figures};
pub use sheets::{JobRow, write_jobs, write_rows, write_run};
