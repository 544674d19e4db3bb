-- What may not change once an account is stored.
CREATE TABLE accounts (
    name TEXT NOT NULL PRIMARY KEY,
    currency TEXT NOT NULL,
    decimals BIGINT NOT NULL,
    opening_balance BIGINT
) CLUSTERED;

-- Append-only. Each row has its change and the totals after it, so the balance is the last row,
-- and any period's spending is one subtraction. `charged` is spending before refunds.
CREATE TABLE postings (
    account TEXT NOT NULL,
    at BIGINT NOT NULL,
    number BIGINT NOT NULL,
    agent TEXT NOT NULL,
    request TEXT NOT NULL,
    type TEXT NOT NULL,
    deposited BIGINT NOT NULL,
    held BIGINT NOT NULL,
    spent BIGINT NOT NULL,
    -- For a refund, when the money had been spent.
    spent_at BIGINT,
    total_deposited BIGINT NOT NULL,
    total_held BIGINT NOT NULL,
    total_spent BIGINT NOT NULL,
    total_charged BIGINT NOT NULL,
    PRIMARY KEY (account, at, number)
) CLUSTERED;
CREATE INDEX postings_refunds ON postings (account, spent_at) WHERE spent_at IS NOT NULL;

-- The same totals for each agent. They are derived, and kept only while a limit is `by: agent`.
CREATE TABLE agent_totals (
    account TEXT NOT NULL,
    agent TEXT NOT NULL,
    at BIGINT NOT NULL,
    number BIGINT NOT NULL,
    total_held BIGINT NOT NULL,
    total_charged BIGINT NOT NULL,
    PRIMARY KEY (account, agent, at, number)
) CLUSTERED;
