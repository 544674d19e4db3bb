-- Who must be told of what, a row for each target. Rows commit with the decision, and are sent after it.
CREATE TABLE outbox (
    seq SERIAL,
    id TEXT NOT NULL UNIQUE,
    at BIGINT NOT NULL,
    occasion TEXT NOT NULL,
    queue TEXT NOT NULL,
    review TEXT NOT NULL,
    request TEXT NOT NULL,
    others TEXT NOT NULL,
    -- A label, never the address.
    target TEXT NOT NULL,
    -- waiting, sent, skipped or failed.
    state TEXT NOT NULL,
    attempts BIGINT NOT NULL,
    due BIGINT NOT NULL,
    problem TEXT
);
CREATE INDEX outbox_waiting ON outbox (target, due, seq) WHERE state = 'waiting';
CREATE INDEX outbox_review ON outbox (review);

-- The sender that last took up each target. No other may before `busy_until`.
CREATE TABLE outbox_leases (
    target TEXT NOT NULL PRIMARY KEY,
    holder TEXT NOT NULL,
    since BIGINT NOT NULL,
    busy_until BIGINT NOT NULL
);

-- Where a server said that it is reached, so that any sender's notices can link to it.
CREATE TABLE public_address (id BIGINT NOT NULL PRIMARY KEY, url TEXT NOT NULL, expires BIGINT NOT NULL);
