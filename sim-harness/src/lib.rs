//! The Gridmoot simulator: traces, virtual time and reports round the production policies.
