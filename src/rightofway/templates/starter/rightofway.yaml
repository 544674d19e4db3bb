# yaml-language-server: $schema=rightofway.schema.json
# Who goes when agents collide. After an edit, run `rightofway check`.
policy_version: 1
# A draft can be edited freely, but moves no money. Once it is final, each edit
# needs `rightofway policy bump`.
draft: true

scope:
  agents:                       # name or glob: role. The first match counts
    lead-agent: lead
    "*": worker

# Rivals are compared rung by rung, and the first rung that separates them decides.
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: owner_agent, when: agent.id == resource.owner_agent_id}
  - {id: role_seniority, order: [lead, worker]}
  - {id: freshness, compare: observation.sequence_number}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}    # a tie goes to a person
