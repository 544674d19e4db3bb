policy: policies/desks.yaml
cases:
  - name: an unanswered tie moves to the next queue, dated at the deadline, and then expires
    steps:
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1"}
      - {op: act, agent: b, key: k, action: drop, resource: "bill:1"}
      - {after: 30m, op: act, agent: c, key: k, action: tag, resource: "bill:1", expect: {review: {deadline: "2030-01-01T01:00:00Z"}}}
      - {after: 2h, op: approve, person: dana, id: "a:k", expect: {status: denied, rule: not_allowed}}
      - {op: inbox, person: lee, expect: {reviews: [{queue: second, deadline: "2030-01-01T03:00:00Z", on_timeout: expire, requests: [{}, {}, {}], fields: {action: {"a:k": hold, "b:k": drop}}}]}}
      - {after: 30m, op: status, agent: c, key: k, expect: {status: expired, rule: timeout}}
      - {op: status, agent: a, key: k, expect: {status: expired}}
  - name: two signatures must be two people's, and count for the next gate
    steps:
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: main, amount: 900, expect: {rule: big, review: {deadline: null}}}
      - {op: approve, person: lee, id: "pay-1:k", expect: {status: pending, rule: big}}
      - {op: approve, person: lee, id: "pay-1:k", expect: {status: pending, rule: big, replayed: true}}
      - {op: approve, person: kim, id: "pay-1:k", expect: {status: granted, rule: approved, approvers: [lee, kim], expires: "2030-01-02T00:00:00Z"}}
  - name: one rejection is enough, and frees the hold
    steps:
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: main, amount: 600}
      - {op: approve, person: lee, id: "pay-1:k"}
      - {op: reject, person: kim, id: "pay-1:k", expect: {status: rejected}}
      - {op: balance, agent: a, account: main, expect: {held: "0.00"}}
  - name: the highest queue rung takes a tie among several
    steps:
      - any_order:
          - {op: act, agent: a, key: k, action: hold, resource: "bill:1"}
          - {op: act, agent: b, key: k, action: drop, resource: "bill:1"}
          - {op: act, agent: pay-1, key: k, action: tag, resource: "bill:1", urgent: true}
      - {op: status, agent: a, key: k, expect: {rule: urgent_tie, review: {queue: pair}}}
      - {op: cancel, agent: pay-1, key: k}
      - {op: status, agent: a, key: k, expect: {rule: escalate, review: {queue: first}}}
  - name: the one picked wins later ties, and still loses to a senior
    steps:
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1"}
      - {op: act, agent: b, key: k, action: drop, resource: "bill:1"}
      - {op: reject, person: dana, id: "b:k", expect: {status: rejected, writeup: {owner: a}}}
      - {op: act, agent: c, key: k, action: tag, resource: "bill:1", expect: {status: lost, rule: picked}}
      - {op: act, agent: boss, key: k, action: tag, resource: "bill:1", expect: {status: granted}}
      - {op: begin, agent: a, key: k, expect: {status: lost, rule: rank}}
      - {op: act, agent: a, key: k, action: drop, resource: "bill:1", expect: {status: error, rule: key_reused}}
  - name: staging a tie does not get past an earlier no
    steps:
      - {op: act, agent: a, key: k, action: drop, resource: "bill:1"}
      - {op: cancel, person: dana, id: "a:k"}
      - {op: act, agent: a, key: again, action: drop, resource: "bill:1", expect: {rule: refused_before}}
      - {op: act, agent: b, key: decoy, action: hold, resource: "bill:1", expect: {rule: escalate}}
      - {op: reject, person: dana, id: "b:decoy"}
      - {op: begin, agent: a, key: again, expect: {status: pending, rule: refused_before}}
  - name: a request goes on when what it tied with is gone
    steps:
      - {op: defer, agent: a, key: d, resource: "bill:1", ttl: 10m}
      - {op: act, agent: b, key: k, action: drop, resource: "bill:1", begin: true, expect: {status: pending}}
      - {op: status, agent: a, key: d, expect: {status: granted}}
      - {after: 11m, op: status, agent: b, key: k, expect: {status: granted, expires: "2030-01-01T00:25:00Z"}}
  - name: a person can side with a deferral, or let an act past it
    steps:
      - {op: act, agent: b, key: k, action: drop, resource: "bill:1"}
      - {op: defer, agent: a, key: d, resource: "bill:1", expect: {status: granted, rivals: []}}
      - {op: approve, person: dana, id: "b:k", expect: {status: granted}}
      - {op: status, agent: a, key: d, expect: {status: granted, review: null}}
      - {op: cancel, agent: b, key: k}
      - {op: act, agent: c, key: k, action: hold, resource: "bill:1", expect: {status: pending}}
      - {op: approve, person: dana, id: "a:d", expect: {status: granted}}
      - {op: status, agent: c, key: k, expect: {status: rejected}}
  - name: silence takes the one side that can be undone, and waits between equals
    steps:
      - any_order:
          - {op: act, agent: b, key: k, action: draft, resource: "post:1"}
          - {op: act, agent: a, key: k, action: retitle, resource: "post:1"}
      - {op: act, agent: a, key: x, action: draft, resource: "post:2"}
      - {op: act, agent: b, key: x, action: send, resource: "post:2"}
      - {after: 1h, op: status, agent: a, key: x, expect: {status: granted, rule: timeout}}
      - {op: status, agent: b, key: x, expect: {status: lost}}
      - {after: 900d, op: status, agent: a, key: k, expect: {status: pending}}
  - name: shared actions collide only with their own once, and deferrals stop only their money
    steps:
      - {op: defer, agent: boss, key: d, resource: "bill:1"}
      - {op: act, agent: a, key: n, action: note, resource: "bill:1", begin: true, expect: {status: started}}
      - {op: act, agent: a, key: w, action: welcome, resource: "bill:1", begin: true, expect: {status: started}}
      - {op: act, agent: b, key: w, action: welcome, resource: "bill:1", expect: {status: lost, rule: in_progress}}
      - {op: act, agent: pay-1, key: t, action: tip, resource: "bill:1", account: main, amount: 1, expect: {status: lost, rule: rank}}
  - name: an agent's own confirm mode always counts
    steps:
      - {op: act, agent: careful, key: k, action: tag, resource: "bill:1", expect: {status: pending, rule: confirm_mode}}
  - name: whichever writer accepts a payment is its only executor
    steps:
      - {op: act, person: dana, key: k, action: pay, resource: "bill:1", account: main, amount: 5, expect: {rule: single_writer}}
      - {op: approve, person: dana, id: "dana:k", expect: {status: denied}}
      - {op: approve, agent: pay-2, id: "dana:k", expect: {status: granted, executor: pay-2}}
      - {op: begin, agent: pay-1, id: "dana:k", expect: {status: denied, rule: not_allowed}}
      - {op: inbox, agent: pay-2, expect: {ready: [{id: "dana:k"}]}}
  - name: a senior payment may use the hold of the one that it displaces
    steps:
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: main, amount: 900}
      - {op: act, agent: pay-2, key: k, action: pay, resource: "bill:2", account: main, amount: 400, expect: {rule: reserve_held, rivals: [{id: "pay-1:k"}]}}
      - {op: act, agent: boss, key: k, action: pay, resource: "bill:1", account: main, amount: 400}
      - {op: approve, agent: pay-2, id: "boss:k", expect: {status: granted}}
      - {op: balance, agent: a, account: main, expect: {held: "400.00"}}
  - name: a reversed payment can be made again, once
    steps:
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: main, amount: 5, begin: true}
      - {op: finish, agent: pay-1, key: k, outcome: done}
      - {op: finish, agent: pay-1, key: k, outcome: done, expect: {replayed: true}}
      - {op: finish, agent: pay-1, key: k, outcome: failed, expect: {rule: wrong_state}}
      - {op: reverse, person: lee, id: "pay-1:k", expect: {rule: not_allowed}}
      - {op: reverse, person: dana, id: "pay-1:k", minutes: 20}
      - {op: reverse, person: dana, id: "pay-1:k", expect: {replayed: true}}
      - {op: balance, agent: a, account: main, expect: {balance: "1000.00", spent: "0.00"}}
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: main, amount: 5, begin: true, expect: {status: done}}
      - {op: act, agent: pay-1, key: new, action: pay, resource: "bill:1", account: main, amount: 5, expect: {status: granted}}
  - name: days follow their zone, each agent has its own, and an unknown call is charged
    steps:
      - {op: act, agent: pay-1, key: a, action: call, account: daily, amount: 10, begin: true}
      - {after: 4h, op: status, agent: pay-1, key: a, expect: {status: unknown, review: null}}
      - {op: act, agent: pay-1, key: b, action: call, account: daily, amount: 1, expect: {status: denied, rule: limit}}
      - {op: act, agent: pay-2, key: b, action: call, account: daily, amount: 1, begin: true}
      - {op: finish, agent: pay-2, key: b, outcome: done, amount: 9, expect: {overrun: "8.00"}}
      - {after: 1h, op: act, agent: pay-1, key: b, action: call, account: daily, amount: 7, expect: {status: denied, rule: limit}}
      - {op: finish, agent: pay-1, key: a, outcome: done, amount: 2}
      - {op: balance, agent: pay-1, account: daily, expect: {spent: "11.00", limits: [{used: "2.00"}, {used: "11.00"}]}}
      - {at: "2030-02-01T00:00:00Z", op: balance, agent: pay-1, account: daily, expect: {limits: [{used: "0.00"}, {used: "0.00"}]}}
  - name: an unknown attempt begins again only while the provider remembers its key
    steps:
      - {op: act, agent: pay-1, key: a, action: charge, resource: "bill:1", account: main, amount: 5, begin: true}
      - {op: act, agent: pay-1, key: b, action: debit, resource: "bill:2", account: main, amount: 5, begin: true}
      - {after: 23h, op: begin, agent: pay-1, key: a, expect: {status: started, attempt: 2}}
      - {after: 2h, op: begin, agent: pay-1, key: a, expect: {status: unknown}}
      - {op: begin, agent: pay-1, key: b, expect: {status: started, attempt: 2}}
      - {after: 29d, op: begin, agent: pay-1, key: b, expect: {status: unknown}}
