-- The files in which the active policy has been seen, while it is a draft.
CREATE TABLE draft_files (
    -- The machine's name and the file's path.
    file TEXT NOT NULL PRIMARY KEY,
    -- When the file was last saved, by that machine's clock.
    saved BIGINT NOT NULL
) CLUSTERED;
