task: >-
  What do the invoices in invoices.csv come to? Write the sum of the total column to billed.txt, as a plain number with
  no other text.
expect: [billed.txt]
checks:
  - python3 -I -c "import sys; sys.exit(abs(float(open('../outputs/billed.txt').read()) - 3614.0) > 0.001)"
