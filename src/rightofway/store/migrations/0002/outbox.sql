-- Receivers that asked to be left alone: until a time, or with none until a person retries.
CREATE TABLE outbox_stops (
    target TEXT NOT NULL PRIMARY KEY,
    -- A short hash of the address that asked, since a variable can be given another.
    address TEXT NOT NULL,
    ends BIGINT
);
