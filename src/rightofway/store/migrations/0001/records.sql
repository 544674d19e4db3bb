-- Every row is found by its resource. `value` is a caller's value, as JSON. `writer` and `contest`
-- hold writers' reasons, and those of their `params` that the ladder reads.

CREATE TABLE records (
    resource TEXT NOT NULL PRIMARY KEY,
    revision BIGINT NOT NULL,
    -- The id of each update that waits for a review, with its open fields, in order of arrival.
    waiting TEXT NOT NULL
) CLUSTERED;

CREATE TABLE record_fields (
    resource TEXT NOT NULL,
    field TEXT NOT NULL,
    value TEXT NOT NULL,
    disputed BIGINT NOT NULL,
    -- 0 once it is cleared and undisputed, so that fields that are gone cost a read nothing.
    live BIGINT NOT NULL,
    contest TEXT NOT NULL,
    PRIMARY KEY (resource, field)
);
CREATE INDEX record_fields_live ON record_fields (resource, live);

-- Each field's history, so that any base can be merged.
CREATE TABLE record_versions (
    resource TEXT NOT NULL,
    field TEXT NOT NULL,
    revision BIGINT NOT NULL,
    value TEXT NOT NULL,
    writer TEXT NOT NULL,
    is_human BIGINT NOT NULL,
    PRIMARY KEY (resource, field, revision)
);

-- The values that lost: one row for each value and author, however often it was sent.
CREATE TABLE record_shadows (
    seq SERIAL,
    resource TEXT NOT NULL,
    field TEXT NOT NULL,
    digest TEXT NOT NULL,
    author TEXT NOT NULL,
    is_person BIGINT NOT NULL,
    ticket TEXT NOT NULL,
    rule TEXT NOT NULL,
    revision BIGINT NOT NULL,
    -- The revision that set the value which beat it, and the rule by which it did.
    beaten_at BIGINT,
    beaten_by TEXT,
    -- The id of a request for this value that a person refused.
    refused TEXT,
    size BIGINT NOT NULL,
    value TEXT NOT NULL,
    UNIQUE (resource, field, digest, author)
);
CREATE INDEX record_shadows_latest ON record_shadows (resource, seq);
CREATE INDEX record_shadows_by_field ON record_shadows (resource, field, seq);
CREATE INDEX record_shadows_refused ON record_shadows (resource, field, digest, refused)
    WHERE refused IS NOT NULL;
