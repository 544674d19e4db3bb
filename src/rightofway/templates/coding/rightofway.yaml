# yaml-language-server: $schema=rightofway.schema.json
# Coding agents that share a repository. After an edit, run `rightofway check`.
# `rightofway hooks install` has their edits claim files, under this policy.
policy_version: 1
# A draft can be edited freely. Once it is final, each edit needs `rightofway policy bump`.
draft: true

scope:
  agents:                       # name or glob: role. The first match counts
    lead-agent: lead            # an agent started with RIGHTOFWAY_AGENT=lead-agent
    "*": coder                  # claude-code, codex, gemini, cursor and any other
  resources:                    # what may be claimed, as KIND:NAME
    file:                       # file:src/app.py, file:src, file:docs/**/*.md
      worktrees: warn           # `block` makes one path in two git worktrees collide
      ignore_case: false        # `true` where A.py and a.py are one file, as on macOS
    task: {}                    # task:1234
    port: {}                    # port:3000
    database: {}                # database:test
  # To have a person approve edits to some files (or forbid them, with `then: deny`):
  # rules:
  #   - id: migrations_need_review
  #     actions: [claim]
  #     when: matches(resource.id, "file:migrations/*")
  #     then: review

# The first comer gets a claim. The ladder orders those who wait, and breaks deadlocks.
ladder:
  - {id: human_override, when: action.source == "human"}
  - {id: role_seniority, order: [lead, coder]}
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
