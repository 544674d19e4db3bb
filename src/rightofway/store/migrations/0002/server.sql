-- How often ending this token left its person with none. NULL where format 1 revoked it.
ALTER TABLE tokens ADD COLUMN link_endings BIGINT;

-- Hashes of the cookies that were signed out, kept until those would have expired.
CREATE TABLE sign_outs (digest TEXT NOT NULL PRIMARY KEY, expires BIGINT NOT NULL) CLUSTERED;

-- Receivers that asked to be left alone: until a time, or with none until a person retries.
CREATE TABLE outbox_stops (
    target TEXT NOT NULL PRIMARY KEY,
    -- A short hash of the address that asked, since a variable can be given another.
    address TEXT NOT NULL,
    ends BIGINT
);
