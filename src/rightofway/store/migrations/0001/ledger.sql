-- What may not change once an account is stored.
CREATE TABLE accounts (
    name TEXT NOT NULL PRIMARY KEY,
    currency TEXT NOT NULL,
    decimals BIGINT NOT NULL,
    opening_balance BIGINT
) CLUSTERED;

-- Append-only. Each row is a change to the three totals.
CREATE TABLE postings (
    seq SERIAL,
    account TEXT NOT NULL,
    agent TEXT NOT NULL,
    request TEXT NOT NULL,
    type TEXT NOT NULL,
    at BIGINT NOT NULL,
    deposited BIGINT NOT NULL,
    held BIGINT NOT NULL,
    spent BIGINT NOT NULL,
    -- For a refund, when the money had been spent.
    spent_at BIGINT
);
CREATE INDEX postings_refunds ON postings (account, spent_at) WHERE spent_at IS NOT NULL;

-- The sums of the postings, for each agent and, under the agent '', for the whole account.
-- `charged` is spending before refunds, and `at` the time of the last posting.
CREATE TABLE totals (
    account TEXT NOT NULL,
    agent TEXT NOT NULL,
    deposited BIGINT NOT NULL,
    held BIGINT NOT NULL,
    spent BIGINT NOT NULL,
    charged BIGINT NOT NULL,
    at BIGINT NOT NULL,
    PRIMARY KEY (account, agent)
) CLUSTERED;

-- `charged` as it stood after each spend, so that any period's spending is one subtraction.
CREATE TABLE spending (
    account TEXT NOT NULL,
    agent TEXT NOT NULL,
    at BIGINT NOT NULL,
    charged BIGINT NOT NULL,
    PRIMARY KEY (account, agent, at)
) CLUSTERED;
