-- What a server knows its callers by. `digest` is the token's SHA-256: the token itself is nowhere.
CREATE TABLE tokens (
    seq SERIAL,
    id TEXT NOT NULL UNIQUE,
    digest TEXT NOT NULL UNIQUE,
    expires BIGINT,
    revoked BIGINT,
    body TEXT NOT NULL
);

-- Recent calls to a server, so that one which is sent again is not carried out again.
CREATE TABLE receipts (
    id TEXT NOT NULL PRIMARY KEY,
    at BIGINT NOT NULL,
    body TEXT NOT NULL
) CLUSTERED;
CREATE INDEX receipts_at ON receipts (at);
