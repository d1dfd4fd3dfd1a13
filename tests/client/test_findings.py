from steerline.findings import findings_in_words
from steerline.v1.generation_pb2 import Finding, Output


def test_a_share_that_is_turned_off_has_no_sign():
    output = Output(findings=[Finding(name="style", value=0 * -0.7)])
    assert findings_in_words(output) == ["style 0"]
