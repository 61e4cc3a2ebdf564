//! Gridmoot's job runner and node agent.
