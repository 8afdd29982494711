import pytest

import baracuda as bc


@pytest.mark.parametrize("spelling", [("f4", -1), [("a", "f4"), ("a", "f4")]])
def test_a_malformed_dtype_is_our_value_error(spelling):
    with pytest.raises(bc.errors.ArgumentError):
        bc.zeros(3, spelling, device="cpu")
