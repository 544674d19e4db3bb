# yaml-language-server: $schema=rightofway.schema.json
# This policy stops nothing. It logs each request with what enforcing would have said.
# `rightofway report` sums that up, and `rightofway policy suggest` drafts a real policy.
policy_version: 1

scope:
  mode: observe                 # any agent, any kind of resource and any action

ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}

merge:
  records: {"*": {"*": ladder}}
  memory: {slots: {"*": one}}

money:
  any_account: true             # a payment is logged, but an unlisted account keeps no balance
