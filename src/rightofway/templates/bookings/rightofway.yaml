# yaml-language-server: $schema=rightofway.schema.json
# Agents that book rooms and people's time. After an edit, run `rightofway check`.
policy_version: 1
# A draft can be edited freely. Once it is final, each edit needs `rightofway policy bump`.
draft: true

scope:
  agents:                       # name or glob: role. The first match counts
    "*": scheduler
  resources:                    # what may be booked, as KIND:NAME
    room: {ignore_case: true}
    calendar: {ignore_case: true}
    hall:
      ignore_case: true
      mode: confirm             # a person approves each booking, which holds its slot meanwhile

# The first comer gets a slot, whatever its rank. The ladder is for other kinds of request.
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
