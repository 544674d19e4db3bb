# yaml-language-server: $schema=rightofway.schema.json
# Several agents edit the same customer records. After an edit, run `rightofway check`.
policy_version: 1
# A draft can be edited freely. Once it is final, each edit needs `rightofway policy bump`.
draft: true

scope:
  agents:                       # name or glob: role. The first match counts
    audit-agent: compliance
    billing-agent: finance
    "support-*": support
    promo-agent: marketing
  resources:
    customer: {owner: billing-agent}

# It decides the fields that are merged by `ladder`, `ranked` or `owner`.
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [compliance, finance, support, marketing]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}    # a tie goes to a person

merge:
  records:
    customer:                   # a field that is not listed is refused, unless you add "*"
      name: ladder              # the stronger writer's value
      tier: ladder
      do_not_contact: ranked    # a weaker writer needs a review, even after reading it
      plan: owner               # only billing-agent or a person
      phone: freshest           # the newest observation, whenever it arrives
      status: {order: [frozen, active, lead]}
      risk: max
      visits: sum               # both sides' changes
      tags: union
      notes: append
      summary: text             # a merge by line
      cover: intervals          # periods that may not overlap
      credit_limit: review      # a person approves each change by an agent
