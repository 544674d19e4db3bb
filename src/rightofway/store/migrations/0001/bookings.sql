-- The slots that granted and pending bookings hold, each from `starts` up to but not at `ends`.
CREATE TABLE bookings (
    resource TEXT NOT NULL,
    starts BIGINT NOT NULL,
    ends BIGINT NOT NULL,
    id TEXT NOT NULL,
    -- The pending booking that is to replace it. Only these two may overlap.
    successor TEXT,
    PRIMARY KEY (resource, starts, id)
) CLUSTERED;
