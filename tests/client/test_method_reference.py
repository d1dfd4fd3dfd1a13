from scripts.make_method_reference import PAGE, render


def test_the_method_reference_is_current():
    assert PAGE.read_text(encoding="utf-8") == render(), "run scripts/make_method_reference.py"
