"""Two rivals on five rungs with no store, against the same ladder in Cedar."""

import cedarpy

import rightofway
from harness import Ratio, rates, workspace

# Cedar answers "does the principal beat the rival?". A no needs a second call to tell a loss from
# a tie, so the rivals are given with the winner first, which is Cedar's best case.
LADDER = """
permit (principal, action, resource) when { principal.human && !context.rival.human };
permit (principal, action, resource) when {
    principal.human == context.rival.human
    && resource.owner == principal.name && resource.owner != context.rival.name
};
permit (principal, action, resource) when {
    principal.human == context.rival.human
    && (resource.owner == principal.name) == (resource.owner == context.rival.name)
    && principal.rank < context.rival.rank
};
permit (principal, action, resource) when {
    principal.human == context.rival.human
    && (resource.owner == principal.name) == (resource.owner == context.rival.name)
    && principal.rank == context.rival.rank
    && principal.source == context.rival.source && principal.sequence > context.rival.sequence
};
"""


def entity(kind: str, name: str, **attributes: object) -> dict[str, object]:
    return {"uid": {"type": kind, "id": name}, "attrs": {"name": name, **attributes}, "parents": []}


def measure() -> list[Ratio]:
    policies = cedarpy.PolicySet.from_str(LADDER)
    with workspace() as folder:
        rules = rightofway.load_policy(folder)

    def ours(number: int) -> None:
        rivals = [
            {
                "agent": agent,
                "action": "void",
                "observation": {"source": "bank", "sequence_number": number},
            }
            for agent in ("treasury-agent", "invoice-agent")
        ]
        assert rules.decide(rivals, resource=f"invoice:{number}").winner is rivals[0]

    def theirs(number: int) -> None:
        seen = {"human": False, "source": "bank", "sequence": number}
        entities = [
            entity("Agent", "treasury-agent", rank=1, **seen),
            entity("Agent", "invoice-agent", rank=3, **seen),
            entity("Invoice", str(number), owner=""),
        ]
        request = {
            "principal": 'Agent::"treasury-agent"',
            "action": 'Action::"void"',
            "resource": f'Invoice::"{number}"',
            "context": {"rival": {"__entity": {"type": "Agent", "id": "invoice-agent"}}},
        }
        assert cedarpy.is_authorized(request, policies, entities).allowed

    work, peer = (
        "`decide` with no store: two rivals on five rungs",
        "cedarpy with pre-parsed policies",
    )
    return [Ratio(work, peer, *rates(ours, theirs))]
