//! The Gridmoot site broker.
