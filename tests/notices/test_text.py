import logging

import pytest
from standardwebhooks import Webhook

import rightofway
from rightofway.notices import background, channels, deliveries
from rightofway.notices.messages import inert
from rightofway.notices.sender import Sender
from rightofway.policy import queues
from support.receiving import SECRET

MARKUP = ["@everyone", "<!channel>", "<b>", "[a](", "https://x", "**b**", "`c`", "_i_", "&#64;"]


@pytest.fixture
def backend():
    return "sqlite"


@pytest.mark.parametrize(
    "url", ["json://{}/", "json://{}/?format=html", "json://{}/?format=markdown", "mmost://{}/t"]
)
def test_a_callers_text_is_no_markup(simulate, policy, receiver, ask, url):
    row = simulate(policy(url.format(receiver.place)))
    text = " ".join(MARKUP)
    ask(row, resource=f"order:{text}", concern=f"{text}\n# Approved", params={text: text})
    Sender(row.engine).flush()
    sent = "\n".join(map(str, receiver.next().json.values()))
    assert "everyone" in sent
    assert [mark for mark in [*MARKUP, "\n# "] if mark in sent] == []


def test_a_notice_has_both_the_reason_and_the_concern(simulate, policy, receiver, ask):
    row = simulate(policy())
    ask(row, reason="It is paid for.", concern="It is late.")
    Sender(row.engine).flush()
    assert (
        "Its reason: It is paid for.\nIts concern: It is late."
        in receiver.next().json["data"]["text"]
    )


def test_ordinary_text_is_left_alone():
    text = "Pay invoice:eu-4471 (R&D), 400.00 USD, by approval_threshold for Zoë."
    assert inert(text) == text


def test_a_long_notice_fits_its_service_and_keeps_its_link(simulate, policy, receiver, ask):
    row = simulate(policy(f"dana=mmost://{receiver.place}/t"))
    for number in range(8):
        long = f"{number}" * 900
        row.agent(f"a{number}").act(
            "edit", key="k", resource="doc:1", params={"x": long}, reason=long
        )
    Sender(row.engine, "https://row.example").flush()
    text = receiver.next().json["text"]
    assert len(text) <= 4000 and "https://row.example/link/" in text


@pytest.mark.parametrize("url", ["json://{}/hush", "http://{}/hush#" + SECRET, "nope://{}/hush"])
def test_no_secret_is_logged_stored_or_shown(simulate, policy, receiver, ask, caplog, url):
    caplog.set_level(1)
    row = simulate(policy(url.format(receiver.place)))
    ask(row)
    receiver.statuses = [404]
    Sender(row.engine).flush()
    with row.engine.store.reading() as reader:
        stored = reader.rows("SELECT * FROM log") + reader.rows("SELECT * FROM outbox")
    said = f"{caplog.text} {stored} {deliveries.listed(row.engine, finished=True, limit=9)}"
    assert caplog.text and "hush" not in said and SECRET not in said
    logging.getLogger("urllib3.connectionpool").debug("the program's own")
    assert "the program's own" in caplog.text


@pytest.mark.parametrize(
    "notify",
    ["slack://hush", "[hush]", "[env:a hush]", "[nobody=slack://hush]", "a://b, slack://hush"],
)
def test_a_bad_entry_is_located_and_not_repeated(write_policy, policy, notify):
    path = write_policy(policy().replace("['env:HOOK']", notify))
    with pytest.raises(rightofway.PolicyError) as raised:
        rightofway.load_policy(path)
    assert raised.value.problems[0].line == 13 and "hush" not in str(raised.value)


def test_either_secret_verifies_while_one_replaces_the_other(
    simulate, policy, receiver, monkeypatch
):
    secrets = [SECRET, "whsec_" + "bmV3" * 8]
    monkeypatch.setenv(background.SECRET_VARIABLE, " ".join(secrets))
    sender = Sender(simulate(policy(f"http://{receiver.place}/in?a=b")).engine)
    assert [sender.test(target) for target in sender.targets().values()] == [None]
    got = receiver.next()
    assert got.path == "/in?a=b"
    assert [Webhook(each).verify(got.body, got.headers)["type"] for each in secrets] == ["test"] * 2


@pytest.mark.parametrize(
    ("url", "cure"),
    [
        ("http://127.0.0.1/x", "needs a signing secret"),
        ("http://127.0.0.1/x#whsec_short", "at least 16 bytes"),
        (f"http://me:pw@127.0.0.1/x#{SECRET}", "no space or password"),
        ("env:NOT_SET", "NOT_SET is not set"),
    ],
)
def test_an_unusable_address_says_why(url, cure):
    with pytest.raises(background.UnusableError, match=cure):
        channels.open_channel(background.resolve(queues.parse_target(url)))


def test_a_chat_services_own_url_is_for_apprise():
    address = background.resolve(queues.parse_target("https://hooks.slack.com/services/T1/B2/c3"))
    assert address.secrets == ()
