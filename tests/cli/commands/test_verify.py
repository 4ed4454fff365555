import struct

from tests.support.shell import circleconv
from tests.support.verified_models import scaled, write


def test_a_match_and_then_one_altered_weight(tmp_path):
    source, result = write(scaled([2.0, 3.25, 4.0]), tmp_path / "m.tflite"), tmp_path / "m.circle"
    assert "match: the source on LiteRT" in circleconv("convert", source, result, "--verify").stderr
    assert circleconv("verify", source, result).stdout.startswith(b"'y'  float32[3]  max error 0  ok\n")
    result.write_bytes(result.read_bytes().replace(struct.pack("<f", 3.25), struct.pack("<f", 3.26)))
    process = circleconv("verify", "-", result, input=source.read_bytes(), status=1)
    assert (
        process.stdout.endswith(b"FAILED\n") and "error[verify-mismatch]: output 'y': 1 of 3 values" in process.stderr
    )
    circleconv("verify", source, result, "--rtol", "0.01")
