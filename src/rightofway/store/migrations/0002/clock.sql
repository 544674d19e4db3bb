-- What is added to a clock that has fallen behind the log. There is a row only while it has.
CREATE TABLE clock_offset (id BIGINT NOT NULL PRIMARY KEY, length BIGINT NOT NULL) CLUSTERED;

-- When it was made. That shows a leap of the clock which came before the first log entry.
ALTER TABLE store ADD COLUMN made BIGINT;
