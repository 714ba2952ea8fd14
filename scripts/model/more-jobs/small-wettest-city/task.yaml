task: >-
  Which city in rainfall.csv got the most rain? Put just the city's name in wettest.txt, please.
expect: [wettest.txt]
checks:
  - |
    python3 -I -c "
    import sys
    sys.exit(open('../outputs/wettest.txt', encoding='utf-8-sig').read().strip().strip(chr(34) + chr(39)).rstrip('.。').lower() != 'bremen')
    "
