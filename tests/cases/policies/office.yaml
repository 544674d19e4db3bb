policy_version: 1
scope:
  people: {dana: admin, lee: approver, sam: viewer}
  agents: {"pay-*": payer, clerk: payer, a: peer, b: peer, c: peer, boss: lead, careful: {role: peer, mode: confirm}}
  resources:
    bill:
      actions:
        pay: {money: true}
        slow_pay: {money: true, window: 10s}
        charge: {money: true, retry_safe: true}
        refund: {money: true, once: false}
        hold: {}
        drop: {}
        seal: {once: true}
        edit: {not_after: [seal]}
        sync: {retry_safe: true, not_after: [stamp]}
        stamp: {shared: true}
        wire: {money: true, mode: confirm, channels: {desk: allow, chat: review, mail: deny}}
        wait: {window: 1h}
    room: {}
    stage: {mode: confirm, actions: {tidy: {mode: auto}, paint: {}}}
    file: {}
    share: {paths: true, ignore_case: true}
    crane: {preempt: true}
  rules:
    - {id: large, actions: [wire], when: action.amount > 20, then: review, queue: desk}
    - {id: ample, actions: [wire], when: action.amount > 10, then: review}
    - {id: barred, when: 'resource.name != null and matches(resource.name, "bad-*")', then: deny}
    - {id: watched, actions: [book, claim, defer], when: 'resource.name == "watched"', then: review}
ladder:
  - {id: human, when: action.source == "human"}
  - {id: owner, when: agent.id == resource.owner_agent_id}
  - {id: rank, order: [lead, peer, payer]}
  - {id: fresh, compare: observation.sequence_number}
  - {id: escalate, queue: ties, timeout_minutes: 30}
money:
  accounts:
    main: {currency: USD, writer: clerk, opening_balance: 1000, approval_above: 500, approvers: [dana]}
    pool: {currency: USD, writer: "pay-*", approval_above: never, max_per_resource: 100, limits: [{amount: 150, per: 1h}]}
    gulf: {currency: KWD, writer: clerk, approval_above: never, limits: [{amount: 10, per: month, zone: Asia/Kuwait}]}
    meter: {currency: USD, decimals: 6, writer: "*", metered: true, opening_balance: 5, approval_above: never}
escalation:
  instructors: [lead]
  queues:
    ties: {answered_by: [dana, a, boss]}
    desk: {answered_by: [lee], timeout: 1h, on_timeout: proceed}
