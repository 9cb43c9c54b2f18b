"""`errors` and `check_numerics` reach the arrays inside other objects, and nothing beyond them."""

import collections
import logging
import types
import weakref

import numpy as np
import pytest

import safearray as sa
from safearray import Kind
from tests.backends.cuda.support import require


class Base:
    __slots__ = ("__hidden", "unset")

    def __init__(self, x):
        self.__hidden = x


class Layer(Base):
    pass


def labelled(x):
    return require("xarray").DataArray(x)


HOLDERS = {
    "['w']": lambda x: {"count": 1, "w": x},
    "[1][0]": lambda x: (None, [x]),
    "[0]": lambda x: {"w": x}.values(),
    "[0][1]": lambda x: collections.OrderedDict(w=x).items(),
    "._Base__hidden": Layer,
    ".model.w": lambda x: types.SimpleNamespace(model=types.SimpleNamespace(w=x)),
    "": labelled,
    "['t']": lambda x: labelled(x).to_dataset(name="t"),
}


@pytest.mark.parametrize("path", HOLDERS)
def test_both_reach_the_array(device, path):
    x = sa.asarray([1.0, np.nan], device=device)
    holder = HOLDERS[path](x)
    assert not sa.errors(holder)
    assert sa.check_numerics(holder, "batch") is holder
    (fault,) = sa.errors(holder)
    assert (fault.kind, fault.index) == (Kind.NAN_FOUND, (1,))
    assert fault.message == f"batch: {path}".removesuffix(": ")
    assert sa.errors(holder) == x.errors


def test_each_array_gets_its_own_faults_before_strict_raises(device):
    arrays = [sa.asarray(x, device=device) for x in ([np.nan], [1.0, 2.0], [np.inf])]
    with pytest.raises(sa.NumericsError), sa.strict():
        sa.check_numerics(arrays)
    assert [[fault.message for fault in x.errors] for x in arrays] == [["[0]"], [], ["[2]"]]


@pytest.mark.parametrize(("key", "other"), [(0, 1.0), (..., [1.0])])
def test_a_list_that_can_be_stacked_is_also_one_array(device, key, other):
    loss = sa.asarray([np.nan], device=device)[key]
    assert Kind.NAN_FOUND in sa.check_numerics([loss, other]).errors
    assert Kind.NAN_FOUND in loss.errors


def test_a_list_of_containers_and_a_flat_iterator():
    loss = sa.asarray([np.nan])[0]
    sa.check_numerics([{"loss": loss}])
    assert loss.errors.first.message == "[0]['loss']"
    assert sa.check_numerics(sa.asarray([np.inf]).flat).errors


def test_a_plain_array_inside_is_warned_of():
    with pytest.warns(sa.NumericsWarning, match=r"\['b'\]"):
        sa.check_numerics({"names": np.array(["p"]), "b": np.array([np.inf])})
    sa.check_numerics({"hidden": np.ma.masked_invalid([np.nan])})


def test_a_lazy_array_inside_is_refused():
    x = sa.asarray([np.nan])
    with pytest.raises(TypeError, match=r"\['b'\] is a Dask array"):
        sa.check_numerics({"a": x, "b": require("dask.array").ones(2)})
    assert not x.errors


def test_what_leads_to_the_whole_program_is_not_followed(monkeypatch):
    faulty, logger = sa.ones(1) / 0, logging.getLogger("model")
    module, handler = types.ModuleType("module"), logging.Handler()
    for holder in (logger, module, handler, Layer):
        monkeypatch.setattr(holder, "kept", faulty, raising=False)
    assert not sa.errors([logger, logging.LoggerAdapter(logger), handler, module, Layer, Layer(1)])


def test_no_object_makes_it_raise():
    class Closed(collections.UserDict):
        def __iter__(self):
            raise OSError("closed")

    class Hostile:
        def __getattribute__(self, name):
            raise RuntimeError(name)

    faulty = sa.ones(1) / 0
    assert sa.errors([weakref.proxy(Layer(1)), Hostile(), Closed(w=faulty)]) == faulty.errors
    assert not sa.errors(weakref.proxy(Layer(1)))
