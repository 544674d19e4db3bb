-- Who must be told of what. Rows commit with the decision, and are sent after it.
CREATE TABLE outbox (
    seq SERIAL,
    at BIGINT NOT NULL,
    occasion TEXT NOT NULL,
    queue TEXT NOT NULL,
    review TEXT NOT NULL,
    request TEXT NOT NULL
);
