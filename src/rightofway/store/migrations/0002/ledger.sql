-- One row for each posting that takes a payment back. It keeps the payment's line as it stood,
-- since a key whose payment failed can be used again.
CREATE TABLE corrections (
    account TEXT NOT NULL,
    request TEXT NOT NULL,
    number BIGINT NOT NULL,
    resource TEXT,
    type TEXT NOT NULL,
    payment TEXT NOT NULL,
    -- An erasure clears these.
    payee TEXT,
    paid_reference TEXT,
    reference TEXT,
    PRIMARY KEY (account, request, number)
) CLUSTERED;

-- For an action with `limits`: its acts that took effect, or may have, with the total after each.
-- `whose` is empty for the whole action, or names an agent or a resource. Both tables are derived
-- from the tickets, and are made again when a policy changes what is counted.
CREATE TABLE tallies (
    action TEXT NOT NULL,
    whose TEXT NOT NULL,
    at BIGINT NOT NULL,
    number BIGINT NOT NULL,
    -- 1, or -1 for an act that no longer counts. Then `spent_at` is when it had been counted.
    spent BIGINT NOT NULL,
    spent_at BIGINT,
    total_charged BIGINT NOT NULL,
    PRIMARY KEY (action, whose, at, number)
) CLUSTERED;
CREATE INDEX tallies_refunds ON tallies (action, whose, spent_at) WHERE spent_at IS NOT NULL;

-- How many acts hold a part of those limits, and how many of them are running.
CREATE TABLE open_tallies (
    action TEXT NOT NULL,
    whose TEXT NOT NULL,
    held BIGINT NOT NULL,
    running BIGINT NOT NULL,
    PRIMARY KEY (action, whose)
) CLUSTERED;

-- Which acts those are, so that a loser is told.
CREATE TABLE open_shares (
    action TEXT NOT NULL,
    whose TEXT NOT NULL,
    running BIGINT NOT NULL,
    ticket TEXT NOT NULL,
    PRIMARY KEY (action, whose, running, ticket)
) CLUSTERED;
