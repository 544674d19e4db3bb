"""An assistant's agents share one memory, and each is believed only about what it knows."""

from pathlib import Path
from tempfile import TemporaryDirectory

import rightofway

POLICY = """
policy_version: 1
ladder:
  - {id: escalate, queue: conflicts, timeout_minutes: 30}
merge:
  memory:
    slots: {diet: one, schedule: one, languages: many}
    writers:
      calendar-agent: {authority: 0.9, competence: [schedule]}
"""
LAST_YEAR = "2024-03-01T09:00:00Z"

with TemporaryDirectory() as folder:
    policy = Path(folder) / "rightofway.yaml"
    policy.write_text(POLICY)
    with rightofway.open(policy, store=Path(folder) / "store.db", create=True) as row:
        ada, calendar = row.person("ada"), row.agent("calendar-agent")
        ada.remember("ada", "diet", "pescatarian", as_of=LAST_YEAR)
        ada.remember("ada", "schedule", "gym on Mondays", as_of=LAST_YEAR)

        print("The calendar guesses a diet from one lunch, and sees that the gym has moved.")
        guess = calendar.remember("ada", "diet", "vegetarian", reason="A vegetarian lunch.")
        moved = calendar.remember("ada", "schedule", "gym on Tuesdays")
        print(f"  diet: {guess.status} by {guess.rule}, with trust {guess.trust}")
        print(f"  schedule: {moved.status} by {moved.rule}, with trust {moved.trust}")

        for language in ("Tamil", "German", "Dutch"):
            ada.remember("ada", "languages", language)
        ada.remember("ada", "languages", "German", retract=True)

        print("Now:", calendar.recall("ada").values)
        print("Then:", calendar.recall("ada", as_of=LAST_YEAR).values)
        print("The losing guess is kept:")
        for belief in calendar.recall("ada", "diet").history:
            print(f"  {belief['value']}: {belief['status']}")
