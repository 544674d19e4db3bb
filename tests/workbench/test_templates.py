import json

import pytest

from rightofway.policy import schema
from support import ROOT

TEMPLATES = sorted(path.parent.name for path in ROOT.glob("src/rightofway/templates/*/*way.yaml"))


@pytest.mark.parametrize("template", TEMPLATES)
def test_a_template_names_the_schema_and_passes_check_and_drill(cli, tmp_path, template):
    cli("init", "--template", template)
    first_line = (tmp_path / "rightofway.yaml").read_text().splitlines()[0]
    assert first_line == f"# yaml-language-server: $schema={schema.FILE}"
    assert cli("check").exit_code == 0
    report = json.loads(cli("drill", "--json").stdout)
    assert report["ok"], report
    assert all(each["checked"] or each["skipped"] for each in report["drills"])
