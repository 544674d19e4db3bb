# yaml-language-server: $schema=rightofway.schema.json
# Agents that pay invoices. After an edit, run `rightofway check` and `rightofway test`.
# If you rename an agent or a person, rename it in cases.yaml too.
# Once a store has used this file, each edit also needs `rightofway policy bump`.
policy_version: 1

scope:
  people: {dana: admin, lee: approver, sam: viewer}
  agents:
    invoice-agent: payables
    treasury-agent: finance
    cash-agent: finance
    audit-agent: compliance
  resources:
    invoice:
      owner: {"petty-*": cash-agent}
      actions:
        pay: {money: true, not_after: [void]}    # once per invoice, whoever asks
        refund: {money: true, once: false, only_after: [pay], capped_by: [pay]}
        void: {not_after: [pay]}
        freeze: {}    # beats a payment that has not begun. To hold later ones too, use `defer`
        remind: {shared: true, reversible: true}
  rules:
    - id: blocked_vendor
      actions: [pay]
      when: action.payee in ["v-13"]
      then: deny
      reason: Vendor v-13 is under investigation.
      counterexample: a blocked vendor can still be refunded

# Rivals are compared rung by rung, and the first rung that separates them decides.
# Each counterexample names a case in cases.yaml that its rung leaves alone on purpose.
ladder:
  - id: human_override
    when: action.source == "human"
    counterexample: two people tie, whatever their level
  - id: owner_agent
    when: agent.id == resource.owner_agent_id
    counterexample: an owner has no standing on other invoices
  - id: role_seniority
    order: [compliance, finance, payables]
    counterexample: equal roles with nothing else between them tie
  - id: freshness
    compare: observation.sequence_number
    counterexample: sequence numbers from different systems tie
  - {id: escalate, queue: conflicts, timeout_minutes: 30}    # a tie goes to a person

money:
  accounts:
    operating:
      currency: USD
      writer: invoice-agent       # the one agent that talks to the bank
      opening_balance: 25000
      approval_above: 5000        # a person approves anything larger
      max_per_action: 20000
    models:                       # a budget for model calls, used with `spend`
      currency: USD
      decimals: 6
      writer: "*"
      metered: true
      approval_above: never
      limits: [{amount: 50, per: day}]
