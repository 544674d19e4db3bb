-- The key under which hidden arguments are digested. It is made when first needed, and never changed.
CREATE TABLE digest_keys (id BIGINT NOT NULL PRIMARY KEY, secret TEXT NOT NULL) CLUSTERED;
