# Thirty conflicts, and what rightofway.yaml should make of them. Run them with `rightofway test`.
# The answers are model-labelled: a language model worked each one out from the policy's text.
# Each case starts on an empty store, and `any_order` tries its requests in every order.
policy: rightofway.yaml
cases:
  # People
  - name: a person's freeze stops a payment
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7}
          - {op: act, person: lee, key: freeze, action: freeze, resource: "invoice:1"}
      - {op: begin, agent: invoice-agent, key: pay, expect: {status: lost, rule: human_override}}
      - {op: balance, person: dana, account: operating, expect: {held: "0.00"}}
  - name: a person beats the most senior agent, however fresh its facts
    steps:
      - any_order:
          - {op: act, agent: audit-agent, key: freeze, action: freeze, resource: "invoice:1", observation: {source: bank, sequence_number: 99}}
          - {op: act, person: dana, key: void, action: void, resource: "invoice:1"}
      - {op: status, agent: audit-agent, key: freeze, expect: {status: lost, rule: human_override}}
      - {op: status, person: dana, key: void, expect: {status: granted}}
  - name: a person beats the owner
    steps:
      - any_order:
          - {op: act, agent: cash-agent, key: void, action: void, resource: "invoice:petty-1"}
          - {op: defer, person: lee, key: hold, resource: "invoice:petty-1", ttl: 7d}
      - {op: status, agent: cash-agent, key: void, expect: {status: lost, rule: human_override}}
  - name: two people tie, whatever their level
    steps:
      - any_order:
          - {op: act, person: dana, key: void, action: void, resource: "invoice:1"}
          - {op: act, person: lee, key: freeze, action: freeze, resource: "invoice:1"}
      - {op: status, person: dana, key: void, expect: {status: pending, rule: escalate, review: {queue: conflicts}}}
      - {op: status, person: lee, key: freeze, expect: {status: pending, rule: escalate, review: {queue: conflicts}}}
  - name: a viewer cannot stop a payment
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7}
          - {op: act, person: sam, key: freeze, action: freeze, resource: "invoice:1", expect: {status: denied, rule: not_allowed}}
      - {op: begin, agent: invoice-agent, key: pay, expect: {status: started}}

  # Owners
  - name: the owner beats a senior role
    steps:
      - any_order:
          - {op: act, agent: cash-agent, key: void, action: void, resource: "invoice:petty-1"}
          - {op: act, agent: audit-agent, key: freeze, action: freeze, resource: "invoice:petty-1"}
      - {op: status, agent: audit-agent, key: freeze, expect: {status: lost, rule: owner_agent}}
      - {op: status, agent: cash-agent, key: void, expect: {status: granted}}
  - name: an owner has no standing on other invoices
    steps:
      - any_order:
          - {op: act, agent: cash-agent, key: void, action: void, resource: "invoice:1"}
          - {op: act, agent: audit-agent, key: freeze, action: freeze, resource: "invoice:1"}
      - {op: status, agent: cash-agent, key: void, expect: {status: lost, rule: role_seniority}}
      - {op: status, agent: audit-agent, key: freeze, expect: {status: granted}}
  - name: an assigned owner pays past a deferral
    steps:
      - {op: assign, person: dana, resource: "invoice:1", owner: invoice-agent}
      - any_order:
          - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7}
          - {op: defer, agent: treasury-agent, key: hold, resource: "invoice:1", ttl: 7d}
      - {op: begin, agent: invoice-agent, key: pay, expect: {status: started}}

  # Roles
  - name: finance defers a payment, which may go once the deferral is over
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 4000, payee: v-7}
          - {op: defer, agent: treasury-agent, key: hold, resource: "invoice:1", ttl: 7d}
      - {op: begin, agent: invoice-agent, key: pay, expect: {status: lost, rule: role_seniority}}
      - {op: balance, person: dana, account: operating, expect: {available: "25000.00"}}
      - {after: 7d, op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 4000, payee: v-7, begin: true, expect: {status: started}}
  - name: compliance goes past a deferral by finance
    steps:
      - any_order:
          - {op: act, agent: audit-agent, key: void, action: void, resource: "invoice:1"}
          - {op: defer, agent: treasury-agent, key: hold, resource: "invoice:1", ttl: 7d}
      - {op: begin, agent: audit-agent, key: void, expect: {status: started}}
  - name: of three roles, the most senior wins
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7}
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1"}
          - {op: act, agent: audit-agent, key: freeze, action: freeze, resource: "invoice:1"}
      - {op: status, agent: audit-agent, key: freeze, expect: {status: granted}}
      - {op: status, agent: treasury-agent, key: void, expect: {status: lost, rule: role_seniority}}
      - {op: status, agent: invoice-agent, key: pay, expect: {status: lost, rule: role_seniority}}
  - name: a senior role beats fresher facts
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", observation: {source: bank, sequence_number: 50}, account: operating, amount: 400, payee: v-7}
          - {op: act, agent: treasury-agent, key: freeze, action: freeze, resource: "invoice:1", observation: {source: bank, sequence_number: 3}}
      - {op: status, agent: invoice-agent, key: pay, expect: {status: lost, rule: role_seniority}}

  # Freshness and ties
  - name: between equal roles, the later observation wins
    steps:
      - any_order:
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1", observation: {source: bank, sequence_number: 9}}
          - {op: act, agent: cash-agent, key: freeze, action: freeze, resource: "invoice:1", observation: {source: bank, sequence_number: 10}}
      - {op: status, agent: treasury-agent, key: void, expect: {status: lost, rule: freshness}}
      - {op: status, agent: cash-agent, key: freeze, expect: {status: granted}}
  - name: an agent's newer payment replaces its own stale one
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: stale, action: pay, resource: "invoice:1", observation: {source: erp, sequence_number: 1}, account: operating, amount: 400, payee: v-7}
          - {op: act, agent: invoice-agent, key: fresh, action: pay, resource: "invoice:1", observation: {source: erp, sequence_number: 2}, account: operating, amount: 380, payee: v-7}
      - {op: status, agent: invoice-agent, key: stale, expect: {status: lost, rule: freshness}}
      - {op: balance, person: dana, account: operating, expect: {held: "380.00"}}
  - name: sequence numbers from different systems tie
    steps:
      - any_order:
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1", observation: {source: bank, sequence_number: 900}}
          - {op: act, agent: cash-agent, key: freeze, action: freeze, resource: "invoice:1", observation: {source: erp, sequence_number: 2}}
      - {op: status, agent: treasury-agent, key: void, expect: {status: pending, rule: escalate, review: {queue: conflicts}}}
      - {op: status, agent: cash-agent, key: freeze, expect: {status: pending, rule: escalate, review: {queue: conflicts}}}
  - name: an observation ties with no observation
    steps:
      - any_order:
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1", observation: {source: bank, sequence_number: 9}}
          - {op: act, agent: cash-agent, key: freeze, action: freeze, resource: "invoice:1"}
      - {op: status, agent: treasury-agent, key: void, expect: {status: pending, rule: escalate, review: {queue: conflicts}}}
  - name: equal roles with nothing else between them tie
    steps:
      - any_order:
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1"}
          - {op: act, agent: cash-agent, key: freeze, action: freeze, resource: "invoice:1"}
      - {op: begin, agent: cash-agent, key: freeze, expect: {status: pending, rule: escalate, review: {queue: conflicts}}}
      - {op: approve, person: lee, id: "cash-agent:freeze", expect: {status: granted}}
      - {op: status, agent: treasury-agent, key: void, expect: {status: rejected}}
  - name: a tie that nobody answers expires after thirty minutes
    steps:
      - any_order:
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1"}
          - {op: act, agent: cash-agent, key: freeze, action: freeze, resource: "invoice:1"}
      - {after: 29m, op: status, agent: cash-agent, key: freeze, expect: {status: pending, rule: escalate, review: {queue: conflicts}}}
      - {after: 1m, op: status, agent: cash-agent, key: freeze, expect: {status: expired, rule: timeout}}
      - {op: status, agent: treasury-agent, key: void, expect: {status: expired, rule: timeout}}
  - name: a senior rival ends a tie
    steps:
      - any_order:
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1"}
          - {op: act, agent: cash-agent, key: freeze, action: freeze, resource: "invoice:1"}
          - {op: defer, agent: audit-agent, key: hold, resource: "invoice:1", ttl: 7d}
      - {op: status, agent: treasury-agent, key: void, expect: {status: lost, rule: role_seniority}}
      - {op: status, agent: cash-agent, key: freeze, expect: {status: lost, rule: role_seniority}}
      - {op: inbox, person: dana, expect: {reviews: []}}
  - name: a reminder collides with nothing
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: remind, action: remind, resource: "invoice:1"}
          - {op: act, agent: audit-agent, key: freeze, action: freeze, resource: "invoice:1"}
      - {op: status, agent: invoice-agent, key: remind, expect: {status: granted}}
      - {op: status, agent: audit-agent, key: freeze, expect: {status: granted}}

  # What has begun, or is done
  - name: not even a person undoes a payment that has begun
    steps:
      - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7, begin: true, expect: {status: started}}
      - {op: act, person: dana, key: freeze, action: freeze, resource: "invoice:1", expect: {status: lost, rule: in_progress}}
      - {op: status, agent: invoice-agent, key: pay, expect: {status: running}}
  - name: a paid invoice is not paid again under a new key, or voided
    steps:
      - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7, begin: true}
      - {op: finish, agent: invoice-agent, key: pay, outcome: done}
      - any_order:
          - {op: act, agent: invoice-agent, key: again, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7, begin: true, expect: {status: lost, rule: already_done}}
          - {op: act, agent: audit-agent, key: void, action: void, resource: "invoice:1", expect: {status: lost, rule: already_done}}
      - {op: balance, person: dana, account: operating, expect: {spent: "400.00"}}
  - name: a payment with an unknown outcome keeps its hold and blocks another
    steps:
      - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7, begin: true}
      - {after: 15m, op: status, agent: invoice-agent, key: pay, expect: {status: unknown}}
      - {op: act, agent: invoice-agent, key: again, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7, begin: true, expect: {status: lost, rule: in_progress}}
      - {op: balance, person: dana, account: operating, expect: {held: "400.00"}}

  # Money and hard rules
  - name: a senior agent's payment still goes through the writer
    steps:
      - {op: act, agent: treasury-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7, expect: {status: pending, rule: single_writer}}
      - {op: balance, person: dana, account: operating, expect: {held: "0.00"}}
      - {op: approve, agent: invoice-agent, id: "treasury-agent:pay", expect: {status: granted}}
      - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 390, payee: v-7, expect: {status: lost, rule: role_seniority}}
  - name: a person approves only what is above the threshold
    steps:
      - any_order:
          - {op: act, agent: invoice-agent, key: at, action: pay, resource: "invoice:1", account: operating, amount: 5000.00, payee: v-7, expect: {status: granted}}
          - {op: act, agent: invoice-agent, key: above, action: pay, resource: "invoice:2", account: operating, amount: 5000.01, payee: v-7, expect: {status: pending, rule: approval_threshold}}
      - {op: approve, person: lee, id: "invoice-agent:above", expect: {status: granted}}
  - name: an approved payment still loses to a senior rival
    steps:
      - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 6000, payee: v-7}
      - {op: approve, person: dana, id: "invoice-agent:pay", expect: {status: granted}}
      - {op: act, agent: audit-agent, key: freeze, action: freeze, resource: "invoice:1", expect: {status: granted}}
      - {op: begin, agent: invoice-agent, key: pay, expect: {status: lost, rule: role_seniority}}
  - name: a smaller payment under a new key does not get past a refusal
    steps:
      - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 6000, payee: v-7}
      - {op: reject, person: dana, id: "invoice-agent:pay", expect: {status: rejected}}
      - {op: act, agent: invoice-agent, key: half, action: pay, resource: "invoice:1", account: operating, amount: 3000, payee: v-7, begin: true, expect: {status: pending, rule: refused_before}}
  - name: two payments cannot hold the same money
    steps:
      - {op: act, agent: invoice-agent, key: first, action: pay, resource: "invoice:1", account: operating, amount: 20000, payee: v-7, expect: {status: pending, rule: approval_threshold}}
      - {op: act, agent: invoice-agent, key: second, action: pay, resource: "invoice:2", account: operating, amount: 5001, payee: v-7, expect: {status: lost, rule: reserve_held}}
      - {op: act, agent: invoice-agent, key: third, action: pay, resource: "invoice:3", account: operating, amount: 20001, payee: v-7, expect: {status: denied, rule: max_per_action}}
      - {op: balance, person: dana, account: operating, expect: {available: "5000.00"}}
  - name: a hard rule stops a person too, and their payment displaces nobody
    steps:
      - any_order:
          - {op: act, person: dana, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-13, expect: {status: denied, rule: blocked_vendor}}
          - {op: act, agent: treasury-agent, key: void, action: void, resource: "invoice:1"}
      - {op: status, agent: treasury-agent, key: void, expect: {status: granted}}
  - name: a blocked vendor can still be refunded
    steps:
      - {op: act, agent: invoice-agent, key: pay, action: pay, resource: "invoice:1", account: operating, amount: 400, payee: v-7, begin: true}
      - {op: finish, agent: invoice-agent, key: pay, outcome: done}
      - any_order:
          - {op: act, agent: invoice-agent, key: refund, action: refund, resource: "invoice:1", account: operating, amount: 40, payee: v-13}
          - {op: act, agent: treasury-agent, key: remind, action: remind, resource: "invoice:1"}
      - {op: begin, agent: invoice-agent, key: refund, expect: {status: started}}
