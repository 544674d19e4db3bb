-- How long a belief counts after it was said, in microseconds. The default stands for ever.
ALTER TABLE beliefs ADD COLUMN ttl BIGINT NOT NULL DEFAULT 2305843009213693952;
CREATE INDEX beliefs_by_expiry ON beliefs (resource, slot, (said + ttl));
