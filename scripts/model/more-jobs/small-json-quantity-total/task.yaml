task: >-
  bins.json lists what's in each of our storage bins. What is the total quantity over all of them? Answer in
  stocktake.txt, just the number.
expect: [stocktake.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/stocktake.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 3175) < 0.001)
    "
