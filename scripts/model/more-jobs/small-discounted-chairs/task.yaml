task: >-
  We're buying 14 chairs at 86.50 each and get 12% off the whole order. No tax or shipping. What do we pay? Write the
  amount to pay.txt as a plain number with two decimals.
expect: [pay.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/pay.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 1065.68) < 0.001)
    "
