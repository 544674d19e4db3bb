-- Once `successor` is set, the copy there decides, and nothing more is logged here.
ALTER TABLE store RENAME COLUMN moved_to TO successor;
-- Release 0.1 checks the format only as it opens a store, but reads `moved_to` before each write.
-- So this stops one of its processes that is still running, whose rows later rules would miss.
ALTER TABLE store ADD COLUMN moved_to TEXT
    DEFAULT 'format 2 (upgrade rightofway and restart this program, with the same store)';

-- What is added to a clock that has fallen behind the log. There is a row only while it has.
CREATE TABLE clock_offset (id BIGINT NOT NULL PRIMARY KEY, length BIGINT NOT NULL) CLUSTERED;

-- When it was made. That shows a leap of the clock which came before the first log entry.
ALTER TABLE store ADD COLUMN made BIGINT;

-- The files in which the active policy has been seen, while it is a draft.
CREATE TABLE draft_files (
    -- The machine's name and the file's path.
    file TEXT NOT NULL PRIMARY KEY,
    -- When the file was last saved, by that machine's clock.
    saved BIGINT NOT NULL
) CLUSTERED;

-- The key under which hidden arguments are digested. It is made when first needed, and never changed.
CREATE TABLE digest_keys (id BIGINT NOT NULL PRIMARY KEY, secret TEXT NOT NULL) CLUSTERED;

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
