task: >-
  How many ERROR lines are there in worker.log? Just the number, in errors.txt.
expect: [errors.txt]
checks:
  - python3 -I -c "import sys; sys.exit(float(open('../outputs/errors.txt').read()) != 14)"
