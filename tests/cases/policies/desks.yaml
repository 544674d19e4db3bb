policy_version: 1
scope:
  people: {dana: admin, lee: approver, kim: approver}
  agents: {"pay-*": payer, a: peer, b: peer, c: peer, boss: lead, careful: {role: peer, mode: confirm}}
  resources:
    bill:
      actions:
        pay: {money: true}
        tip: {money: true, once: false, shared: true}
        charge: {money: true, retry_safe: true}
        debit: {money: true, retry_safe: 30d}
        hold: {}
        drop: {}
        note: {shared: true}
        welcome: {shared: true, once: true}
        tag: {mode: auto}
    post:
      ladder: [{id: toss, queue: lenient}]
      actions: {draft: {reversible: true}, retitle: {reversible: true}, send: {}}
  rules:
    - {id: big, actions: [pay], when: action.amount > 500, then: review, queue: pair}
ladder:
  - {id: urgent_tie, when: action.urgent, queue: pair}
  - {id: rank, order: [lead, peer, payer]}
  - {id: escalate, queue: first}
money:
  accounts:
    main: {currency: USD, writer: "pay-*", opening_balance: 1000, approval_above: 800}
    daily:
      currency: USD
      writer: "pay-*"
      metered: true
      approval_above: never
      limits:
        - {amount: 10, per: day, zone: America/New_York, by: agent}
        - {amount: 25, per: month}
escalation:
  queues:
    first: {answered_by: [dana], timeout: 1h, on_timeout: second}
    second: {answered_by: [lee], timeout: 2h}
    pair: {signatures: 2, timeout: never}
    lenient: {timeout: 1h, on_timeout: proceed}
