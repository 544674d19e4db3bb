-- For a ticket in review: what an inbox finds it by. values/audiences.py says what each holds.
ALTER TABLE tickets ADD COLUMN audience TEXT;
ALTER TABLE tickets ADD COLUMN asker TEXT;
ALTER TABLE tickets ADD COLUMN parties TEXT;
ALTER TABLE tickets ADD COLUMN precedence BIGINT;
CREATE INDEX tickets_audience ON tickets (audience, seq, asker) WHERE audience IS NOT NULL;
CREATE INDEX tickets_pressing ON tickets (audience, precedence, seq) WHERE audience IS NOT NULL;
CREATE INDEX tickets_ready ON tickets (ready_for, seq) WHERE ready_for IS NOT NULL;
