task: >-
  Something's off in units.py: to_celsius(212) should give 100 but I get about 194.2. Fix that function, keep the
  others, and save the whole file as units_fixed.py.
expect: [units_fixed.py]
checks:
  - |
    python3 -I -c "
    import runpy, sys
    module = runpy.run_path('../outputs/units_fixed.py')
    cases = [('to_celsius', 212, 100), ('to_celsius', 32, 0), ('to_celsius', -40, -40), ('to_celsius', 100, 37.778),
             ('to_kilometres', 10, 16.093), ('to_millimetres', 2, 50.8), ('to_kelvin', 0, 273.15)]
    sys.exit(not all(abs(module[name](given) - wanted) < 0.03 for name, given, wanted in cases))
    "
