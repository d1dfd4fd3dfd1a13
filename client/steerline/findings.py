"""What methods found of an output, for programs and for people."""

from steerline.v1.generation_pb2 import FINISH_REASON_FALLBACK, Finding, Output


def finding_record(finding: Finding) -> dict[str, object]:
    met = {"met": finding.met} if finding.HasField("met") else {}
    return {"name": finding.name, "value": finding.value, **met}


def findings_in_words(output: Output) -> list[str]:
    fell_back = output.finish_reason == FINISH_REASON_FALLBACK
    notes = ["no text met every constraint, so this is the beam's"] * fell_back
    for each in output.findings:
        verdict = (", met" if each.met else ", not met") * each.HasField("met")
        notes.append(f"{each.name} {each.value:z.3g}{verdict}")
    return notes
