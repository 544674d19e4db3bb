-- Equal for payments that may be near twins, while they hold or have spent money.
ALTER TABLE tickets ADD COLUMN twin_key TEXT;
CREATE INDEX tickets_twins ON tickets (twin_key, seq) WHERE twin_key IS NOT NULL;

-- The claim whose end an act waits for.
ALTER TABLE tickets ADD COLUMN waits_for TEXT;
CREATE INDEX tickets_waiting ON tickets (waits_for) WHERE waits_for IS NOT NULL;

-- The tool call that made an act, while the act is open.
ALTER TABLE tickets ADD COLUMN open_origin TEXT;
CREATE INDEX tickets_origin ON tickets (open_origin) WHERE open_origin IS NOT NULL;

-- For a ticket in review: what an inbox finds it by. values/audiences.py says what each holds.
ALTER TABLE tickets ADD COLUMN audience TEXT;
ALTER TABLE tickets ADD COLUMN asker TEXT;
ALTER TABLE tickets ADD COLUMN parties TEXT;
ALTER TABLE tickets ADD COLUMN precedence BIGINT;
CREATE INDEX tickets_audience ON tickets (audience, seq, asker) WHERE audience IS NOT NULL;
CREATE INDEX tickets_pressing ON tickets (audience, precedence, seq) WHERE audience IS NOT NULL;
CREATE INDEX tickets_ready ON tickets (ready_for, seq) WHERE ready_for IS NOT NULL;
