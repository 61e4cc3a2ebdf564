//! The SQL of Gridmoot's two schemas, embedded.
