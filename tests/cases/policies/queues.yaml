policy_version: 1
scope:
  agents: {"*": crew}
  mode: confirm
  resources:
    job:
      mode: auto
      actions:
        soft: {reversible: true}
        hard: {}
        tip: {money: true, reversible: true}
    bid:
      mode: auto
      ladder: [{id: cheapest, compare: action.params.price, prefer: low}, {id: late, when: action.params.day > 5}, {id: draw, queue: both}]
    "*": {}
  precedents: {tabs: never}
  rules:
    - {id: to_lapse, actions: [soft, hard, tip], when: action.channel != null and action.channel == "lapse", then: review, queue: lapse}
    - {id: to_linger, actions: [soft, hard, tip], when: action.channel != null and action.channel == "linger", then: review, queue: linger}
    - {id: to_relay, actions: [soft, hard, tip], when: action.channel != null and action.channel == "relay", then: review, queue: relay}
    - {id: not_in, actions: [vet], when: 'action.params.land not in ["NO"]', then: deny}
    - {id: negated, actions: [flag], when: not action.params.safe, then: deny}
    - {id: typed, actions: [count], when: action.params.n == 1, then: deny}
    - {id: free, actions: [gift], when: action.amount == 0 and action.name == "gift" and agent.role == "crew", then: deny}
ladder:
  - {id: escalate, queue: lenient, timeout_minutes: 10}
merge:
  records: {card: {"*": ladder}}
  memory:
    slots: {"*": one}
    ladder: [{id: surest, compare: belief.confidence}, {id: toss, compare: belief.digest}]
money:
  accounts:
    jar: {currency: USD, writer: w, approval_above: never}
    safe: {currency: USD, writer: w}
escalation:
  queues:
    lenient: {on_timeout: proceed}
    lapse: {timeout: 90}
    linger: {timeout: calibrated, on_timeout: wait}
    relay: {timeout: 1h, on_timeout: lenient}
    both: {signatures: 2}
    approvals: {timeout: 2h, on_timeout: proceed}
    instructions: {timeout: 1h, on_timeout: expire, signatures: 2}
  dispute_ladder: [{id: loud, when: action.urgent}, {id: quiet, queue: lenient}]
