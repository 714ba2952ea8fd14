task: >-
  Create initials.py with a function initials(phrase) that returns the first letter of each word in upper case, so that
  "random access memory" gives "RAM".
expect: [initials.py]
checks:
  - |
    python3 -I -c "
    import runpy, sys
    initials = runpy.run_path('../outputs/initials.py')['initials']
    cases = [('portable network graphics', 'PNG'), ('solo', 'S'), ('Read only Memory', 'ROM')]
    sys.exit(any(initials(given) != wanted for given, wanted in cases))
    "
