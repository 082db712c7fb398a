"""A case as a FHIR R4 bundle.

Only the sequencing call carries LOINC's code for MSI. The slide score has a local code, so that
no record system can take a screen for a test result.
"""

import uuid
from typing import Any

from msi_core.fingerprint import digest
from msi_core.resources import VERSION
from msi_screen.exports import explanation
from msi_screen.runs.views import CaseView
from ngs_msi.result import ReadResult

Json = dict[str, Any]
Ids = dict[str, uuid.UUID]
"""By each resource's role in the bundle."""

LOINC = "http://loinc.org"
LOCAL = "urn:msi-screen:code"
_HL7 = "http://terminology.hl7.org/CodeSystem"
_GENOMICS = "http://hl7.org/fhir/uv/genomics-reporting"
_NAMESPACE = uuid.UUID("b1d6a3c4-0f7e-4c57-8a55-2f4d9e6b1c08")

_MSI = ("81695-9", "Microsatellite instability [Interpretation] in Cancer specimen Qualitative")
_ANSWERS = {
    "MSI-H": ("LA26203-2", "MSI-H"),
    "MSS": ("LA14122-8", "Stable"),
    "indeterminate": ("LA11884-6", "Indeterminate"),
}


def case_bundle(view: CaseView) -> Json:
    """A bundle of type `collection`. The same result and decision give the same bundle."""
    case, ids = view.case, _ids(view)
    resources: dict[str, Json] = {
        "patient": {"resourceType": "Patient", "identifier": [{"value": case.patient_id}]},
        "specimen": {
            "resourceType": "Specimen",
            "identifier": [{"value": case.case_id}],
            "subject": {"reference": ids["patient"].urn},
        },
    }
    if view.slides:
        resources |= {"slide-model": _slide_model(view), "screen": _screen(view, ids)}
    if view.reads:
        resources["call"] = _call(view, view.reads, ids)
        resources["report"] = _report(view, view.reads, ids)
    labels = [_coding(f"{_HL7}/v3-ActReason", "HRESCH", "healthcare research")]
    if view.synthetic:
        labels.append(_coding(f"{_HL7}/v3-ActReason", "HTEST", "test health data"))
    entries = []
    for role, resource in resources.items():
        # On each resource too, since receivers take a bundle apart.
        meta = {**resource.get("meta", {}), "security": labels}
        entries.append(
            {
                "fullUrl": ids[role].urn,
                "resource": {**resource, "id": str(ids[role]), "meta": meta},
            }
        )
    return {
        "resourceType": "Bundle",
        "id": str(ids["bundle"]),
        "meta": {"security": labels},
        "type": "collection",
        "entry": entries,
    }


def _slide_model(view: CaseView) -> Json:
    return {
        "resourceType": "Device",
        "identifier": [{"system": "urn:msi-screen:model", "value": view.model.checksum}],
        "deviceName": [{"name": f"msi-screen {view.model.name}", "type": "model-name"}],
        "version": [{"value": VERSION}],
    }


def _screen(view: CaseView, ids: Ids) -> Json:
    point = explanation.applied_point(view)
    triage = _concept(LOCAL, view.triage, explanation.TRIAGE_WORDS[view.triage])
    notes = [explanation.sentence(view.triage_reason), explanation.meaning(view)]
    screen = {
        **_observation(view, notes, ids),
        "category": [_concept(f"{_HL7}/observation-category", "laboratory", "Laboratory")],
        "code": _concept(LOCAL, "he-screen-score", "H&E screening score (not an MSI test result)"),
        "interpretation": [triage],
        "device": {"reference": ids["slide-model"].urn},
        "component": [
            {
                "code": _concept(LOCAL, "next-step", "Next step"),
                "valueCodeableConcept": _concept(LOCAL, view.next_step, explanation.advice(view)),
            },
            *_figures(
                {("threshold", "Threshold for flagging"): point.threshold if point else None}
            ),
        ],
    }
    if view.score is None:
        statuses = {explanation.slide_status(slide) for slide in view.slides}
        cause = "temp-unknown" if "waiting" in statuses else "unknown"
        return screen | _absent("error" if "failed" in statuses else cause, view.triage_reason)
    return screen | {"valueQuantity": {"value": view.score}}


