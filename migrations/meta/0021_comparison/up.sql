-- The latest comparison of policies on the federation's own history.
CREATE TABLE comparison (
    only_row      boolean PRIMARY KEY DEFAULT TRUE CHECK (only_row),
    -- While another is being made, when that is given up for lost.
    running_until timestamptz,
    outcome       text -- JSON
);
INSERT INTO comparison DEFAULT VALUES;
