-- How long an instructor or a queue took to answer, or went without answering.
CREATE TABLE waits (
    seq SERIAL,
    subject TEXT NOT NULL,
    -- Null for imported history.
    review TEXT,
    length BIGINT NOT NULL,
    -- answered, unanswered or withdrawn.
    ending TEXT NOT NULL,
    UNIQUE (subject, review)
);
CREATE INDEX waits_subject ON waits (subject, seq);

-- The latest calibrated timeout on each basis. The log has how they moved.
CREATE TABLE thresholds (
    subject TEXT NOT NULL,
    basis TEXT NOT NULL,
    length BIGINT NOT NULL,
    samples BIGINT NOT NULL,
    PRIMARY KEY (subject, basis)
) CLUSTERED;
