-- One row for each posting that takes a payment back. It keeps the payment's line as it stood,
-- since a key whose payment failed can be used again.
CREATE TABLE corrections (
    account TEXT NOT NULL,
    request TEXT NOT NULL,
    number BIGINT NOT NULL,
    resource TEXT,
    type TEXT NOT NULL,
    payment TEXT NOT NULL,
    -- An erasure clears these.
    payee TEXT,
    paid_reference TEXT,
    reference TEXT,
    PRIMARY KEY (account, request, number)
) CLUSTERED;
