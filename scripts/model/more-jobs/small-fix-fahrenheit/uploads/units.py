"""Unit conversions for the weather page."""


def to_kilometres(miles):
    return miles * 1.609344


def to_millimetres(inches):
    return inches * 25.4


def to_celsius(fahrenheit):
    return fahrenheit - 32 * 5 / 9


def to_kelvin(celsius):
    return celsius + 273.15