def _call(view: CaseView, reads: ReadResult, ids: Ids) -> Json:
    call = {
        **_observation(view, [explanation.sentence(reads.reason)], ids),
        "meta": {"profile": [f"{_GENOMICS}/StructureDefinition/molecular-biomarker"]},
        "category": [
            _concept(f"{_HL7}/observation-category", "laboratory", "Laboratory"),
            _concept(f"{_GENOMICS}/CodeSystem/tbd-codes-cs", "biomarker-category"),
            _concept(f"{_HL7}/v2-0074", "GE", "Genetics"),
        ],
        "code": _concept(LOINC, *_MSI),
        "method": _concept(LOINC, "LA26398-0", "Sequencing"),
    }
    figures = {
        ("reads-score", "Network score"): reads.score,
        ("reads-score-low", "Lower end of the score's interval"): reads.ci_low,
        ("reads-score-high", "Upper end of the score's interval"): reads.ci_high,
        ("loci-used", "Loci used"): reads.loci_used,
        ("unstable-percent", "Percent of loci unstable by length"): reads.unstable_percent,
    }
    if components := _figures(figures):
        call["component"] = components
    if reads.call in _ANSWERS:
        return call | {"valueCodeableConcept": _concept(LOINC, *_ANSWERS[reads.call])}
    return call | _absent("error" if reads.call == "failed" else "unknown", reads.reason)


def _report(view: CaseView, reads: ReadResult, ids: Ids) -> Json:
    """The genomic report holds the sequencing call alone."""
    synthetic = "SYNTHETIC DATA. " if view.synthetic else ""
    return {
        "resourceType": "DiagnosticReport",
        **_status(view),
        "category": [_concept(f"{_HL7}/v2-0074", "GE", "Genetics")],
        "code": _concept(LOINC, "51969-4", "Genetic analysis report"),
        "subject": {"reference": ids["patient"].urn},
        "specimen": [{"reference": ids["specimen"].urn}],
        "result": [{"reference": ids["call"].urn}],
        "conclusion": f"{synthetic}{explanation.CALL_WORDS[reads.call]}. "
        f"{explanation.sentence(reads.reason)} For research use.",
    }


def _observation(view: CaseView, remarks: list[str], ids: Ids) -> Json:
    cautions = [f"{banner.heading}. {banner.text}" for banner in explanation.case_warnings(view)]
    notes = [{"text": text} for text in (*cautions, *remarks, "For research use.") if text]
    if signed := explanation.signature(view):
        text = f"{explanation.ACTION_WORDS[signed.action]}. {signed.comment}".strip()
        notes.append({"authorString": signed.reviewer, "time": signed.time, "text": text})
    return {
        "resourceType": "Observation",
        **_status(view),
        "subject": {"reference": ids["patient"].urn},
        "specimen": {"reference": ids["specimen"].urn},
        "note": notes,
    }


def _status(view: CaseView) -> Json:
    if signed := explanation.signature(view):
        performer = [{"display": signed.reviewer}]
        return {"status": "final", "issued": signed.time, "performer": performer}
    return {"status": "preliminary"}


def _figures(values: dict[tuple[str, str], float | None]) -> list[Json]:
    return [
        {"code": _concept(LOCAL, *name), "valueQuantity": {"value": value}}
        for name, value in values.items()
        if value is not None
    ]


def _absent(code: str, reason: str) -> Json:
    """In place of a value: "cannot tell" must never arrive as stable, or as zero."""
    concept = _concept(f"{_HL7}/data-absent-reason", code)
    return {"dataAbsentReason": concept | ({"text": reason} if reason else {})}


def _concept(system: str, code: str, display: str = "") -> Json:
    return {"coding": [_coding(system, code, display)]}


def _coding(system: str, code: str, display: str = "") -> Json:
    return {"system": system, "code": str(code)} | ({"display": display} if display else {})


def _ids(view: CaseView) -> Ids:
    """A patient and a specimen keep their IDs from one result to the next."""
    case = view.case
    roles = ("bundle", "slide-model", "screen", "call", "report")
    parts = dict.fromkeys(roles, (case.case_id, view.result_id))
    return {
        role: uuid.uuid5(_NAMESPACE, digest(role, case.patient_id, part))
        for role, part in {"patient": (), "specimen": (case.case_id,), **parts}.items()
    }
