-- Every belief that was admitted, winner or loser. Callers' values are in `value` and `context`.
CREATE TABLE beliefs (
    -- Its ticket's id.
    id TEXT NOT NULL PRIMARY KEY,
    -- subject:NAME
    resource TEXT NOT NULL,
    slot TEXT NOT NULL,
    writer TEXT NOT NULL,
    is_person BIGINT NOT NULL,
    -- JSON, and a hash that is the same for equal values.
    value TEXT NOT NULL,
    value_key TEXT NOT NULL,
    retract BIGINT NOT NULL,
    relayed BIGINT NOT NULL,
    confidence TEXT NOT NULL,
    -- When it was said. `arrival` is 0 unless the store dated it, and then counts up by subject.
    said BIGINT NOT NULL,
    arrival BIGINT NOT NULL,
    -- A hash of writer, value and `retract`.
    digest TEXT NOT NULL,
    -- JSON: the request's channel, params and observation, which a ladder may look at.
    context TEXT
);
CREATE INDEX beliefs_in_order ON beliefs (resource, slot, said, arrival, digest, id);

-- The two tables below follow from `beliefs` and the policy, and spare a write the slot's history.

-- `settings` is a hash of the policy settings by which the slot's leaders were chosen.
CREATE TABLE belief_slots (
    resource TEXT NOT NULL,
    slot TEXT NOT NULL,
    settings TEXT NOT NULL,
    PRIMARY KEY (resource, slot)
) CLUSTERED;

-- The ids of the best belief in each of a slot's contests, and of the best that disagrees with it.
CREATE TABLE belief_leaders (
    resource TEXT NOT NULL,
    slot TEXT NOT NULL,
    contest TEXT NOT NULL,
    best TEXT NOT NULL,
    runner_up TEXT,
    PRIMARY KEY (resource, slot, contest)
) CLUSTERED;
