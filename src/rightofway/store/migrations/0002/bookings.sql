-- 1 for a slot that an observed booking took on top of another.
ALTER TABLE bookings ADD COLUMN is_doubled BIGINT NOT NULL DEFAULT 0;
CREATE INDEX bookings_doubled ON bookings (resource, ends) WHERE is_doubled = 1;

-- What a booking's UID is made from, which a move inherits. NULL stands for the booking's id.
ALTER TABLE bookings ADD COLUMN series TEXT;
-- How many times the booking has been moved.
ALTER TABLE bookings ADD COLUMN moves BIGINT NOT NULL DEFAULT 0;

-- The slots that bookings have given up, so that an outdated copy in a calendar blocks nothing.
CREATE TABLE freed_slots (
    resource TEXT NOT NULL,
    series TEXT NOT NULL,
    starts BIGINT NOT NULL,
    ends BIGINT NOT NULL,
    PRIMARY KEY (resource, series, starts, ends)
) CLUSTERED;

-- Each imported calendar, and the period that it is known for.
CREATE TABLE calendars (
    resource TEXT NOT NULL,
    source TEXT NOT NULL,
    starts BIGINT NOT NULL,
    ends BIGINT NOT NULL,
    -- A digest of the name that the calendar gives itself, unless a person has named the source.
    title TEXT,
    PRIMARY KEY (resource, source)
) CLUSTERED;

-- The events of imported calendars, which may overlap. `event` is a digest of the UID.
CREATE TABLE outside_events (
    resource TEXT NOT NULL,
    starts BIGINT NOT NULL,
    ends BIGINT NOT NULL,
    source TEXT NOT NULL,
    event TEXT NOT NULL,
    -- 1 for an event of more than a day. Any other is found by its start.
    is_long BIGINT NOT NULL,
    PRIMARY KEY (resource, starts, ends, source, event)
) CLUSTERED;
CREATE INDEX outside_events_long ON outside_events (resource, ends) WHERE is_long = 1;

-- The parts of an import whose last part has not come yet.
CREATE TABLE import_parts (
    resource TEXT NOT NULL,
    upload TEXT NOT NULL,
    part BIGINT NOT NULL,
    arrived BIGINT NOT NULL,
    events TEXT NOT NULL,
    PRIMARY KEY (resource, upload, part)
);

-- The links under which the server offers bookings. `digest` is that of the link's secret.
CREATE TABLE calendar_feeds (
    digest TEXT NOT NULL PRIMARY KEY,
    resource TEXT NOT NULL,
    person TEXT NOT NULL
);
