task: >-
  Could you write me a Python function count_vowels(text) that returns how many of the letters a, e, i, o and u the
  text contains, upper or lower case? It should go in vowels.py.
expect: [vowels.py]
checks:
  - |
    python3 -I -c "
    import runpy, sys
    module = runpy.run_path('../outputs/vowels.py')
    cases = [(('banana',), 3), (('Open AIR Museum',), 7), (('rhythm',), 0), (('',), 0)]
    sys.exit(any(module['count_vowels'](*given) != wanted for given, wanted in cases))
    "
