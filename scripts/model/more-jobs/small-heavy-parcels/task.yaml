task: >-
  Our courier charges extra for anything over 20 kg (exactly 20 is fine). Could you count how many parcels in
  parcels.csv are over that? I only need the number, in heavy.txt.
expect: [heavy.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(not abs(float(open('../outputs/heavy.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).replace(',', '')) - 12) < 0.001)
    "
