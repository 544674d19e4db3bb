policy: policies/office.yaml
cases:
  - name: the first writer to ask is its payment's only executor, and holds count towards limits
    steps:
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: pool, amount: 100, ttl: 3h, expect: {status: granted}}
      - {op: begin, agent: pay-2, id: "pay-1:k", expect: {rule: not_allowed}}
      - {op: begin, person: dana, id: "pay-1:k", expect: {rule: not_allowed}}
      - {op: renew, agent: pay-2, id: "pay-1:k", ttl: 1h, expect: {rule: not_allowed}}
      - {op: act, agent: pay-2, key: k, action: pay, resource: "bill:1", account: pool, amount: 100.0, expect: {status: lost, rule: duplicate}}
      - {op: act, agent: pay-2, key: k, action: pay, resource: "bill:2", account: pool, amount: 51, expect: {status: lost, rule: reserve_held}}
      - {after: 2h, op: act, agent: pay-2, key: k, action: pay, resource: "bill:2", account: pool, amount: 51, expect: {rule: reserve_held}}
      - {op: begin, agent: pay-1, key: k}
      - {op: finish, agent: pay-2, id: "pay-1:k", outcome: done, expect: {rule: not_allowed}}
      - {op: finish, person: lee, id: "pay-1:k", outcome: done, expect: {rule: not_allowed}}
      - {op: finish, agent: pay-1, key: k, outcome: done}
      - {after: 59m, op: act, agent: pay-2, key: k, action: pay, resource: "bill:2", account: pool, amount: 51, expect: {status: denied, rule: limit}}
      - {after: 1m, op: act, agent: pay-2, key: k, action: pay, resource: "bill:2", account: pool, amount: 51, expect: {status: granted}}
      - {op: balance, agent: a, account: pool, expect: {balance: null, available: null, held: "51.00", spent: "100.00"}}
  - name: a month follows its zone, in a currency with three decimals
    steps:
      - {at: "2030-01-31T20:00:00Z", op: act, agent: clerk, key: a, action: pay, resource: "bill:1", account: gulf, amount: 10, currency: KWD, begin: true, expect: {amount: "10.000"}}
      - {op: finish, agent: clerk, key: a, outcome: done}
      - {after: 59m, op: act, agent: clerk, key: b, action: pay, resource: "bill:2", account: gulf, amount: 0.001, expect: {rule: limit}}
      - {after: 1m, op: act, agent: clerk, key: b, action: pay, resource: "bill:2", account: gulf, amount: 0.001, expect: {status: granted}}
  - name: a request that waits for the writer is no rival, and starts again from once
    steps:
      - {op: act, agent: boss, key: k, action: pay, resource: "bill:1", account: main, amount: 5000, expect: {rule: single_writer}}
      - {op: act, agent: clerk, key: k, action: pay, resource: "bill:1", account: main, amount: 500, begin: true, expect: {status: started}}
      - {op: finish, agent: clerk, key: k, outcome: done}
      - {op: act, agent: a, key: k, action: pay, resource: "bill:1", account: main, amount: 5, expect: {rule: single_writer}}
      - {op: inbox, agent: clerk, expect: {reviews: [{}, {}]}}
      - {op: approve, agent: clerk, id: "boss:k", expect: {status: lost, rule: already_done}}
      - {after: 24h, op: status, agent: a, key: k, expect: {status: expired, rule: timeout}}
  - name: a refund is no second payment, and a payment that cannot be funded displaces nobody
    steps:
      - {op: act, agent: clerk, key: r, action: refund, resource: "bill:1", account: main, amount: 5, begin: true}
      - {op: finish, agent: clerk, key: r, outcome: done}
      - {op: act, agent: clerk, key: k, action: pay, resource: "bill:1", account: main, amount: 5, expect: {status: granted}}
      - {op: act, agent: boss, key: k, action: pay, resource: "bill:1", account: main, amount: 996}
      - {op: approve, agent: clerk, id: "boss:k", expect: {status: denied, rule: insufficient_funds}}
      - {op: begin, agent: clerk, key: k, expect: {status: started}}
      - {op: finish, agent: clerk, key: k, outcome: done}
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: pool, amount: 5, expect: {rule: already_done}}
      - {op: act, agent: clerk, key: s, action: refund, resource: "bill:1", account: main, amount: 6, expect: {status: granted}}
  - name: only finish answers an unknown outcome, and only an admin settles for more
    steps:
      - {op: act, agent: clerk, key: k, action: pay, resource: "bill:1", account: main, amount: 5}
      - {op: finish, agent: clerk, key: k, outcome: done, expect: {status: error, rule: wrong_state}}
      - {op: begin, agent: clerk, key: k}
      - {op: finish, agent: clerk, key: k, outcome: unknown, expect: {status: unknown, review: {queue: approvals, deadline: null}}}
      - {op: finish, agent: clerk, key: k, outcome: unknown, expect: {status: unknown, replayed: true}}
      - {op: approve, person: dana, id: "clerk:k", expect: {rule: wrong_state}}
      - {op: reject, person: dana, id: "clerk:k", expect: {rule: wrong_state}}
      - {op: cancel, person: dana, id: "clerk:k", expect: {rule: wrong_state}}
      - {op: begin, agent: clerk, key: k, expect: {status: unknown}}
      - {op: reverse, person: dana, id: "clerk:k", expect: {rule: wrong_state}}
      - {op: finish, person: dana, id: "clerk:k", outcome: done, amount: 7, expect: {status: done, amount: "7.00"}}
      - {op: finish, agent: clerk, key: k, outcome: done, amount: 4, expect: {rule: wrong_state}}
      - {op: inbox, person: dana, expect: {reviews: []}}
      - {op: balance, agent: a, account: main, expect: {balance: "993.00", held: "0.00"}}
  - name: an unknown attempt that no longer passes stays unknown, and an admin can fail it
    steps:
      - {op: act, agent: a, key: k, action: sync, resource: "bill:1", ttl: 1m, begin: true}
      - {after: 1m, op: act, agent: a, key: k, action: sync, resource: "bill:1", begin: true, expect: {status: started, attempt: 2}}
      - {op: finish, agent: a, key: k, attempt: 2, outcome: unknown}
      - {op: act, agent: b, key: k, action: stamp, resource: "bill:1", begin: true, expect: {status: started}}
      - {op: finish, agent: b, key: k, outcome: done}
      - {op: begin, agent: a, key: k, expect: {status: unknown}}
      - {op: finish, person: dana, id: "a:k", attempt: 2, outcome: failed, expect: {status: failed}}
  - name: begin looks at not_after again, and once needs no money
    steps:
      - {op: act, agent: a, key: k, action: sync, resource: "bill:1"}
      - {op: act, agent: b, key: k, action: stamp, resource: "bill:1", begin: true}
      - {op: finish, agent: b, key: k, outcome: done}
      - {op: begin, agent: a, key: k, expect: {status: lost, rule: already_done}}
      - {op: act, agent: a, key: s, action: seal, resource: "bill:1", begin: true}
      - {op: finish, agent: a, key: s, outcome: done}
      - {op: act, person: dana, key: s, action: seal, resource: "bill:1", expect: {rule: already_done, rivals: [{id: "a:s"}], writeup: {owner: a}}}
      - {op: act, agent: clerk, key: p, action: pay, resource: "bill:1", account: main, amount: 5, expect: {status: granted}}
  - name: begin starts the ttl again, and renew extends what is still alive
    steps:
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1", ttl: 10m}
      - {op: defer, agent: a, key: d, resource: "bill:2", ttl: 10m}
      - {after: 9m, op: begin, agent: a, key: k, expect: {status: started, expires: "2030-01-01T00:19:00Z"}}
      - {op: renew, agent: a, key: d, ttl: 1h, expect: {status: granted, expires: "2030-01-01T01:09:00Z"}}
      - {after: 9m, op: renew, agent: a, key: k, ttl: 2m, expect: {status: running, expires: "2030-01-01T00:20:00Z"}}
      - {after: 2m, op: status, agent: a, key: k, expect: {status: unknown, rule: timeout}}
      - {op: renew, agent: a, key: k, ttl: 2m}
      - {op: finish, agent: a, key: k, outcome: done, expect: {status: done}}
      - {op: begin, agent: a, key: d, expect: {status: error}}
  - name: a deferral lists what it could not stop, and outlasts it
    steps:
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1", begin: true}
      - {op: defer, agent: boss, key: d, resource: "bill:1", expect: {status: granted, rivals: [{id: "a:k"}]}}
      - {op: defer, agent: b, key: d, resource: "bill:1", expect: {status: granted}}
      - {op: finish, agent: a, key: k, outcome: failed}
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1", expect: {status: lost, rule: rank}}
      - {op: act, agent: boss, key: k, action: hold, resource: "bill:2"}
      - {op: defer, agent: b, key: e, resource: "bill:2", expect: {status: granted, rivals: [{id: "boss:k"}]}}
      - {op: begin, agent: boss, key: k, expect: {status: started}}
  - name: a tie holds both amounts, and an agent ties with itself
    steps:
      - any_order:
          - {op: act, agent: clerk, key: a, action: pay, resource: "bill:1", account: main, amount: 5}
          - {op: act, agent: clerk, key: b, action: pay, resource: "bill:1", account: main, amount: 6}
      - {op: balance, agent: a, account: main, expect: {held: "11.00"}}
      - {op: cancel, agent: clerk, key: a}
      - {op: status, agent: clerk, key: b, expect: {status: granted}}
      - {op: balance, agent: a, account: main, expect: {held: "6.00"}}
  - name: the same job is no duplicate where one side has no observation
    steps:
      - any_order:
          - {op: act, agent: b, key: k, action: hold, resource: "bill:1"}
          - {op: act, agent: c, key: k, action: hold, resource: "bill:1", observation: {source: s, sequence_number: 1}}
      - {op: status, agent: b, key: k, expect: {status: pending, rule: escalate}}
  - name: one that beats only part of a tie stays tied with the rest
    steps:
      - any_order:
          - {op: act, agent: a, key: k, action: hold, resource: "bill:1", observation: {source: s, sequence_number: 1}}
          - {op: act, agent: b, key: k, action: drop, resource: "bill:1", observation: {source: t, sequence_number: 1}}
          - {op: act, agent: c, key: k, action: seal, resource: "bill:1", observation: {source: s, sequence_number: 2}}
      - {op: status, agent: a, key: k, expect: {status: lost, rule: fresh}}
      - {op: inbox, person: dana, expect: {reviews: [{requests: [{id: "b:k"}, {id: "c:k"}]}]}}
  - name: a metered account records an overrun, and charges what is unknown
    steps:
      - {op: act, agent: a, key: k, action: call, account: meter, amount: 1, begin: true, expect: {status: started, amount: "1.000000"}}
      - {op: act, agent: b, key: k, action: call, account: meter, amount: 1, begin: true, expect: {status: started}}
      - {op: finish, agent: a, key: k, outcome: unknown}
      - {op: finish, agent: b, key: k, outcome: done, amount: "4.000001", expect: {status: done}}
      - {op: balance, agent: a, account: meter, expect: {balance: "-0.000001", held: "0.000000", spent: "5.000001"}}
      - {op: act, agent: a, key: l, action: call, account: meter, amount: 0.5, expect: {rule: insufficient_funds}}
      - {op: finish, agent: a, key: k, outcome: failed, expect: {status: failed}}
      - {op: act, agent: a, key: l, action: call, account: meter, amount: 0.5, begin: true, expect: {status: started}}
      - {op: finish, agent: a, key: l, outcome: done, amount: 0, expect: {status: done}}
  - name: admins deposit once for each key, and assign owners
    steps:
      - {op: deposit, person: lee, key: d, account: main, amount: 5, expect: {status: denied, rule: not_allowed}}
      - {op: deposit, agent: clerk, key: d, account: main, amount: 5, expect: {rule: not_allowed}}
      - {op: deposit, person: dana, key: d, account: main, amount: -5, expect: {rule: invalid_request}}
      - {op: deposit, person: dana, key: d, account: main, amount: 5, expect: {status: done}}
      - {op: deposit, person: dana, key: d, account: main, amount: "5.00", expect: {replayed: true}}
      - {op: deposit, person: dana, key: d, account: main, amount: 6, expect: {rule: key_reused}}
      - {op: balance, agent: a, account: main, expect: {balance: "1005.00", spent: "0.00"}}
      - {op: balance, agent: a, account: none, expect: {status: error, rule: not_found}}
      - {op: act, agent: clerk, key: x, action: pay, resource: "bill:1", account: none, amount: 5, expect: {status: denied, rule: out_of_scope}}
      - {op: assign, person: lee, resource: "bill:1", owner: clerk, expect: {rule: not_allowed}}
      - {op: assign, person: dana, resource: "bill:1", owner: clerk, expect: {status: ok}}
      - {op: assign, person: dana, resource: "bill:1", owner: boss, dry_run: true}
      - any_order:
          - {op: act, agent: boss, key: k, action: hold, resource: "bill:1"}
          - {op: act, agent: clerk, key: k, action: drop, resource: "bill:1"}
      - {op: status, agent: boss, key: k, expect: {status: lost, rule: owner}}
  - name: reversing a payment frees its caps
    steps:
      - {op: act, agent: pay-1, key: k, action: pay, resource: "bill:1", account: pool, amount: 100, begin: true}
      - {op: finish, agent: pay-1, key: k, outcome: done}
      - {op: reverse, person: dana, id: "pay-1:k", minutes: 5, expect: {status: ok}}
      - {op: act, agent: pay-2, key: k, action: pay, resource: "bill:1", account: pool, amount: 100, expect: {status: granted}}
  - name: a token grows with each new holder, and a person frees anyone's claim
    steps:
      - {op: claim, agent: a, instance: i, resources: ["room:1", "room:2"], expect: {token: 1, expires: "2030-01-01T00:15:00Z"}}
      - {after: 10m, op: claim, agent: a, instance: i, resources: ["room:1"], expect: {token: 1, expires: "2030-01-01T00:25:00Z"}}
      - {op: book, agent: b, key: k, resource: "room:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {status: lost, rule: held}}
      - {op: release, agent: b, instance: i, resources: ["room:1"], expect: {status: ok}}
      - {op: release, person: sam, resources: ["room:1"], expect: {rule: not_allowed}}
      - {op: release, person: lee, resources: ["room:1"], dry_run: true}
      - {after: 5m, op: claims, person: sam, expect: {claims: [{agent: a, instance: i, resource: "room:1"}]}}
      - {op: release, person: lee, resources: ["room:1"], expect: {status: ok}}
      - {op: claim, agent: b, instance: i, resources: ["room:1"], expect: {status: granted}}
      - {op: claim, agent: a, instance: i, resources: ["room:1"], reason: It is Monday., concern: Cleaning., expect: {status: lost, writeup: {rule: held, concern: Cleaning., owner: b}}}
  - name: paths are compared as paths, and other names as they are
    steps:
      - {op: claim, agent: a, instance: i, resources: ["file:caf\u00e9/", "file:src/a?.py", "share:Docs", "room:*", "file:v1.2/"]}
      - {op: claim, agent: b, instance: i, resources: ["file:cafe\u0301/menu"], expect: {status: lost}}
      - {op: claim, agent: b, instance: i, resources: ["file:src/*b.py"], expect: {status: lost}}
      - {op: claim, agent: b, instance: i, resources: ["file:src"], expect: {status: lost}}
      - {op: claim, agent: b, instance: i, resources: ["file:."], expect: {status: lost}}
      - {op: claim, agent: b, instance: i, resources: ["file:v1.2/**/*.md"], expect: {status: lost}}
      - {op: claim, agent: b, instance: i, resources: ["share:docs/a"], expect: {status: lost}}
      - {op: act, agent: b, key: k, action: write, resource: "file:./src//ab.py", expect: {rule: held}}
      - {op: claim, agent: b, instance: i, resources: ["file:src/a.py", "file:SRC", "room:1"], expect: {status: granted}}
  - name: a claim takes over only if it beats every holder
    steps:
      - {op: claim, agent: clerk, instance: i, resources: ["crane:1"], shared: true}
      - {op: claim, agent: a, instance: i, key: k, resources: ["crane:1"], shared: true, reason: Lifting., concern: The roof is open.}
      - {op: claim, agent: b, instance: i, resources: ["crane:1"], expect: {status: lost, rule: held}}
      - {op: claim, agent: boss, instance: i, resources: ["crane:1"], expect: {status: granted}}
      - {op: claims, agent: a, expect: {claims: [{agent: boss}]}}
      - {op: status, agent: a, key: k, expect: {status: lost, writeup: {rule: rank, concern: The roof is open., owner: boss}}}
  - name: a booking moves across resources, and only its author's own key moves it
    steps:
      - {op: book, agent: a, key: k, resource: "room:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z"}
      - {op: book, agent: a, key: k, resource: "room:1", zone: Europe/Berlin, start: "2030-03-01T10:00:00", end: "2030-03-01T11:00:00", expect: {status: granted, replayed: true}}
      - {op: book, agent: a, key: gap, resource: "room:1", zone: Europe/Berlin, start: "2030-03-31T02:30:00", end: "2030-03-31T04:00:00", expect: {rule: invalid_request}}
      - {op: book, agent: boss, key: x, replaces: k, resource: "room:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {rule: not_found}}
      - {op: book, agent: a, key: m, replaces: k, resource: "stage:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {rule: confirm_mode}}
      - {op: book, agent: boss, key: x, resource: "room:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", concern: Board., expect: {rule: overlap, writeup: {concern: Board., owner: a}}}
      - {op: approve, person: lee, id: "a:m", expect: {status: granted}}
      - {op: status, agent: a, key: k, expect: {status: cancelled}}
      - {op: book, agent: boss, key: x, resource: "room:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {status: granted}}
  - name: the cap on a resource counts what is held
    steps:
      - {op: act, agent: pay-1, key: k, action: refund, resource: "bill:1", account: pool, amount: 60}
      - {op: act, agent: pay-1, key: l, action: refund, resource: "bill:1", account: pool, amount: 50, expect: {status: lost, rule: reserve_held}}
      - {op: act, agent: pay-1, key: l, action: refund, resource: "bill:1", account: pool, amount: 60, expect: {status: lost, rule: duplicate}}
  - name: once and a refusal need a resource
    steps:
      - {op: act, agent: a, key: k, action: call, resource: "room:1", account: meter, amount: 1, begin: true}
      - {op: finish, agent: a, key: k, outcome: done}
      - {op: act, agent: a, key: l, action: call, resource: "room:1", account: meter, amount: 1, expect: {rule: already_done}}
      - {op: act, agent: a, key: m, action: call, account: meter, amount: 1}
      - {op: cancel, person: lee, id: "a:m"}
      - {op: act, agent: a, key: n, action: call, account: meter, amount: 1, expect: {status: granted}}
      - {op: act, person: lee, key: n, action: call, account: meter, amount: 1, expect: {rule: single_writer}}
