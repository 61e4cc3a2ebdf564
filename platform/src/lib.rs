//! What Gridmoot's services share: PostgreSQL, HTTP set-up and telemetry.
