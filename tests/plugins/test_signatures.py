"""Editors, mocks and documentation tools read signatures, which evaluates annotations."""

import inspect
from importlib import import_module

import pytest


@pytest.mark.parametrize("name", ["matai", "matai.trees", "matai.ensembles", "matai.kernels"])
def test_every_public_signature_can_be_read(name):
    module = import_module(name)
    public_objects = [getattr(module, public_name) for public_name in module.__all__]
    members = []
    for public_class in filter(inspect.isclass, public_objects):
        members += [member for _, member in inspect.getmembers(public_class)]
    functions = filter(inspect.isfunction, [*public_objects, *members])
    signatures = [inspect.signature(function) for function in functions]
    assert signatures
