//! The Gridmoot meta-broker.
