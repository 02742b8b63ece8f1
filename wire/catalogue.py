"""Temporary: names that other packages have not yet switched from."""


# ruff: noqa
# pyright: basic
def protocol_of(request):
    return request
