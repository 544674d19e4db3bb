-- What is added to a clock that has fallen behind the log. There is a row only while it has.
CREATE TABLE clock_offset (id BIGINT NOT NULL PRIMARY KEY, length BIGINT NOT NULL) CLUSTERED;
