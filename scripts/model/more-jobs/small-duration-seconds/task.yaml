task: >-
  Convert 7 hours 43 minutes 19 seconds to seconds. Number only, in seconds.txt.
expect: [seconds.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/seconds.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 27799) < 0.001)
    "
