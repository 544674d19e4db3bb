# yaml-language-server: $schema=rightofway.schema.json
# What an assistant's agents may remember, and whose word counts.
# After an edit, run `rightofway check` and `rightofway memory trust`.
policy_version: 1
# A draft can be edited freely. Once it is final, each edit needs `rightofway policy bump`.
draft: true

scope:
  agents:                       # name or glob: role. The first match counts
    user: user                  # your code, passing on the user's own words. Never a model
    "*": assistant

# For actions. Beliefs have a ladder of their own: first-party trust, then recency, then confidence.
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}

merge:
  memory:
    slots:                      # any other slot is refused
      diet: one
      residence: one
      schedule: one
      languages: many
    writers:                    # an authority counts only for the slots in its competence
      user: {authority: 1.0, competence: ["*"]}
      calendar-agent: {authority: 0.9, competence: [schedule]}
      travel-agent: {authority: 0.7, competence: [languages]}
    first_party: 0.5            # with this much trust, a belief beats any with less, however new
    out_of_domain: 0.3          # the most for other slots, other writers and hearsay
