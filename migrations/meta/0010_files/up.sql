-- Stored files, and what attempts leave behind.

CREATE TABLE blobs (
    -- The object's name in the storage.
    key     uuid PRIMARY KEY,
    size    bigint NOT NULL,
    used_at timestamptz NOT NULL DEFAULT now(),
    vo      text COLLATE "C" NOT NULL,
    -- The one member who has used it, unless several have.
    owner   text COLLATE "C",
    -- Null while the object is being written or deleted.
    sha256  text COLLATE "C",
    UNIQUE (vo, sha256)
);
CREATE INDEX blobs_by_use ON blobs (vo, used_at);

-- The sum of each VO's blobs.
CREATE TABLE storage (
    vo    text COLLATE "C" PRIMARY KEY,
    bytes bigint NOT NULL
);

CREATE TABLE results (
    job     uuid NOT NULL,
    attempt integer NOT NULL,
    steps   text NOT NULL, -- JSON
    PRIMARY KEY (job, attempt)
);

CREATE TABLE output_files (
    job        uuid NOT NULL,
    size       bigint NOT NULL,
    attempt    integer NOT NULL,
    executable boolean NOT NULL,
    path       text COLLATE "C" NOT NULL,
    sha256     text COLLATE "C" NOT NULL,
    -- Null if the file is kept, as the VO's blob with this checksum.
    url        text,
    FOREIGN KEY (job, attempt) REFERENCES results ON DELETE CASCADE
);
CREATE INDEX output_files_by_path ON output_files (job, attempt, path);
