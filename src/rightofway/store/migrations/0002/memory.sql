-- 1 for an agent's retraction that no review has let take back a person's belief.
-- Those that are stored already keep the force that they had.
ALTER TABLE beliefs ADD COLUMN unreviewed BIGINT NOT NULL DEFAULT 0;
