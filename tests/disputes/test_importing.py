import os
import subprocess

import pytest

from rightofway.audit.history_import import waits, work_sessions
from rightofway.values.errors import FileError
from rightofway.values.times import HOUR, MINUTE, parse_time


def minutes(text, **hints):
    found = waits.read_waits(text, "f.csv", waits.Hints(**hints))
    return [each.length / MINUTE * (1 if each.answered else -1) for each in found]


@pytest.mark.parametrize(
    "text",
    [
        "asked,answered\n2030-01-13T11:30:00Z,2030-01-13T14:00:00+01:00\n",
        "Desk, May\n\nId,Opened At,First response\r\n7,1/13/30 11:30 AM,1/13/30 1:00 PM\r\n,,",
        "sep=;\ncreatedAt;closedAt;note\n13.01.2030 11:30;13.01.2030 13:00;a, b\n",
        'asked\tanswered\n"Jan 13, 2030 11:30"\tSunday, 13 January 2030 13:00:00\n',
        "asked,answered\n13-Jan-30 11:30,2030/01/13 13:00\nasked,answered\n",
        "asked;answered\n47496,4791666667;47496,5416666667\n",
        "asked,answered\n1894534200,1894539600000\n",
        "Wait (hours)\n1.5\n",
        "hours\n1,5\n",
        "Wait times\nwho;wait_hours\nana;1,5\nTotal;1,5\n",
        'who,Response time (s)\nana,"5,400.00"\n',
        "wait\n1:30:00\n",
        "wait\n1 hour, 30 mins\n",
        "wait\n1h30m\n",
        "wait\n0 days 01:30:00\n",
        "minutes\n9.0E+01\n",
        "```csv\nid,minutes\n7,90\n```\n",
        "id,minutes,answered\n-,-,\n7,90,yes\n",
        "hours\n\uff11\uff0e\uff15\n",
    ],
)
def test_one_wait_of_ninety_minutes(text):
    assert minutes(text) == [90]


@pytest.mark.parametrize(
    ("text", "cure", "hints", "expected"),
    [
        ("asked,answered\n1/2/30 9:00,2/2/30 9:00\n", "--dates", {"dates": "dmy"}, 1440),
        ("asked,answered\n30/1/13 9:00,30/1/14 9:00\n", "--dates", {"dates": "ymd"}, 1440),
        ("wait\n90\n", "--unit", {"unit": "minutes"}, 90),
        ("wait\n1:30\n", "--unit", {"unit": "hours"}, 90),
        ("id;minutes\n1;1.440\n", "--decimal", {"decimal": "comma"}, 1440),
        ('id,minutes\n1,"1,440"\n', "--decimal", {"decimal": "point"}, 1440),
        ("asked,answered\n2030-01-13 9:00,2030-01-13 9:00Z", "--zone", {"zone": "CET"}, 60),
        ("a,b\n2030-01-13 9:00,2030-01-13 9:05", "--asked", {"asked": "A", "answered": "b"}, 5),
        (
            "opened,replied,closed\n2030-01-13 9:00,2030-01-13 9:05,2030-01-14 9:05\n",
            "--answered",
            {"answered": "replied"},
            5,
        ),
    ],
)
def test_what_is_ambiguous_is_not_guessed(text, cure, hints, expected):
    with pytest.raises(FileError, match=cure):
        minutes(text)
    assert minutes(text, **hints) == [expected]


def test_an_empty_column_of_answers_agrees_with_waits_that_had_none():
    assert minutes("minutes,answered\n>5,\n6+,\n") == [-5, -6]


def test_one_cell_shows_how_to_read_the_others():
    assert minutes("asked,answered\n1/2/30 9:00,2/2/30 9:00\n13/2/30 9:00,13/2/30 9:01") == [
        1440,
        1,
    ]
    assert minutes("id;minutes\n1;1.440\n2;0,5\n") == [1440, 0.5]


