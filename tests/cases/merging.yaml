policy: policies/registry.yaml
cases:
  - name: a field that nobody wrote since is simply written, and null clears
    steps:
      - {op: get, agent: a, resource: "doc:1", expect: {status: ok, revision: 0, values: {}, shadow: {}, disputed: []}}
      - {op: update, agent: top, resource: "doc:1", base: 0, set: {x: 1, y: 1, high: 9, floor: 1, stage: closed, notes: [p, q], tags: [b, a]}, expect: {values: {tags: [a, b]}}}
      - {op: update, agent: low, resource: "doc:1", base: 1, set: {x: 2, y: null, high: 1, floor: 9, stage: new, notes: [q]}, expect: {status: done, revision: 2, values: {x: 2, y: null, high: 1, floor: 9, stage: new, notes: [q]}}}
      - {op: update, agent: low, resource: "doc:1", base: 2, set: {x: 2.0}, expect: {status: done, revision: 2}}
      - {op: update, agent: low, resource: "doc:1", base: 2, set: {x: 3}, dry_run: true, expect: {status: done}}
      - {op: update, agent: low, resource: "doc:1", base: 3, set: {x: 3}, expect: {status: error}}
      - {op: update, agent: low, resource: "bare:1", base: 0, set: {x: 3}, expect: {status: denied, rule: no_merge_rule}}
      - {op: update, agent: low, resource: "bare:1", base: 0, set: {x: null}, expect: {status: done}}
  - name: a writer loses to anyone stronger who wrote since its base, even if that value is gone
    steps:
      - {op: update, agent: top, resource: "doc:1", base: 0, set: {x: top}}
      - {op: update, agent: low, resource: "doc:1", base: 1, set: {x: low}}
      - {op: update, agent: a, resource: "doc:1", base: 0, set: {x: a}, expect: {status: lost, rule: rank, values: {x: low}, writeup: {rule: rank}}}
      - {op: update, agent: a, resource: "doc:1", base: 2, set: {x: a}, expect: {status: done}}
  - name: a displaced value that is sent again loses again, and another value does not
    steps:
      - {op: update, agent: low, key: k, resource: "doc:1", base: 0, set: {x: low}}
      - {op: update, agent: top, resource: "doc:1", base: 0, set: {x: top}, expect: {status: done, rule: rank, fields: {x: {status: done, rule: rank}}}}
      - {op: status, agent: low, key: k, expect: {status: done}}
      - {op: update, agent: low, resource: "doc:1", base: 2, set: {x: low}, expect: {status: lost, rule: rank}}
      - {op: update, agent: low, resource: "doc:1", base: 2, set: {x: other}, expect: {status: done}}
  - name: a stronger writer settles a tie in any order
    steps:
      - any_order:
          - {op: update, agent: a, key: k, resource: "doc:1", base: 0, set: {x: a}}
          - {op: update, agent: b, key: k, resource: "doc:1", base: 0, set: {x: b}}
          - {op: update, agent: top, resource: "doc:1", base: 0, set: {x: top}}
      - {op: get, agent: a, resource: "doc:1", expect: {values: {x: top}, disputed: [], shadow: {x: [{rule: rank}, {rule: rank}]}}}
      - {op: inbox, person: dana, expect: {reviews: []}}
  - name: a disputed field is not simply written, and silence keeps the earliest value
    steps:
      - {op: update, agent: a, resource: "doc:1", base: 0, set: {x: a}}
      - {op: update, agent: b, key: k, resource: "doc:1", base: 0, set: {x: b, y: 1}, expect: {status: pending, revision: 2, fields: {x: {status: pending, rule: escalate}, y: {status: done}}}}
      - {op: update, agent: low, resource: "doc:1", base: 2, set: {x: low}, expect: {status: lost, rule: rank}}
      - {op: update, agent: c, key: k, resource: "doc:1", base: 2, set: {x: c}, expect: {status: pending}}
      - {after: 30m, op: status, agent: c, key: k, expect: {status: expired, rule: timeout}}
      - {op: status, agent: b, key: k, expect: {status: partial}}
      - {op: get, agent: a, resource: "doc:1", expect: {values: {x: a, y: 1}, disputed: [], shadow: {x: [{}, {}, {}]}}}
  - name: reading again does not undo an agent's ruling in a tie
    steps:
      - {op: update, agent: a, resource: "doc:1", base: 0, set: {x: a, y: a}}
      - {op: update, agent: b, key: x, resource: "doc:1", base: 0, set: {x: b}}
      - {op: inbox, agent: top, expect: {reviews: [{options: [{cost: the earlier value goes to the shadow}, {}]}]}}
      - {op: reject, agent: top, id: "b:x"}
      - {op: update, agent: b, resource: "doc:1", base: 1, set: {x: b}, expect: {status: lost}}
      - {op: update, agent: b, key: y, resource: "doc:1", base: 0, set: {y: b}}
      - {op: update, agent: c, key: y, resource: "doc:1", base: 0, set: {y: c}}
      - {op: approve, agent: top, id: "c:y", expect: {status: done, revision: 2}}
      - {op: update, agent: a, resource: "doc:1", base: 2, set: {y: a}, expect: {status: lost}}
      - {op: update, agent: b, resource: "doc:1", base: 2, set: {y: b}, expect: {status: lost}}
  - name: an atomic update waits whole, and is written whole
    steps:
      - {op: update, agent: a, resource: "doc:1", base: 0, set: {x: a}}
      - {op: update, agent: b, key: k, resource: "doc:1", base: 0, set: {x: b, total: 2}, atomic: true, expect: {status: pending, revision: 1}}
      - {op: update, agent: c, resource: "doc:1", base: 0, set: {total: 3}}
      - {op: approve, person: dana, id: "b:k", expect: {status: done, values: {x: b, total: 5}}}
  - name: a refusal covers one field and value
    steps:
      - {op: update, agent: a, key: k, resource: "doc:1", base: 0, set: {legal: v1}, expect: {status: pending, rule: review}}
      - {op: approve, person: dana, id: "a:k", expect: {status: done, values: {legal: v1}}}
      - {op: update, person: dana, resource: "doc:1", base: 1, set: {legal: v2}, expect: {status: done}}
      - {op: update, agent: careful, key: k, resource: "doc:1", base: 2, set: {x: 1}, expect: {rule: confirm_mode}}
      - {op: reject, person: dana, id: "careful:k", expect: {status: rejected}}
      - {op: update, agent: careful, key: k, resource: "doc:1", base: 2, set: {x: 1}, expect: {status: rejected, replayed: true}}
      - {op: update, agent: top, resource: "doc:1", base: 2, set: {x: 1}, expect: {status: pending, rule: refused_before}}
      - {op: update, agent: top, resource: "doc:1", base: 2, set: {x: 2, y: 1}, expect: {status: done}}
  - name: a gated update is decided when it is approved
    steps:
      - {op: update, agent: careful, key: k, resource: "doc:1", base: 0, set: {x: 1, y: 1}}
      - {op: update, agent: top, resource: "doc:1", base: 0, set: {x: 2}, expect: {revision: 1}}
      - {op: approve, person: dana, id: "careful:k", expect: {status: partial, values: {x: 2, y: 1}}}
      - {op: claim, agent: a, instance: i, resources: ["doc:1"]}
      - {op: update, agent: top, resource: "doc:1", base: 2, set: {x: 3}, expect: {status: lost, rule: held}}
  - name: the owner or a person writes an owned field, and a person's value is asked about
    steps:
      - {op: update, agent: low, resource: "doc:1", base: 0, set: {own: 1}, expect: {status: done}}
      - {op: update, agent: top, resource: "doc:1", base: 1, set: {own: 2}, expect: {status: lost, rule: owner}}
      - {op: update, person: dana, resource: "doc:1", base: 0, set: {own: 3}, expect: {status: done, revision: 2}}
      - {op: update, agent: low, resource: "doc:1", base: 1, set: {own: 4}, expect: {status: lost, rule: human}}
      - {op: update, agent: low, key: k, resource: "doc:1", base: 2, set: {own: 5}, expect: {status: pending, rule: human_value}}
      - {op: approve, person: dana, id: "low:k", expect: {status: done, values: {own: 5}}}
      - {op: get, agent: a, resource: "doc:1", expect: {shadow: {own: [{value: 2, rule: owner}, {value: 1}, {value: 4}]}}}
  - name: an unchanged value still brings its newer observation, and two sources tie
    steps:
      - {op: update, agent: a, resource: "doc:1", base: 0, set: {seen: x}, observation: {source: s, sequence_number: 1}}
      - any_order:
          - {op: update, agent: a, resource: "doc:1", base: 1, set: {seen: x}, observation: {source: s, sequence_number: 9}}
          - {op: update, agent: top, resource: "doc:1", base: 1, set: {seen: y}, observation: {source: s, sequence_number: 5}}
      - {op: get, agent: a, resource: "doc:1", expect: {values: {seen: x}, shadow: {seen: [{value: y, rule: freshness}]}}}
      - {op: update, agent: top, resource: "doc:1", base: 1, set: {seen: z}, observation: {source: t, sequence_number: 99}, expect: {status: pending, rule: escalate}}
  - name: a value that lost, and is then seen as late as the winner's, ties in any order
    steps:
      - any_order:
          - {op: update, agent: a, resource: "doc:1", base: 0, set: {seen: x}, observation: {source: s, sequence_number: 4}}
          - {op: update, agent: b, resource: "doc:1", base: 0, set: {seen: y}, observation: {source: s, sequence_number: 2}}
          - {op: update, agent: b, resource: "doc:1", base: 0, set: {seen: y}, observation: {source: s, sequence_number: 4}}
      - {op: get, agent: a, resource: "doc:1", expect: {disputed: [seen]}}
  - name: the value that max, min or an order passes over is kept
    steps:
      - {op: update, agent: a, resource: "doc:1", base: 0, set: {high: 5, floor: 5, stage: open, total: 0.1}}
      - {op: update, agent: top, resource: "doc:1", base: 0, set: {high: 4, floor: 4, stage: new, total: 0.2}, expect: {status: partial, values: {high: 5, floor: 4, stage: open, total: 0.3}, fields: {high: {status: lost, rule: max}, floor: {status: done}}}}
      - {op: get, agent: a, resource: "doc:1", expect: {shadow: {high: [{value: 4}], floor: [{value: 5}], stage: [{value: new}]}}}
  - name: overlapping text and intervals lose, whatever the rank
    steps:
      - {op: update, agent: a, resource: "doc:1", base: 0, set: {body: "900\nb\nc\n", spans: [{start: 1, end: 5}]}}
      - {op: update, agent: low, resource: "doc:1", base: 1, set: {body: "100\nb\nc\n"}}
      - {op: update, agent: b, resource: "doc:1", base: 1, set: {body: "100\nb\nc\n"}, expect: {status: done}}
      - {op: update, agent: top, resource: "doc:1", base: 1, set: {body: "905\nb\nc\n"}, expect: {status: lost, rule: text_overlap}}
      - {op: update, agent: top, resource: "doc:1", base: 1, set: {spans: [{start: 1, end: 5}, {start: 4, end: 6}]}, expect: {status: lost, rule: overlap}}
      - {op: update, agent: top, resource: "doc:1", base: 1, set: {spans: [{start: 4, end: 6}]}, expect: {status: done}}
  - name: trust is the lesser of authority and the cap, and a person's is whole
    steps:
      - {op: remember, agent: low, subject: s, slot: job, value: x, expect: {status: done, rule: unopposed}}
      - {op: recall, agent: a, subject: s, slot: job, expect: {status: ok, agent: low, trust: 0.1}}
      - {op: remember, agent: b, subject: s, slot: job, value: y}
      - {op: recall, agent: a, subject: s, slot: job, expect: {agent: b, trust: 0.3}}
      - {op: remember, person: dana, subject: s, slot: job, value: z, as_of: "2000-01-01T00:00:00Z", expect: {status: done, rule: authority}}
      - {op: remember, agent: top, subject: s, slot: job, value: w, dry_run: true, expect: {status: done}}
      - {op: recall, agent: a, subject: s, slot: job, expect: {agent: dana, trust: 1}}
      - {op: recall, agent: a, subject: s, slot: pets, expect: {value: [], history: []}}
      - {op: recall, agent: a, subject: s, expect: {values: {job: z}}}
  - name: a belief's status follows the slot, and its key is kept even when it lost
    steps:
      - any_order:
          - {op: remember, agent: a, key: k, subject: s, slot: city, value: x, as_of: "2020-01-01T00:00:00Z", confidence: 0.5}
          - {op: remember, agent: top, key: k, subject: s, slot: city, value: y, as_of: "2020-01-01T01:00:00+01:00", confidence: 0.6}
      - {op: remember, agent: a, key: k, subject: s, slot: city, value: x, as_of: "2020-01-01T00:00:00Z", confidence: 0.5, expect: {status: lost, rule: confidence, replayed: true, writeup: {owner: top}}}
      - {op: remember, agent: a, key: k, subject: s, slot: city, value: z, expect: {rule: key_reused}}
      - {op: remember, agent: low, subject: s, slot: city, value: y, expect: {status: done}}
      - {op: remember, agent: top, subject: s, slot: city, value: x}
      - {op: status, agent: a, key: k, expect: {status: done}}
      - {op: remember, agent: top, subject: s, slot: city, value: x, retract: true, expect: {status: done}}
      - {op: recall, agent: a, subject: s, slot: city, expect: {value: null, history: [{}, {}, {}, {}, {}]}}
  - name: a refused belief is asked about again
    steps:
      - {op: remember, agent: careful, key: k, subject: s, slot: city, value: x, expect: {status: pending, rule: confirm_mode}}
      - {op: recall, agent: a, subject: s, slot: city, expect: {value: null}}
      - {op: reject, person: dana, id: "careful:k"}
      - {op: remember, agent: a, key: k, subject: s, slot: city, value: x, expect: {rule: refused_before}}
      - {op: remember, agent: a, key: l, subject: s, slot: city, value: y, expect: {status: done}}
      - {op: approve, person: dana, id: "a:k", expect: {status: lost, rule: recency}}
  - name: scope counts whole segments, and the closest precedent counts
    steps:
      - {op: propose, agent: a, key: k, topic: db/schema, choice: x, concern: Rework., expect: {status: granted, expires: "2030-01-08T00:00:00Z"}}
      - {op: propose, agent: top, key: k, topic: db/schema, choice: y, concern: Rework., expect: {status: granted, rule: closest_scope}}
      - {op: propose, person: dana, key: k, topic: db/schema, choice: z, concern: Rework., expect: {status: granted, rule: human_override}}
      - {op: propose, agent: top, key: l, topic: db/schemas, choice: y, concern: Rework., expect: {status: pending, rule: novelty}}
      - {op: propose, agent: low, key: k, topic: db/cache/hot, choice: redis, concern: Rework., expect: {status: granted}}
      - {op: propose, agent: low, key: l, topic: db/cache/cold, choice: sql, concern: Rework., expect: {rule: novelty}}
      - {op: propose, agent: a, key: l, topic: db/cache, choice: none, concern: Rework.}
      - {op: finish, agent: a, key: l, outcome: done, expect: {status: done}}
      - {op: propose, agent: low, key: m, topic: db/cache/warm, choice: redis, concern: Rework., expect: {rule: novelty}}
  - name: with no manager a dispute goes to the last queue, and the same choice is no dispute
    steps:
      - {op: propose, agent: a, key: k, topic: logo, choice: x, concern: Rework.}
      - {op: propose, agent: b, key: k, topic: logo, choice: x, concern: Cost., expect: {status: lost, rule: duplicate}}
      - {op: propose, agent: top, key: k, topic: logo, choice: y, concern: Cost., expect: {status: pending, rule: escalate, review: {queue: ties, deadline: "2030-01-01T00:30:00Z"}}}
      - {op: finish, agent: a, key: k, outcome: done, expect: {rule: wrong_state}}
