task: >-
  Read memo.txt and find the current hotel limit per night. Write the amount, digits only, to limit.txt.
expect: [limit.txt]
checks:
  - python3 -I -c "import sys; sys.exit(float(open('../outputs/limit.txt').read()) != 135)"
