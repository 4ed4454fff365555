import gc

import pytest

import converter
from converter.api.guard import guarded


@pytest.mark.parametrize(
    ("error", "words"), [(MemoryError, "not enough memory"), (RecursionError, "nested too deeply")]
)
def test_exhaustion_is_a_refusal(error, words):
    @guarded
    def exhaust():
        raise error

    with pytest.raises(converter.UnsupportedError, match=words):
        exhaust()
    assert gc.isenabled()


def test_the_collector_is_paused_and_then_left_as_it_was():
    assert not guarded(gc.isenabled)() and gc.isenabled()
    gc.disable()
    try:
        guarded(gc.isenabled)()
        assert not gc.isenabled()
    finally:
        gc.enable()
