-- Times are microseconds since the Unix epoch. Amounts are minor units.

-- Once `moved_to` is set, its copy there decides, and nothing more is logged here.
CREATE TABLE store (id TEXT NOT NULL, format BIGINT NOT NULL, moved_to TEXT);

-- The last revision is the active policy. A draft can have several revisions of one version.
CREATE TABLE policies (
    revision SERIAL,
    version BIGINT NOT NULL,
    adopted BIGINT NOT NULL,
    source TEXT NOT NULL,
    compiled TEXT NOT NULL
);

CREATE TABLE log (
    seq SERIAL,
    at BIGINT NOT NULL,
    effective BIGINT NOT NULL,
    type TEXT NOT NULL,
    policy_version BIGINT NOT NULL,
    cause BIGINT,
    digest BLOB NOT NULL,
    hash BLOB NOT NULL,
    salt BLOB,
    body TEXT NOT NULL
);

-- Finds the entries about a resource. It is an index, and no part of the chain.
CREATE TABLE mentions (
    subject TEXT NOT NULL,
    seq BIGINT NOT NULL,
    PRIMARY KEY (subject, seq)
) CLUSTERED;

-- One row for each key, for ever. The other columns repeat parts of the body, to be searched.
CREATE TABLE tickets (
    seq SERIAL,
    id TEXT NOT NULL UNIQUE,
    -- What it is about, while it is open. Null after that, which keeps the index small.
    open_on TEXT,
    action TEXT NOT NULL,
    -- Who may begin it now.
    ready_for TEXT,
    -- The account on which it holds money.
    holds_on TEXT,
    review TEXT,
    due BIGINT,
    body TEXT NOT NULL
);
CREATE INDEX tickets_open ON tickets (open_on) WHERE open_on IS NOT NULL;
CREATE INDEX tickets_review ON tickets (review) WHERE review IS NOT NULL;
CREATE INDEX tickets_due ON tickets (due) WHERE due IS NOT NULL;

-- What a resource remembers for good: what was done, spent and refused, and its owner.
CREATE TABLE marks (resource TEXT NOT NULL PRIMARY KEY, body TEXT NOT NULL) CLUSTERED;
