task: >-
  How many days after 14 February 2023 is 9 October 2024? Save only the number in days.txt.
expect: [days.txt]
checks:
  - python3 -I -c "import sys; sys.exit(float(open('../outputs/days.txt').read()) != 603)"
