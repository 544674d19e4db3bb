-- With `patch_of`, `value` is a patch to that revision's text. `ordinal` counts the field's
-- versions since the last whole one.
ALTER TABLE record_versions ADD COLUMN patch_of BIGINT;
ALTER TABLE record_versions ADD COLUMN ordinal BIGINT NOT NULL DEFAULT 0;

-- The records whose values live in a row of the user's.
CREATE TABLE record_rows (
    resource TEXT NOT NULL PRIMARY KEY,
    -- The row as it was last loaded, as JSON. It is null before the first load.
    seen TEXT NOT NULL,
    -- The values of a save that has begun, and whose end has not been reported.
    saving TEXT NOT NULL,
    -- The one caller who may load and save now, and when its turn was last renewed: 0 once ended.
    turn TEXT,
    renewed BIGINT NOT NULL
);

-- The revision that the record's last erasure made. Those before it have lost their values.
ALTER TABLE records ADD COLUMN erased_at BIGINT NOT NULL DEFAULT 0;
