-- 1 for an agent's retraction that no review has let take back a person's belief.
-- Those that are stored already keep the force that they had.
ALTER TABLE beliefs ADD COLUMN unreviewed BIGINT NOT NULL DEFAULT 0;

-- How long a belief counts after it was said, in microseconds. The default stands for ever.
ALTER TABLE beliefs ADD COLUMN ttl BIGINT NOT NULL DEFAULT 2305843009213693952;
CREATE INDEX beliefs_by_expiry ON beliefs (resource, slot, (said + ttl));