def test_unanswered_rows_wait_until_the_end_of_the_file():
    text = "asked,answered\n2030-01-13 9:00,\n2030-01-13 9:30,N/A\n2030-01-13 9:50,2030-01-13 10:00"
    assert minutes(text) == [-60, -30, 10]
    assert minutes(text, as_of=parse_time("2030-01-13T11:00Z")) == [-120, -90, 10]
    assert minutes("minutes,answered\n1,TRUE\n2,no\n>3,yes\n4+,y\n") == [1, -2, -3, -4]


def test_a_clock_change_is_counted_where_the_zone_is_given():
    text = "asked,answered\n2030-03-31 01:00,2030-03-31 04:00\n"
    assert minutes(text, zone="Europe/Brussels") == [120]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "It is empty"),
        ("a,b\n1,2\n", "no headings"),
        ("hours,answered\n1,\n2,\n", "Column 'answered' is empty"),
        ("minutes\n5\nnone\n7\n", ":3: .*no value"),
        ("id,minutes\n1,5\n-,-\n", ":3: .*no value"),
        ("hours\n10\u00b2\n", "not a length"),
        ("asked,answered\n", "no rows"),
        ("asked,answered\n2030-01-13 9:00,2030-01-13 8:00\n", ":2: .*earlier"),
        ("asked,answered\n\n2030-02-30 9:00,\n", ":3: Column 'asked'.*not a date"),
        ("asked,answered\n13/1/30 9:00,1/14/30 9:00\n", "--dates"),
        ("asked,answered\n2030-01-13,2030-01-13\n", "time of day"),
        ('hours,note\n1,"open\n2,b\n', ":2: .*stray quote"),
        ("hours\n-1\n", "not negative"),
        ("hours\n1e99\n", "not a duration"),
        ("id,hours\n1,\n", "no value"),
        ("id,hours\n1,1,5\n", "more cells"),
        ("id;hours\n1;1.5\n2;1,5\n3;1,500\n", ":4: .*--decimal"),
        ("hours,answered\n1,maybe\n", "yes or no"),
        ("hours\n" + "1 " * 500, "too long"),
    ],
)
def test_faults_name_the_place_and_the_cause(text, message):
    with pytest.raises(FileError, match=message):
        minutes(text)


def test_a_long_sorted_list_is_sampled_fairly():
    kept = waits.latest([waits.Sample(None, length, True) for length in range(20_000)])
    assert len(kept) == 5000
    assert 9000 < sorted(each.length for each in kept[-1000:])[500] < 11_000


@pytest.fixture
def git(tmp_path):
    def run(*args, **env):
        alone = {"GIT_CONFIG_GLOBAL": os.devnull, "PATH": os.environ["PATH"], **env}
        return subprocess.check_output(["git", *args], cwd=tmp_path, env=alone, text=True)

    run("init", "-q")
    commits = {"Ana": ("09:00", "10:00", "11:30", "15:00", "20:00", "20:30"), "Diana": ("13:00",)}
    for name, times in commits.items():
        for time in times:
            who = ("-c", f"user.name={name}", "-c", f"user.email={name}@example.org")
            message = "Work\n\nDate: never"
            run(
                *who, "commit", "--allow-empty", "-m", message, f"--date=2030-01-13T{time}:00+02:00"
            )
    return run


def test_spells_from_a_repository_or_a_saved_log(git, tmp_path):
    forms = ("--date=default", "--date=iso", "--date=iso-strict", "--date=rfc", "--format=fuller")
    for log in (work_sessions.log_of(tmp_path), *(git("log", form) for form in forms)):
        assert work_sessions.read_sessions(log, "f", ["ana"], 2 * HOUR) == [
            150 * MINUTE,
            30 * MINUTE,
        ]
    for authors, message in (([], "several"), (["bo"], "no commits"), (["diana"], "--gap")):
        with pytest.raises(FileError, match=message):
            work_sessions.read_sessions(log, "f", authors, 2 * HOUR)
    for form in ("--date=short", "--date=local", "--date=relative", "--oneline"):
        with pytest.raises(FileError, match="--date=iso"):
            work_sessions.read_sessions(git("log", form), "f", ["ana"], 2 * HOUR)
