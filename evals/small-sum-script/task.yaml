task: >-
  Write a Python script, add.py, that takes any number of integers as command-line arguments and prints only their sum.
expect: [add.py]
checks:
  - test "$(python3 -I ../outputs/add.py 4 15 23)" = 42
  - test "$(python3 -I ../outputs/add.py 7)" = 7
  - test "$(python3 -I ../outputs/add.py 10 -3 200 1)" = 208
