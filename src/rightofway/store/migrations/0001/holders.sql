-- One row for each resource that a holder has claimed. Absent names are empty, not null.
CREATE TABLE holdings (
    -- The resource up to its first wildcard, with a closing slash.
    prefix TEXT NOT NULL,
    resource TEXT NOT NULL,
    caller TEXT NOT NULL,
    is_person BIGINT NOT NULL,
    instance TEXT NOT NULL,
    worktree TEXT NOT NULL,
    parent TEXT NOT NULL,
    shared BIGINT NOT NULL,
    token BIGINT NOT NULL,
    expires BIGINT NOT NULL,
    ticket TEXT NOT NULL,
    reason TEXT,
    PRIMARY KEY (prefix, resource, caller, is_person, instance, worktree)
) CLUSTERED;
CREATE INDEX holdings_holder ON holdings (caller, instance);
CREATE INDEX holdings_parent ON holdings (caller, parent) WHERE parent <> '';
CREATE INDEX holdings_ticket ON holdings (ticket);

-- The highest fencing token ever given for a resource, or for a whole kind of paths.
CREATE TABLE fences (scope TEXT NOT NULL, token BIGINT NOT NULL, PRIMARY KEY (scope)) CLUSTERED;

CREATE INDEX tickets_claiming ON tickets (action) WHERE action = ':claim' AND open_on IS NOT NULL;
