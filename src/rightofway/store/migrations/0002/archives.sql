-- The files that `store archive` has written.
CREATE TABLE archives (
    id BIGINT NOT NULL PRIMARY KEY,
    path TEXT NOT NULL,
    -- 0 while the file may end in a block that no commit accounts for.
    is_finished BIGINT NOT NULL
) CLUSTERED;

-- Each gzip member of those files. A block of requests' values has 0 for both entry numbers.
CREATE TABLE archive_blocks (
    archive BIGINT NOT NULL,
    starts BIGINT NOT NULL,
    length BIGINT NOT NULL,
    digest TEXT NOT NULL,
    first_seq BIGINT NOT NULL,
    last_seq BIGINT NOT NULL,
    PRIMARY KEY (archive, starts)
) CLUSTERED;
CREATE INDEX archive_blocks_entries ON archive_blocks (last_seq);
