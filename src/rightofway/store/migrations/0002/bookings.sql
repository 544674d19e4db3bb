-- 1 for a slot that an observed booking took on top of another.
ALTER TABLE bookings ADD COLUMN is_doubled BIGINT NOT NULL DEFAULT 0;
CREATE INDEX bookings_doubled ON bookings (resource, ends) WHERE is_doubled = 1;
