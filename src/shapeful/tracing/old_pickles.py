"""Opening a fused function that version 0.1.0 pickled, by the names that its modules had."""

from collections.abc import Hashable
from types import SimpleNamespace
from typing import Any, Final

from shapeful.tracing import blueprint, guards, parameters, recording, variants
from shapeful.tracing.fusing import Fused
from shapeful.tracing.pickling import tree_like


def _fused(
    traced: variants.Variants,
    blueprints: dict[Hashable, blueprint.Blueprint],
    engine: str,
    providers: Any,
    options: Any,
) -> Fused:
    for each in blueprints.values():
        each.recording = recording.Recording(**vars(each.recording))
    settings = {"engine": engine, "providers": providers, "session_options": options}
    return Fused(lambda: (traced, blueprints), settings)


MODULES: Final = {
    "blueprint": blueprint,
    "fusing": SimpleNamespace(Fused=_fused),
    "guards": guards,
    "parameters": parameters,
    "recording": recording,
    "trees": SimpleNamespace(_restored=tree_like),
    "variants": variants,
}
