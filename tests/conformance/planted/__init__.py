"""Drivers with one fault each, by the part of the contract that they break."""

from dataclasses import replace

PLANTED = []


def caught_by(rule, **case):
    """`case` has the rule's parameters, and any attribute of the test class that this fault needs."""

    def plant(driver):
        PLANTED.append((driver, f"test_{rule}", case))
        return driver

    return plant


def with_stat(download, **changes):
    return replace(download, stat=replace(download.stat, **changes))
