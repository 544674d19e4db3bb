policy: policies/queues.yaml
cases:
  - name: silence expires, waits, or moves on and lets only reversible work without money go
    steps:
      - {op: act, agent: a, key: lapse, action: soft, resource: "job:1", channel: lapse, expect: {review: {deadline: "2030-01-01T00:01:30Z"}}}
      - {op: act, agent: a, key: linger, action: soft, resource: "job:2", channel: linger, expect: {review: {deadline: "2030-01-01T08:00:00Z", basis: default}}}
      - {op: act, agent: a, key: soft, action: soft, resource: "job:3", channel: relay, ttl: 1d}
      - {op: act, agent: a, key: hard, action: hard, resource: "job:4", channel: relay}
      - {op: act, agent: w, key: tip, action: tip, resource: "job:5", account: jar, amount: 1, channel: relay}
      - {after: 9h, op: status, agent: a, key: lapse, expect: {status: expired, rule: timeout}}
      - {op: status, agent: a, key: soft, expect: {status: granted, rule: timeout, expires: "2030-01-02T01:10:00Z"}}
      - {op: status, agent: a, key: hard, expect: {status: pending, rule: to_relay, review: {queue: lenient}}}
      - {op: begin, agent: w, key: tip, expect: {status: pending}}
      - {op: correct, person: dana, id: "a:linger", wait: 2h}
      - {op: act, agent: a, key: next, action: soft, resource: "job:6", channel: linger, expect: {review: {deadline: "2030-01-01T11:00:00Z", basis: correction}}}
      - {op: approve, person: anyone, id: "a:linger", expect: {status: granted}}
  - name: silence never passes a refusal, a booking, an update or an unknown outcome
    steps:
      - {op: act, agent: a, key: old, action: soft, resource: "job:1"}
      - {op: cancel, person: dana, id: "a:old"}
      - {op: act, agent: a, key: k, action: soft, resource: "job:1", expect: {rule: refused_before}}
      - {op: book, agent: a, key: b, resource: "room:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {rule: confirm_mode}}
      - {op: update, agent: a, key: u, resource: "card:1", base: 0, set: {x: 1}, expect: {rule: confirm_mode}}
      - {op: remember, agent: a, key: r, subject: s, slot: x, value: 1, expect: {rule: confirm_mode}}
      - {op: act, agent: a, key: run, action: soft, resource: "job:2", begin: true}
      - {op: act, agent: a, key: t, action: tip, resource: "job:3", account: jar, amount: 1, expect: {rule: single_writer}}
      - {op: propose, agent: a, key: p, topic: tabs, choice: always, concern: Rework., expect: {rule: novelty}}
      - {after: 3d, op: status, agent: a, key: k, expect: {status: pending}}
      - {op: status, agent: a, key: b, expect: {status: pending}}
      - {op: status, agent: a, key: u, expect: {status: pending}}
      - {op: status, agent: a, key: r, expect: {status: pending}}
      - {op: status, agent: a, key: run, expect: {status: unknown}}
      - {op: status, agent: a, key: t, expect: {status: pending}}
      - {op: status, agent: a, key: p, expect: {status: granted, rule: timeout}}
  - name: a tie that silence settles does not pass a refusal, or a deferral
    steps:
      - {op: act, agent: a, key: old, action: soft, resource: "job:1"}
      - {op: cancel, person: dana, id: "a:old"}
      - {op: act, agent: a, key: k, action: soft, resource: "job:1"}
      - {op: act, agent: b, key: k, action: soft, resource: "job:1", params: {n: 1}, expect: {review: {deadline: "2030-01-01T00:10:00Z"}}}
      - {op: recommend, person: dana, id: "a:k"}
      - {op: defer, agent: b, key: d, resource: "job:2", ttl: 1d}
      - {op: act, agent: a, key: l, action: soft, resource: "job:2"}
      - {after: 11m, op: begin, agent: a, key: k, expect: {status: pending, rule: refused_before}}
      - {op: begin, agent: a, key: l, expect: {status: pending, rule: escalate}}
  - name: a threshold takes the place of confirm mode
    steps:
      - {op: act, agent: w, key: k, action: pay, resource: "bill:1", account: safe, amount: 1, expect: {rule: approval_threshold}}
      - {op: approve, person: dana, id: "w:k", expect: {status: granted}}
      - {op: begin, agent: w, key: k}
      - {op: finish, agent: w, key: k, outcome: done}
      - {op: act, agent: w, key: l, action: other, resource: "bill:1", account: jar, amount: 1, expect: {rule: already_done}}
  - name: the instructions queue takes signatures, and work that comes after its threshold ends at once
    steps:
      - {op: instruct, person: dana, key: i, to: [a], text: Wait.}
      - {op: act, agent: a, key: early, action: hard, resource: "job:2"}
      - {op: approve, person: dana, id: "a:early", expect: {status: pending}}
      - {op: approve, person: lee, id: "a:early", expect: {status: granted}}
      - {after: 1h, op: act, agent: a, key: k, action: hard, resource: "job:1", expect: {status: expired, rule: timeout}}
  - name: a kind's own ladder prefers the low, and ties on a fact that one side lacks
    steps:
      - any_order:
          - {op: act, agent: a, key: k, action: offer, resource: "bid:1", params: {price: 9.99, day: 1}}
          - {op: act, agent: b, key: k, action: offer, resource: "bid:1", params: {price: 10, day: 9}}
          - {op: act, agent: c, key: k, action: offer, resource: "bid:1", params: {day: 9}}
      - {op: status, agent: b, key: k, expect: {status: lost, rule: cheapest}}
      - {op: act, agent: d, key: k, action: offer, resource: "bid:1", params: {price: 1}, expect: {status: denied, rule: rule_error}}
      - {op: approve, person: dana, id: "a:k", expect: {status: pending, rule: draw}}
      - {op: approve, person: lee, id: "c:k", expect: {status: pending}}
      - {op: approve, person: lee, id: "a:k", expect: {status: granted, approvers: [dana, lee]}}
  - name: leaving a field out does not slip past a rule
    steps:
      - {op: act, agent: a, key: k, action: vet, resource: "bid:1", expect: {rule: rule_error}}
      - {op: act, agent: a, key: k, action: flag, resource: "bid:1", params: {safe: null}, expect: {rule: rule_error}}
      - {op: act, agent: a, key: k, action: count, resource: "bid:1", expect: {rule: rule_error}}
      - {op: act, agent: a, key: k, action: count, resource: "bid:1", params: {n: 1.0}, expect: {rule: typed}}
      - {op: act, agent: a, key: k, action: gift, resource: "bid:1", expect: {rule: free}}
      - {op: act, agent: a, key: k, action: vet, resource: "x:1", params: {land: NO}, expect: {rule: confirm_mode}}
      - {op: act, agent: a, key: l, action: count, resource: "x:2", params: {n: true}, expect: {rule: confirm_mode}}
  - name: memory and disputes take ladders of their own
    steps:
      - {op: remember, person: dana, subject: s, slot: x, value: 1, confidence: 0.9}
      - {op: remember, person: lee, subject: s, slot: x, value: 2, confidence: 0.8, concern: It is stale., expect: {status: lost, rule: surest, writeup: {concern: It is stale.}}}
      - any_order:
          - {op: propose, agent: b, key: k, topic: t, choice: x, concern: Rework., urgent: true}
          - {op: propose, agent: a, key: k, topic: t, choice: y, concern: Rework., urgent: true}
          - {op: propose, person: dana, key: k, topic: t, choice: z, concern: Rework.}
      - {op: status, person: dana, key: k, expect: {status: lost, rule: loud}}
      - {op: recommend, person: lee, id: "a:k"}
      - {after: 10m, op: status, agent: a, key: k, expect: {status: granted, rule: timeout}}
