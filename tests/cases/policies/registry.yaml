policy_version: 1
scope:
  people: {dana: admin}
  agents: {top: lead, a: peer, b: peer, c: peer, low: junior, careful: {role: peer, mode: confirm}}
  resources: {doc: {owner: low}, bare: {}}
  areas: {lead: [db/schema], peer: [db, ui]}
  precedents: {db: sql, db/cache: redis}
ladder:
  - {id: human, when: action.source == "human"}
  - {id: rank, order: [lead, peer, junior]}
  - {id: escalate, queue: ties, timeout_minutes: 30}
escalation:
  queues: {ties: {answered_by: [dana, top]}}
merge:
  records:
    doc: {own: owner, seen: freshest, high: max, floor: min, total: sum, tags: union, notes: append, body: text, spans: intervals, legal: review, stage: {order: [closed, open, new]}, "*": ladder}
  memory:
    slots: {pets: many, "*": one}
    writers:
      top: {authority: 1, competence: ["*"]}
      a: {authority: 0.8, competence: [city, pets]}
      careful: {authority: 0.8, competence: [city]}
      low: {authority: 0.1, competence: [city]}
