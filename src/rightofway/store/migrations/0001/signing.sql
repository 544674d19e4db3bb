-- The one key that signs review links and the web inbox's cookies. It is made when first needed.
CREATE TABLE signing_keys (id BIGINT NOT NULL PRIMARY KEY, secret TEXT NOT NULL) CLUSTERED;
