"""Any formula as a specification: property tests of generated modules and of users' solvers."""

from derive.verify.modules import build_module_properties
from derive.verify.pytest_file import generate_pytest_source
from derive.verify.rebuild import check_against_rebuild
from derive.verify.solvers import check_solver
from derive.verify.vector_modules import build_vector_properties, check_vector_rebuild

__all__ = [
    "build_module_properties",
    "build_vector_properties",
    "check_against_rebuild",
    "check_solver",
    "check_vector_rebuild",
    "generate_pytest_source",
]
