"""What a newer Python compiles or evaluates in another way."""

import asyncio
import contextlib
import sys

import pytest

import rightofway
from rightofway.api.claims import use_of_result


def test_async_with_is_told_from_other_uses_of_a_result():
    uses = []

    def claim():
        uses.append(use_of_result(sys._getframe(1)))
        return contextlib.nullcontext()

    def passed_on():
        return claim()

    async def caller():
        async with claim():
            pass
        async with passed_on():
            pass
        with claim():
            pass
        kept = claim()
        async with kept:
            claim()

    asyncio.run(caller())
    assert uses == ["async with", "async with", "either", "either", "sync"]


@pytest.mark.skipif(sys.version_info < (3, 14), reason="Annotations are evaluated at once.")
def test_a_guarded_function_may_name_a_type_that_is_not_defined(cli):
    cli("init", "--template", "payments")
    paid = []
    with rightofway.open() as row:

        @row.agent("invoice-agent").action(
            "pay",
            resource="invoice:{invoice}",
            key="{invoice}",
            account="operating",
            amount="5",
            payee="v-7",
            fails_on=ConnectionRefusedError,
        )
        def pay(invoice: str, bank: Bank | None = None) -> Receipt:  # noqa: F821
            paid.append(invoice)
            return "receipt-1"

        assert [pay("1"), pay("1")] == ["receipt-1", "receipt-1"]
    assert paid == ["1"]
