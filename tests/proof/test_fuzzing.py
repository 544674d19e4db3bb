import pytest

from proof.fuzzers import FUZZERS, fuzz


@pytest.mark.filterwarnings("ignore:invalid escape sequence")
@pytest.mark.parametrize("fuzzer", FUZZERS, ids=lambda fuzzer: fuzzer.__name__)
def test_spoilt_input_is_refused_cleanly_or_works(fuzzer):
    assert set(fuzz(fuzzer, range(FUZZERS[fuzzer]))) == {"accepted", "refused"}
