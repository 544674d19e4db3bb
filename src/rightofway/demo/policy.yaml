policy_version: 1
scope:
  people: {dana: admin}
  agents: {invoice-agent: payables, treasury-agent: finance, cash-agent: finance}
  resources:
    invoice:
      actions:
        pay: {money: true}
        wire: {money: true, window: 4s}
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [finance, payables]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
money:
  accounts:
    operating: {currency: USD, writer: "*-agent", opening_balance: 20000, approval_above: 5000}
