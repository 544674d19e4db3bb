-- Equal for payments that may be near twins, while they hold or have spent money.
ALTER TABLE tickets ADD COLUMN twin_key TEXT;
CREATE INDEX tickets_twins ON tickets (twin_key, seq) WHERE twin_key IS NOT NULL;

-- The claim whose end an act waits for.
ALTER TABLE tickets ADD COLUMN waits_for TEXT;
CREATE INDEX tickets_waiting ON tickets (waits_for) WHERE waits_for IS NOT NULL;
