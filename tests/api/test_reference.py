"""The exported names, and the page that lists them."""

import inspect
import runpy
from pathlib import Path

import msgspec

import rightofway

ROOT = Path(__file__).parents[2]
EXPORTED = [getattr(rightofway, name) for name in rightofway.__all__]


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "scripts" / "api_reference.py"))
    page = script["PAGE"].read_text(encoding="utf-8")
    assert page == script["render"](), "Run `python dev.py docs`."


def test_each_method_of_a_handle_or_store_describes_its_arguments_and_outcomes():
    for cls in (rightofway.Agent, rightofway.RightOfWay, rightofway.Rules):
        for name, method in inspect.getmembers(cls, inspect.isfunction):
            if name.startswith("_") or name in ("close", "submit_async"):
                continue
            assert "Returns:" in method.__doc__, name
            for argument in inspect.signature(method).parameters.keys() - {"self", "common"}:
                assert f" {argument}: " in method.__doc__, (name, argument)


def test_every_type_inside_an_exported_one_is_exported():
    def inside(hint):
        yield hint
        for each in getattr(hint, "__args__", ()):
            yield from inside(each)

    structs = [each for each in EXPORTED if isinstance(each, type(msgspec.Struct))]
    fields = [field for each in structs for field in msgspec.structs.fields(each)]
    met = {hint for field in fields for hint in inside(field.type) if inspect.isclass(hint)}
    ours = {each for each in met if each.__module__.startswith("rightofway")}
    assert rightofway.Handoff in ours
    assert ours - set(EXPORTED) == set()
