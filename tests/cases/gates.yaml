policy: policies/office.yaml
cases:
  - name: gates come in order, with review rules as the file lists them
    steps:
      - {op: act, agent: clerk, key: old, action: pay, resource: "bill:1", account: main, amount: 1}
      - {op: cancel, person: lee, id: "clerk:old"}
      - {op: instruct, agent: boss, key: i, to: [clerk], text: Wait.}
      - {op: act, agent: clerk, key: k, action: wire, resource: "bill:1", account: main, amount: 600, channel: chat, expect: {rule: instruction, review: {queue: instructions}}}
      - {op: balance, agent: a, account: main, expect: {held: "600.00"}}
      - {op: approve, agent: boss, id: "clerk:k", expect: {rule: channel, review: {queue: approvals, deadline: "2030-01-02T00:00:00Z"}}}
      - {op: inbox, person: lee, expect: {reviews: [{requests: [{gates: [{rule: large, queue: desk}, {rule: ample}, {rule: refused_before}, {rule: approval_threshold}]}]}]}}
      - {after: 2h, op: approve, person: lee, id: "clerk:k", expect: {rule: approval_threshold}}
      - {op: approve, person: dana, id: "clerk:k", expect: {status: granted, rule: approved, expires: "2030-01-02T02:00:00Z"}}
      - {op: approve, person: dana, id: "clerk:k", expect: {status: granted, replayed: true}}
      - {op: reject, person: dana, id: "clerk:k", expect: {status: granted, replayed: true}}
      - {op: begin, agent: clerk, key: k, expect: {status: started}}
  - name: the most specific mode counts, and a person passes it
    steps:
      - {op: act, agent: a, key: t, action: tidy, resource: "stage:1", expect: {status: granted}}
      - {op: act, agent: a, key: p, action: paint, resource: "stage:2", expect: {rule: confirm_mode}}
      - {op: act, agent: careful, key: t, action: tidy, resource: "stage:3", expect: {rule: confirm_mode}}
      - {op: act, person: lee, key: p, action: paint, resource: "stage:4", expect: {status: granted}}
      - {op: defer, agent: careful, key: d, resource: "stage:5", expect: {status: granted}}
      - {op: claim, agent: careful, instance: i, resources: ["stage:6"], expect: {status: granted}}
      - {op: propose, agent: careful, key: p, topic: t, choice: x, concern: Rework., expect: {status: granted}}
      - {op: act, agent: clerk, key: w, action: wire, resource: "bill:1", account: main, amount: 5, channel: desk, expect: {rule: confirm_mode}}
  - name: a person's payment still meets the channel, the rules and the threshold
    steps:
      - {op: instruct, person: dana, key: i, to: [dana, a], text: Wait.}
      - {op: act, person: lee, key: k, action: wire, resource: "bill:1", account: main, amount: 30, channel: desk, expect: {status: denied, rule: self_approval}}
      - {op: act, person: dana, key: k, action: wire, resource: "bill:1", account: main, amount: 60, channel: chat, expect: {rule: single_writer}}
      - {op: approve, agent: clerk, id: "dana:k", expect: {rule: channel}}
      - {op: inbox, person: lee, expect: {reviews: [{requests: [{gates: [{rule: large}, {rule: ample}]}]}]}}
      - {op: approve, person: lee, id: "dana:k", expect: {status: granted}}
      - {op: act, person: lee, key: p, action: pay, resource: "bill:2", account: main, amount: 600}
      - {op: approve, agent: clerk, id: "lee:p", expect: {rule: approval_threshold}}
  - name: a refusal covers that action on that resource for every agent, and an approval passes one request
    steps:
      - {op: act, agent: careful, key: k, action: hold, resource: "bill:1"}
      - {op: reject, person: lee, id: "careful:k"}
      - {op: act, agent: a, key: d, action: drop, resource: "bill:1", expect: {status: granted}}
      - {op: cancel, agent: a, key: d}
      - {op: act, agent: a, key: h, action: hold, resource: "bill:1", params: {other: 1}, expect: {rule: refused_before}}
      - {op: approve, person: lee, id: "a:h", expect: {status: granted}}
      - {op: begin, agent: a, key: h, expect: {status: started}}
      - {op: finish, agent: a, key: h, outcome: done}
      - {op: act, agent: boss, key: h, action: hold, resource: "bill:1", expect: {rule: refused_before}}
      - {op: act, person: lee, key: h, action: hold, resource: "bill:1", expect: {status: granted}}
  - name: a person's cancel of a lost request, a deferral or a proposal is a refusal
    steps:
      - {op: defer, agent: boss, key: d, resource: "bill:1"}
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1", expect: {status: lost}}
      - {op: cancel, person: lee, id: "a:k", expect: {status: cancelled}}
      - {op: cancel, person: lee, id: "boss:d"}
      - {op: act, agent: a, key: new, action: hold, resource: "bill:1", expect: {rule: refused_before}}
      - {op: defer, agent: boss, key: new, resource: "bill:1", expect: {status: pending, rule: refused_before}}
      - {op: propose, agent: a, key: p, topic: t, choice: x, concern: Rework.}
      - {op: cancel, person: lee, id: "a:p"}
      - {op: propose, agent: b, key: p, topic: t, choice: y, concern: Rework., expect: {rule: refused_before}}
  - name: an agent's no, and a no to a person, leave no mark
    steps:
      - {op: act, agent: a, key: k, action: pay, resource: "bill:1", account: main, amount: 5}
      - {op: reject, agent: clerk, id: "a:k", expect: {status: rejected}}
      - {op: act, person: lee, key: k, action: pay, resource: "bill:1", account: main, amount: 5}
      - {op: cancel, person: dana, id: "lee:k"}
      - {op: act, agent: clerk, key: k, action: pay, resource: "bill:1", account: main, amount: 5, expect: {status: granted}}
  - name: a refused booking gates only the times that it overlaps
    steps:
      - {op: book, agent: a, key: k, resource: "room:1", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z"}
      - {op: cancel, person: lee, id: "a:k"}
      - {op: book, agent: b, key: next, resource: "room:1", start: "2030-03-01T10:00:00Z", end: "2030-03-01T11:00:00Z", expect: {status: granted}}
      - {op: book, agent: b, key: k, resource: "room:1", start: "2030-03-01T08:30:00Z", end: "2030-03-01T09:01:00Z", expect: {rule: refused_before}}
      - {op: book, person: lee, key: k, resource: "room:1", start: "2030-03-01T09:30:00Z", end: "2030-03-01T10:00:00Z", expect: {status: granted}}
  - name: a window counts from arrival, and the ttl from the grant
    steps:
      - {op: act, agent: careful, key: k, action: wait, resource: "bill:1", expect: {rule: confirm_mode}}
      - {op: act, agent: a, key: k, action: wait, resource: "bill:2", ttl: 10m, begin: true, expect: {rule: window}}
      - {after: 30m, op: approve, person: lee, id: "careful:k", expect: {status: pending, rule: window}}
      - {op: approve, person: lee, id: "a:k", expect: {rule: window, replayed: true}}
      - {after: 35m, op: status, agent: a, key: k, expect: {status: granted, rule: unopposed, expires: "2030-01-01T01:10:00Z"}}
      - {op: status, agent: careful, key: k, expect: {status: granted, rule: approved, expires: "2030-01-02T01:00:00Z"}}
  - name: an instruction holds what was granted, refuses new claims, and ends when cancelled
    steps:
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1"}
      - {op: act, agent: a, key: run, action: hold, resource: "bill:2", begin: true}
      - {op: claim, agent: a, instance: i, resources: ["room:1"]}
      - {op: instruct, agent: boss, key: i, to: [a, b], text: Wait.}
      - {op: begin, agent: a, key: k, expect: {status: pending, rule: instruction}}
      - {op: finish, agent: a, key: run, outcome: done, expect: {status: done}}
      - {op: claim, agent: a, instance: i, resources: ["room:1"], expect: {status: granted}}
      - {op: claim, agent: a, instance: i, resources: ["room:2"], expect: {status: denied, rule: instruction}}
      - {op: defer, agent: b, key: d, resource: "bill:3", expect: {status: pending, rule: instruction}}
      - {op: propose, agent: b, key: p, topic: t, choice: x, concern: Rework., expect: {rule: instruction}}
      - {op: book, agent: b, key: r, resource: "room:3", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {rule: instruction}}
      - {op: inbox, agent: b, expect: {instructions: [{id: "boss:i", text: Wait.}]}}
      - {op: inbox, agent: c, expect: {instructions: []}}
      - {op: approve, agent: c, id: "b:d", expect: {rule: not_allowed}}
      - {after: 3d, op: cancel, agent: a, id: "boss:i", expect: {rule: not_allowed}}
      - {op: cancel, agent: boss, key: i, expect: {status: cancelled}}
      - {op: status, agent: b, key: d, expect: {status: granted}}
      - {op: status, agent: b, key: p, expect: {status: granted}}
      - {op: status, agent: b, key: r, expect: {status: granted}}
      - {op: begin, agent: a, key: k, expect: {status: started}}
  - name: an instruction covers only its actions, and a payment's executor too
    steps:
      - {op: instruct, agent: boss, key: i, to: ["pay-*"], actions: [act], except: [hold], text: Wait., ttl: 1h}
      - {op: act, agent: pay-1, key: h, action: hold, resource: "bill:1", expect: {status: granted}}
      - {op: claim, agent: pay-1, instance: i, resources: ["room:1"], expect: {status: granted}}
      - {op: act, agent: a, key: k, action: pay, resource: "bill:3", account: pool, amount: 1}
      - {op: approve, agent: pay-1, id: "a:k", expect: {status: pending, rule: instruction, review: {deadline: "2030-01-01T01:00:00Z"}}}
      - {op: instruct, person: lee, key: i, to: [a], actions: [act], text: Wait longer., ttl: 2h}
      - {after: 1h, op: begin, agent: pay-1, id: "a:k", expect: {status: pending, rule: instruction}}
      - {after: 1h, op: begin, agent: pay-1, id: "a:k", expect: {status: started}}
  - name: an instruction to all holds its author too
    steps:
      - {op: instruct, agent: boss, key: i, to: ["*"], text: Wait.}
      - {op: act, agent: boss, key: k, action: hold, resource: "bill:1", expect: {status: pending, rule: instruction}}
      - {op: approve, agent: boss, id: "boss:k", expect: {rule: not_allowed}}
      - {op: cancel, agent: boss, key: i}
      - {op: begin, agent: boss, key: k, expect: {status: started}}
  - name: the agent that waited cannot correct, and nobody corrects to under fifteen minutes
    steps:
      - {op: instruct, agent: boss, key: i, to: [a], text: Wait.}
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1"}
      - {op: correct, agent: a, id: "a:k", wait: 1m, expect: {rule: not_allowed}}
      - {op: correct, person: lee, id: "a:none", wait: 1m, expect: {rule: not_found}}
      - {op: correct, person: lee, id: "a:k", reason: Too slow., expect: {status: ok}}
      - {op: correct, person: lee, id: "a:k", wait: 1m, expect: {status: ok}}
      - {op: act, agent: a, key: l, action: hold, resource: "bill:2", expect: {review: {deadline: "2030-01-01T00:15:00Z", basis: correction}}}
  - name: an agent answers a tie only if it is named and no party to it
    steps:
      - {op: act, agent: a, key: k, action: hold, resource: "bill:1"}
      - {op: act, agent: b, key: k, action: drop, resource: "bill:1"}
      - {op: reject, agent: a, id: "b:k", expect: {status: denied, rule: not_allowed}}
      - {op: inbox, agent: a, expect: {reviews: [], ready: []}}
      - {op: approve, agent: boss, id: "b:k", expect: {status: granted, approvers: [boss]}}
      - {op: status, agent: a, key: k, expect: {status: rejected, writeup: {owner: b}}}
  - name: the one picked passes an earlier no, and the other gates that its review listed
    steps:
      - {op: act, agent: b, key: old, action: drop, resource: "bill:1"}
      - {op: cancel, person: lee, id: "b:old"}
      - {op: act, agent: c, key: k, action: hold, resource: "bill:1"}
      - {op: act, agent: careful, key: k, action: drop, resource: "bill:1", expect: {rule: escalate}}
      - {op: inbox, person: dana, expect: {reviews: [{requests: [{}, {gates: [{rule: refused_before}, {rule: confirm_mode}]}]}]}}
      - {op: approve, person: dana, id: "careful:k", expect: {status: granted}}
      - {op: act, agent: b, key: k, action: seal, resource: "bill:1", expect: {status: lost, rule: picked}}
      - {op: act, agent: b, key: k, action: drop, resource: "bill:1", expect: {status: lost, rule: duplicate}}
  - name: a review rule holds a booking or a deferral
    steps:
      - {op: book, agent: a, key: k, resource: "room:watched", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {status: pending, rule: watched}}
      - {op: defer, agent: a, key: d, resource: "bill:watched", expect: {status: pending, rule: watched}}
      - {op: claim, agent: a, instance: i, resources: ["file:watched"], expect: {rule: watched}}
      - {op: approve, person: lee, id: "a:d", expect: {status: granted}}
      - {after: 24h, op: status, agent: a, key: k, expect: {status: expired, rule: timeout}}
      - {op: book, agent: b, key: k, resource: "room:watched", start: "2030-03-01T09:00:00Z", end: "2030-03-01T10:00:00Z", expect: {status: pending}}
  - name: an approval covers one attempt
    steps:
      - {op: act, agent: clerk, key: k, action: pay, resource: "bill:1", account: main, amount: 600}
      - {op: approve, person: dana, id: "clerk:k"}
      - {op: begin, agent: clerk, key: k}
      - {op: finish, agent: clerk, key: k, outcome: failed}
      - {op: act, agent: clerk, key: k, action: pay, resource: "bill:1", account: main, amount: 600, expect: {status: pending}}
  - name: begin meets a refusal that came after the grant
    steps:
      - {op: act, agent: a, key: k, action: stamp, resource: "bill:1"}
      - {op: act, agent: b, key: k, action: stamp, resource: "bill:1", expect: {status: granted}}
      - {op: cancel, person: lee, id: "b:k"}
      - {op: begin, agent: a, key: k, expect: {status: pending, rule: refused_before}}
  - name: a tie suspends a gate, and does not pass it
    steps:
      - {op: act, agent: careful, key: k, action: hold, resource: "bill:1"}
      - {op: act, agent: c, key: k, action: drop, resource: "bill:1", expect: {rule: escalate}}
      - {op: inbox, person: dana, expect: {reviews: [{queue: ties}]}}
      - {op: cancel, agent: c, key: k}
      - {op: status, agent: careful, key: k, expect: {rule: confirm_mode}}
