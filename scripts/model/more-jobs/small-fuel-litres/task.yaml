task: >-
  total litres in fuel.csv -> litres.txt (number only, don't round)
expect: [litres.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/litres.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 1834.0) < 0.001)
    "
