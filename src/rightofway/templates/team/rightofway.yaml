# yaml-language-server: $schema=rightofway.schema.json
# A team of agents that disagree, and that are sometimes told to wait.
# After an edit, run `rightofway check`.
policy_version: 1
# A draft can be edited freely. Once it is final, each edit needs `rightofway policy bump`.
draft: true

scope:
  agents:                       # name or glob: role. The first match counts
    lead: management
    "backend-*": backend
    dba: data
    reviewer: quality
    writer: docs
  areas:                        # role: the topics that it owns. The closest area wins
    backend: [api, db]
    data: [db/schema]
    quality: [release]
    docs: [docs]
  precedents:                   # topic: the established choice, which wins between equals
    api: rest
  resources:
    page:
      actions:
        draft: {reversible: true}       # may go on if an instructor stays silent
        publish: {}                     # never does
    service:
      actions:
        deploy: {}
        health_check: {shared: true, reversible: true}
  rules:                        # hard policy comes before any area
    - id: no_skipped_tests
      actions: [propose]
      when: position.choice == "skip-tests"
      then: deny
      reason: Nothing ships untested.

ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts}

escalation:
  manager: lead                 # settles disputes that nobody's area covers
  instructors: [management]     # roles that may tell others to wait, besides people
  queues:
    conflicts: {timeout: calibrated, on_timeout: wait}
    instructions: {timeout: calibrated, on_timeout: proceed}
