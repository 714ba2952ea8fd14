task: >-
  用 Python 写一个函数 is_leap(year)，是公历闰年就返回 True，否则返回 False，保存到 leap.py。
expect: [leap.py]
checks:
  - |
    python3 -I -c "
    import runpy, sys
    is_leap = runpy.run_path('../outputs/leap.py')['is_leap']
    cases = [(2024, True), (2023, False), (1900, False), (2000, True), (2100, False)]
    sys.exit(any(is_leap(given) != wanted for given, wanted in cases))
    "
