from xml.etree import ElementTree

import numpy as np
import pymc as pm

import pymc_predictive as pp
from pymc_predictive.predictive import extended, state
from tests.helpers import posterior


def test_the_text_gives_kind_family_dims_draws_and_bytes(grouped):
    assert repr(grouped.at_new_rows()) == (
        "<Predictive mixture of 'y' (family: Normal; dims: y_dim_0=8; draws: 6; bytes: 192)>"
    )
    joint = pp.truth({"b": 0, "effect": [0, 0]}, grouped.model, event_dims=0)
    assert "dims: none; event dims: y_dim_0=2; draws: none" in repr(joint)


def test_it_needs_neither_a_projection_nor_rows(grouped, monkeypatch):
    def refuse(*args):
        raise pp.PredictiveError("no rows")

    ext = grouped.at_new_rows(pp.extended_plugin)
    monkeypatch.setattr(extended, "project", refuse)
    monkeypatch.setattr(extended, "member", refuse)
    assert "y_dim_0=8" in repr(ext)
    monkeypatch.setattr(state.State, "source", property(refuse))
    assert "y_dim_0=?" in repr(ext)


def test_names_stay_text_in_html():
    name, dim = "<b>y & co", "a<i>"
    with pm.Model(coords={dim: [0, 1]}) as model:
        pm.Normal(name, pm.Flat("mu", dims=dim), 1, observed=[0, 0], dims=dim)
        mix = pp.mixture(posterior(model, mu=np.zeros((3, 2))))
    assert {name, f"{dim}=2"} <= set(ElementTree.fromstring(mix._repr_html_()).itertext())
