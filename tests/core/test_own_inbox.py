from support.frameworks import POLICY


def test_an_agent_can_list_its_own_acts_that_have_not_begun(open_row):
    row = open_row(POLICY)
    agent = row.agent("support")
    agent.act("remind", "order:1", key="granted")
    agent.act("remind", "order:7", key="waiting")
    agent.act("remind", "order:2", key="running", begin=True)
    agent.defer("order:3", key="deferral")
    row.agent("support-2").act("remind", "order:4", key="another")
    own = agent.submit({"op": "inbox", "own": True})
    assert [each.id for each in own.ready] == ["support:granted"]
    assert [each["id"] for each in own.waiting] == ["support:waiting"]
