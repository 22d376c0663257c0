"""What a predictive says about itself, without evaluating any row."""

from html import escape

from pymc_predictive.errors import PredictiveError
from pymc_predictive.predictive.chunked import Chunks
from pymc_predictive.predictive.state import State


def as_text(held: State | Chunks) -> str:
    """One line."""
    state, found = _facts(held)
    facts = "; ".join(f"{key}: {value}" for key, value in found.items())
    return f"<Predictive {state.kind} of {state.pmap.var_name!r} ({facts})>"


def as_html(held: State | Chunks) -> str:
    """A small table."""
    state, found = _facts(held)
    rows = "".join(
        f'<tr><th>{key}</th><td style="text-align:left">{escape(value)}</td></tr>'
        for key, value in {"kind": state.kind, **found}.items()
    )
    # The classes keep Jupyter and Sphinx from typesetting names that hold dollar signs.
    return (
        '<table class="tex2jax_ignore mathjax_ignore">'
        f"<caption>Predictive of <code>{escape(state.pmap.var_name)}</code></caption>{rows}</table>"
    )


def _facts(held: State | Chunks) -> tuple[State, dict[str, str]]:
    chunks = held if isinstance(held, Chunks) else Chunks(held)
    state = chunks.base
    try:
        lengths = list(map(str, chunks.layout[0].values()))
    except PredictiveError:
        # A file saved without its data has no rows until `at`.
        lengths = ["?"] * len(state.pmap.dims)
    sizes = [f"{dim}={n}" for dim, n in zip(state.pmap.dims, lengths, strict=True)]
    batch, event = sizes[: len(state.batch_dims)], sizes[len(state.batch_dims) :]
    facts = {
        "family": state.pmap.law.name if state.target is None else state.target.name,
        "dims": ", ".join(batch) or "none",
        "event dims": ", ".join(event),
        "draws": _draws(state),
        "Potentials taken as priors": f"{state.notes['potentials']:.0f}"
        if "potentials" in state.notes
        else "",
        "bytes": f"{state.draws.nbytes:,}",
    }
    return state, {key: value for key, value in facts.items() if value}


def _draws(state: State) -> str:
    if "draws_before" in state.notes:
        return f"{len(state.draws)} of {state.notes['draws_before']:.0f}"
    held = state.kind == "mixture" or len(state.draws) > 1
    return str(len(state.draws)) if held and "moments_only" not in state.notes else "none"
